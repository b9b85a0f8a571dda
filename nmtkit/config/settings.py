"""The settings of a training run, and which of them fit together."""

import reprlib
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError
from pydantic import model_validator as checked

from nmtkit.errors import NmtkitError

# The settings that may be `auto`, with values that stand in until the corpus and the machine are known.
AUTOMATIC = {
    "model.width": 192,
    "model.encoder_layers": 2,
    "training.batch_size": 2048,
    "training.muon_learning_rate": 0.006,
    "training.weight_decay": 0,
    "training.softmax_sample": 512,
    "training.dropout_start_epochs": 0,
}

Layers = Annotated[int, Field(ge=1, le=100)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Probability = Annotated[float, Field(ge=0, le=1)]
Width = Annotated[int, Field(ge=1, le=65_536)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ModelConfig(Section):
    encoder: Literal["bidirectional", "forward", "convolutional", "pyramidal", "none"]
    decoder: Literal["attentive", "plain", "convolutional"]
    width: Width
    encoder_width: Width | None = None
    encoder_layers: Layers
    decoder_layers: Layers
    encoder_cell: str = "lstm"
    decoder_cell: str = "lstm"
    encoder_residual: bool
    encoder_norm: bool
    decoder_residual: bool
    decoder_norm: bool
    encoder_shortcut: bool = False
    kernel_width: Annotated[int, Field(ge=1, le=100)] = 3
    summary: Literal["last", "transform", "mean", "max"]
    summary_to: Literal["none", "first_state", "every_step", "both", "first_input"]
    dense_bridge: bool = False
    attention: str
    heads: PositiveInt = 1
    attend_from: Literal["current", "previous"] = "current"
    input_feeding: bool = False
    readout: Literal["none", "tanh", "maxout"]
    tie_output: bool = False
    embedding_std: PositiveFloat | None = None
    init_range: PositiveFloat | None = None

    @property
    def source_width(self) -> int:
        return self.encoder_width or self.width

    @property
    def aligns(self) -> bool:
        """Whether it has attention, with a weight for each of the source's own positions."""
        return self.attention != "none" and self.encoder != "pyramidal"

    @property
    def has_shortcut(self) -> bool:
        """Only attention reads the shortcut, and only where each position is still one word's."""
        return self.encoder_shortcut and self.aligns

    @property
    def summary_starts(self) -> bool:
        return self.summary_to in ("first_state", "both")

    @property
    def summary_repeats(self) -> bool:
        return self.summary_to in ("every_step", "both")

    @property
    def copies_states(self) -> bool:
        """Whether each layer of the decoder can simply go on from the last state of the encoder's."""
        encoder = self.encoder_cell, self.source_width, self.encoder_layers
        alike = self.encoder in ("forward", "bidirectional", "pyramidal") and encoder == (
            self.decoder_cell,
            self.width,
            self.decoder_layers,
        )
        return alike and self.summary == "last" and not self.dense_bridge

    @checked(mode="before")
    @classmethod
    def _usual_parts(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Fill in the settings that follow from the kinds of encoder and decoder."""
        encoder = given.get("encoder")
        decoder = given.get("decoder")
        attention = {"attentive": "multihead", "convolutional": "dot"}.get(str(decoder), "none")
        attends_last = given.get("attention", attention) != "none" and given.get("attend_from") != "previous"
        return {
            "encoder_residual": encoder != "forward",
            "encoder_norm": encoder in ("bidirectional", "pyramidal"),
            "decoder_residual": decoder != "plain",
            "decoder_norm": decoder == "attentive",
            "summary": "mean" if encoder in ("convolutional", "none") else "last",
            "summary_to": "first_state" if decoder == "plain" else "none",
            "attention": attention,
            "readout": "tanh" if decoder == "plain" and attends_last else "none",
        } | given

    @checked(mode="after")
    def _parts_fit(self) -> Self:
        plain = self.decoder == "plain"
        attends = self.attention != "none"
        kind = f"the {self.decoder} decoder"
        faults = {
            "a two-way encoder needs an even width": self.encoder in ("bidirectional", "pyramidal")
            and self.source_width % 2,
            "width must be a multiple of heads": self.attention == "multihead" and self.width % self.heads,
            f"{kind} attends between its layers, so decoder_layers must be 2 or more": (
                self.decoder == "attentive" and self.decoder_layers < 2
            ),
            f"{kind} is built around attention. Choose one, or set decoder=plain": not plain and not attends,
            "with no attention and summary_to=none, the decoder never sees the source": (
                not attends and self.summary_to == "none"
            ),
            "attend_from=previous needs an attention": self.attend_from == "previous" and not attends,
            f"{kind} takes whole sequences, so attend_from=previous, input_feeding and readout need decoder=plain": (
                not plain and (self.attend_from == "previous" or self.input_feeding or self.readout != "none")
            ),
            "attention from the current state reaches the output only through a readout. Choose tanh or maxout": (
                plain and attends and self.attend_from == "current" and self.readout == "none"
            ),
            f"{kind} has no first state. Set summary_to to every_step or none": (
                self.decoder == "convolutional" and self.summary_starts
            ),
            f"{kind} has fixed residuals and norms, so decoder_residual and decoder_norm need decoder=plain": (
                not plain and (not self.decoder_residual or self.decoder_norm != (self.decoder == "attentive"))
            ),
            "the convolutional encoder always has residuals and no layer norm": (
                self.encoder == "convolutional" and (self.encoder_norm or not self.encoder_residual)
            ),
        }
        for reason, found in faults.items():
            if found:
                raise ValueError(reason)
        return self


class TrainingConfig(Section):
    optimizer: Literal["muon", "adamw", "adam", "adadelta", "sgd"]
    learning_rate: PositiveFloat
    muon_learning_rate: PositiveFloat = 0.006
    muon_momentum: Fraction = 0.9
    weight_decay: NonNegativeFloat = 0
    schedule: Literal["linear", "halving", "constant"]
    warmup_steps: Annotated[int, Field(ge=0)] = 0
    decay_from: Fraction
    average_from: Fraction | None = None
    batch_size: PositiveInt
    batch_unit: Literal["tokens", "sentences"]
    accumulation: PositiveInt = 1
    clip_norm: PositiveFloat
    label_smoothing: Fraction = 0
    softmax_sample: PositiveInt | None = None
    large_tables_by_row: bool = False
    copy_lessons: Probability = 0
    teacher_forcing: Literal["always", "linear", "exponential", "inverse_sigmoid", "never"] = "always"
    final_teacher_forcing: Annotated[float, Field(gt=0, lt=1)] = 0.75
    dropout: Fraction = 0
    dropout_ramp_epochs: NonNegativeFloat = 0
    dropout_start_epochs: NonNegativeFloat = 0
    validations: PositiveInt | None = None


class AugmentationConfig(Section):
    """The probability that a training pair goes through each transform of `training.augmentation`."""

    joined: Probability = 0
    fragments: Probability = 0
    placeholders: Probability = 0
    case: Probability = 0
    final_punctuation: Probability = 0


class Budget(Section):
    """Training ends at the first limit that it meets. Epochs and steps are each member's; seconds are shared."""

    seconds: PositiveFloat | None = None
    epochs: PositiveFloat | None = None
    steps: PositiveInt | None = None


class Config(Section):
    model: ModelConfig
    training: TrainingConfig
    augmentation: AugmentationConfig = AugmentationConfig()
    budget: Budget = Budget()
    ensemble: Annotated[int, Field(ge=1, le=1000)] = 1
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1
    init_from: str | None = None
    # These settings were not left to their defaults.
    given: frozenset[str] = Field(default=frozenset(), exclude=True)
    # These were given as `auto`, and are not yet chosen.
    automatic: frozenset[str] = Field(default=frozenset(), exclude=True)

    def with_choices(self, choices: Mapping[str, Any]) -> "Config":
        """Take from `choices` the value of each setting that is `auto`."""
        return validate(self.flat() | {key: choices[key] for key in self.automatic})

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(), sort_keys=False)

    def flat(self) -> dict[str, Any]:
        """Give every setting, by the name that `--set` knows it by."""
        return dict(flatten(self.model_dump()))


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict) and not prefix:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def validate(settings: Mapping[str, Any], place: str = "") -> Config:
    automatic = {key: stand_in for key, stand_in in AUTOMATIC.items() if settings.get(key) == "auto"}
    tree: dict[str, Any] = {"automatic": frozenset(automatic), "given": frozenset(settings)}
    for key, value in {**settings, **automatic}.items():
        section, _, name = key.rpartition(".")
        (tree.setdefault(section, {}) if section else tree)[name] = value
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        given = (
            f"={settings[key] if isinstance(settings[key], str) else reprlib.repr(settings[key])}"
            if key in settings
            else ""
        )
        raise NmtkitError(f"{place}setting {key}{given}: {fault['msg'].removeprefix('Value error, ')}.") from None
