"""The settings of a training run: a preset, then a YAML file, then single overrides."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError
from pydantic import model_validator as checked

from nmtkit.errors import NmtkitError
from nmtkit.files import TextFile

PRESETS = Path(__file__).parent / "presets"

# The settings that may be `auto`, with values that stand in until the corpus and the machine are known.
AUTOMATIC = {
    "model.width": 192,
    "training.batch_size": 2048,
    "training.muon_learning_rate": 0.006,
    "training.weight_decay": 0,
}

Fraction = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ModelConfig(Section):
    encoder: Literal["bidirectional", "forward"]
    decoder: Literal["attentive", "plain"]
    width: PositiveInt
    encoder_layers: PositiveInt
    decoder_layers: PositiveInt
    heads: PositiveInt = 1
    tie_output: bool = False
    embedding_std: PositiveFloat | None = None
    init_range: PositiveFloat | None = None

    @checked(mode="after")
    def _parts_fit(self) -> Self:
        if self.encoder == "bidirectional" and self.width % 2:
            raise ValueError("a bidirectional encoder needs an even width")
        if self.decoder == "attentive" and self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        if self.decoder == "attentive" and self.decoder_layers < 2:
            raise ValueError("an attentive decoder attends between its layers, so decoder_layers must be 2 or more")
        if self.decoder == "plain" and self.encoder_layers != self.decoder_layers:
            raise ValueError("a plain decoder needs encoder_layers and decoder_layers to be equal")
        return self


class TrainingConfig(Section):
    optimizer: Literal["muon", "adamw", "sgd"]
    learning_rate: PositiveFloat
    muon_learning_rate: PositiveFloat = 0.006
    muon_momentum: Fraction = 0.9
    weight_decay: NonNegativeFloat = 0
    schedule: Literal["linear", "halving"]
    warmup_steps: Annotated[int, Field(ge=0)] = 0
    decay_from: Fraction
    batch_size: PositiveInt
    batch_unit: Literal["tokens", "sentences"]
    clip_norm: PositiveFloat
    label_smoothing: Fraction = 0
    softmax_sample: PositiveInt | None = None
    dropout: Fraction = 0
    dropout_ramp_epochs: NonNegativeFloat = 0
    validations: PositiveInt | None = None


class Budget(Section):
    """Training ends at the first limit that it meets. Epochs and steps are each member's; seconds are shared."""

    seconds: PositiveFloat | None = None
    epochs: PositiveFloat | None = None
    steps: PositiveInt | None = None


class Config(Section):
    model: ModelConfig
    training: TrainingConfig
    budget: Budget = Budget()
    ensemble: PositiveInt = 1
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1
    automatic: frozenset[str] = Field(default=frozenset(), exclude=True)  # given as `auto`, and not yet chosen

    def with_choices(self, choices: Mapping[str, Any]) -> "Config":
        """Take from `choices` the value of each setting that is `auto`."""
        return _validate(self.flat() | {key: choices[key] for key in self.automatic})

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(), sort_keys=False)

    def flat(self) -> dict[str, Any]:
        """Every setting, by the name that `--set` knows it by."""
        return dict(_flatten(self.model_dump()))


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def resolve_config(preset: str = "default", file: str | None = None, overrides: Sequence[str] = ()) -> Config:
    """Apply a preset, a file and KEY=VALUE overrides, in that order. A budget replaces the one before it whole."""
    if preset not in preset_names():
        raise NmtkitError(f"there is no preset {preset!r}. Choose from {', '.join(preset_names())}.")
    settings = _read_settings(PRESETS / f"{preset}.yaml")
    for layer in _read_settings(file) if file else {}, _known(dict(map(_parse_override, overrides)), ""):
        if any(key.startswith("budget.") for key in layer):
            settings = {key: value for key, value in settings.items() if not key.startswith("budget.")}
        settings |= layer
    return _validate(settings)


def read_config(path: Path) -> Config:
    """A stored configuration, which owes nothing to today's presets."""
    return _validate(_read_settings(path), f"{path}: ")


def _read_settings(path: str | Path) -> dict[str, Any]:
    tree = _parse_yaml("\n".join(TextFile(path)), str(path))
    if not isinstance(tree, dict):
        raise NmtkitError(f"{path} holds no settings. Write them as YAML, such as `model: {{width: 512}}`.")
    return _known(dict(_flatten(tree)), f"{path}: ")


def _parse_override(override: str) -> tuple[str, Any]:
    if not re.fullmatch(r"[^=]+=.+", override):
        raise NmtkitError(f"--set {override}: expected KEY=VALUE, such as model.width=512.")
    key, value = override.split("=", 1)
    return key, _parse_yaml(value, f"--set {override}")


def _parse_yaml(text: str, origin: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise NmtkitError(f"{origin}, line {line}: {error.problem}. Mend the YAML.") from None
    except yaml.YAMLError as error:
        raise NmtkitError(f"{origin}: {str(error).splitlines()[0]}. Mend the YAML.") from None


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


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
        if settings.pop(key) is not None:  # None is a section with nothing in it
            raise NmtkitError(f"{place}{key} is a section, not a setting. Indent its settings under `{key}:`.")
    for key in settings:
        if key not in names:
            nearest = get_close_matches(key, names, n=1, cutoff=0)[0]
            raise NmtkitError(f"{place}unknown setting {key!r}. The nearest is {nearest!r}.")
    return settings


def _validate(settings: Mapping[str, Any], place: str = "") -> Config:
    automatic = {key: stand_in for key, stand_in in AUTOMATIC.items() if settings.get(key) == "auto"}
    tree: dict[str, Any] = {"automatic": frozenset(automatic)}
    for key, value in {**settings, **automatic}.items():
        section, _, name = key.rpartition(".")
        (tree.setdefault(section, {}) if section else tree)[name] = value
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        given = f"={settings[key]}" if key in settings else ""
        raise NmtkitError(f"{place}setting {key}{given}: {fault['msg'].removeprefix('Value error, ')}.") from None
