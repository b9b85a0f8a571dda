"""Where a run's settings come from: a preset, then a YAML file, then single overrides."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from nmtkit.config.settings import Config, flatten, validate
from nmtkit.errors import NmtkitError, check_known
from nmtkit.formats.lines import FilePath, TextFile

PRESETS = Path(__file__).parent.parent / "presets"


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def preset_path(name: str) -> Path:
    check_known([name], preset_names(), "preset")
    return PRESETS / f"{name}.yaml"


def parse_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    """Parse `--set KEY=VALUE` overrides."""
    return dict(map(_parse_override, overrides))


def resolve_config(
    preset: str = "default",
    file: FilePath | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    inherit: Callable[[str], Mapping[str, Any]] = lambda _: {},
) -> Config:
    """Apply a preset, a parent's settings, a file and overrides, in that order. A budget replaces the one before.

    `inherit` gives the settings of the parent that `init_from` names.
    """
    settings = _read_settings(preset_path(preset))
    from_file = _read_settings(file) if file else {}
    last = _known(dict(overrides) if isinstance(overrides, Mapping) else parse_overrides(overrides), "")
    if isinstance(parent := (from_file | last).get("init_from"), str):
        settings |= inherit(parent)
    for layer in from_file, last:
        if any(key.startswith("budget.") for key in layer):
            settings = {key: value for key, value in settings.items() if not key.startswith("budget.")}
        settings |= layer
    return validate(settings)


def read_config(path: Path) -> Config:
    """Read a stored configuration. Today's presets have no part in it."""
    return validate(_read_settings(path), f"{path}: ")


def _read_settings(path: FilePath) -> dict[str, Any]:
    tree = _parse_yaml("\n".join(TextFile(path)), str(path))
    if not isinstance(tree, dict):
        raise NmtkitError(f"{path} holds no settings. Write them as YAML, such as `model: {{width: 512}}`.")
    return _known(dict(flatten(tree)), f"{path}: ")


def _parse_override(override: str) -> tuple[str, Any]:
    if not re.fullmatch(r"[^=]+=.+", override):
        raise NmtkitError(f"--set {override}: expected KEY=VALUE, such as model.width=512.")
    key, value = override.split("=", 1)
    return key, _parse_yaml(value, f"--set {override}")


class _Loader(yaml.SafeLoader):
    """PyYAML would let a repeated key, or a repeated section, silently replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in keys:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            keys.add(key.value if isinstance(key, yaml.ScalarNode) else None)
        return super().construct_mapping(node, deep)


def _parse_yaml(text: str, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise NmtkitError(f"{origin}, line {line}: {error.problem}. Mend the YAML.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise NmtkitError(f"{origin}: {str(error).splitlines()[0]}. Mend the YAML.") from None


def _setting_names(section: type[BaseModel] = Config) -> Iterator[str]:
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from (f"{name}.{inner}" for inner in _setting_names(field.annotation))
        elif not field.exclude:
            yield name


def _known(settings: dict[str, Any], place: str) -> dict[str, Any]:
    names = list(_setting_names())
    sections = {name.partition(".")[0] for name in names if "." in name}
    for key in settings.keys() & sections:
        if settings.pop(key) is not None:  # None is a section with nothing in it.
            raise NmtkitError(f"{place}{key} is a section, not a setting. Indent its settings under `{key}:`.")
    check_known(settings, names, "setting", place)
    return settings
