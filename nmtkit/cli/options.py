"""Click options made from the API's annotations, and those that several commands share."""

import inspect
import os
import re
from collections.abc import Callable
from functools import partial, wraps
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import click
from click.core import ParameterSource

from nmtkit import api
from nmtkit.cli.streams import start_logging
from nmtkit.config.options import Option, check_value, option_of

Command = TypeVar("Command", bound=Callable[..., Any])


def options_of(function: Callable[..., Any], *names: str, **overrides: Any) -> Callable[[Command], Command]:
    """Make an option of each named parameter of a function or a dataclass, or of all that have an `Option`."""
    parameters = inspect.signature(function).parameters
    chosen = [parameters[name] for name in names or parameters if option_of(parameters[name].annotation)]
    return _together(*(option(each.name, each.annotation, each.default, **overrides) for each in chosen))


def option(name: str, annotation: Any, default: Any = None, /, **overrides: Any) -> Callable[[Command], Command]:
    facts = option_of(annotation) or Option()
    flag = name.replace("_", "-")
    kind = _first_type(get_args(annotation)[0])

    def check(_context: click.Context, _parameter: click.Parameter, value: Any) -> Any:
        return value if value in (None, default) else check_value(f"--{flag}", value, annotation)

    settings = {"default": default, "help": facts.help or None, "metavar": facts.metavar, "callback": check}
    if kind is bool:
        return click.option(f"--{flag}" if default is False else f"--{flag}/--no-{flag}", is_flag=True, **settings)
    if get_origin(kind) is tuple:
        settings["nargs"] = len(get_args(kind))
        kind = _first_type(get_args(kind)[0])
    return click.option(f"--{flag}", type=_click_type(kind, facts), **settings | overrides)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Keep the options that the user has typed."""
    source_of = click.get_current_context().get_parameter_source
    return {name: value for name, value in options.items() if source_of(name) != ParameterSource.DEFAULT}


def _first_type(kind: Any) -> Any:
    return get_args(kind)[0] if get_origin(kind) in (Union, UnionType) else kind


def _click_type(kind: Any, facts: Option) -> Any:
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind), case_sensitive=False)
    if kind in (int, float):
        number: Any = click.IntRange if kind is int else click.FloatRange
        is_open = facts.above is not None
        return number(facts.above if is_open else facts.least, facts.most, min_open=is_open)
    return click.STRING


def seconds(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    part = r"(\d+(?:\.\d+)?)([smhd])"
    unit_seconds = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    total = sum(float(number) * unit_seconds[unit] for number, unit in re.findall(part, text))
    if not re.fullmatch(f"(?:{part})+", text) or not total:
        raise click.BadParameter(f"{text!r} is not a duration such as 90s, 10m or 1h30m.")
    return total


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


quiet_option = click.option(
    "--quiet",
    "-q",
    is_flag=True,
    expose_value=False,
    callback=lambda _context, _parameter, quiet: start_logging(quiet),
    help="Print only warnings and errors.",
)

text_options = _together(options_of(api.rerank, "encoding"), quiet_option)
references_option = click.option(
    "--ref", "references", multiple=True, required=True, metavar="FILE", help="A reference. May repeat."
)
HARDWARE = "device", "threads", "precision"


def complete_preset(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from nmtkit.config.loading import preset_names

    return [name for name in preset_names() if name.startswith(typed)]


model_folders_option = click.option(
    "--model",
    "models",
    type=click.Path(),
    multiple=True,
    default=["model"],
    envvar="NMTKIT_MODEL",
    show_envvar=True,
    metavar="DIR",
    help="Model folder. Repeat it to ensemble folders.",
)


def model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that choose a model and its hardware. The command gets `model`, a function that loads it."""

    @wraps(command)
    def with_model(models: tuple[str, ...], **options: Any) -> None:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start threads that search has no use for.
        hardware = {name: options.pop(name) for name in HARDWARE}
        command(model=partial(api.load, *models, **hardware), **options)

    return _together(model_folders_option, options_of(api.load, *HARDWARE))(with_model)
