"""Options that several commands share."""

import codecs
import math
import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from nmtkit.cli.streams import start_logging

Command = TypeVar("Command", bound=Callable[..., Any])

POSITIVE = click.IntRange(min=1)


class Number(click.FloatRange):
    """click's own range lets `nan` through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return float(number)


def seconds(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    part = r"(\d+(?:\.\d+)?)([smhd])"
    unit_seconds = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    total = sum(float(number) * unit_seconds[unit] for number, unit in re.findall(part, text))
    if not re.fullmatch(f"(?:{part})+", text) or not total:
        raise click.BadParameter(f"{text!r} is not a duration such as 90s, 10m or 1h30m.")
    return total


def _known_encoding(_context: click.Context, _parameter: click.Parameter, name: str) -> str:
    try:
        "text".encode(name)
    except LookupError:
        raise click.BadParameter(f"unknown encoding {name!r}. Examples: latin-1, cp1252, utf-16-le.") from None
    return codecs.lookup(name).name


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

text_options = _together(
    click.option("--encoding", default="utf-8", callback=_known_encoding, help="Of input with no byte-order mark."),
    quiet_option,
)

checks_option = click.option(
    "--checks/--no-checks", default=True, help="Stop if the list seems not to belong with the other inputs."
)

threads_option = click.option("--threads", type=POSITIVE, help="Cores to use in total.  [default: all]")


def hardware_options(*precisions: str) -> Callable[[Command], Command]:
    return _together(
        click.option("--device", default="auto", metavar="auto|cpu|cuda[:N]", help="Auto takes a GPU if there is one."),
        threads_option,
        click.option(
            "--precision",
            type=click.Choice(["auto", *precisions]),
            default="auto",
            help="Auto takes the fastest that the hardware has.",
        ),
    )


def complete_preset(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from nmtkit.configuring import preset_names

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

model_options = _together(model_folders_option, hardware_options("fp32", "bf16", "int8"))
