"""The model folder, and where each member's files are. Reading it needs no torch."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from nmtkit.config.loading import read_config
from nmtkit.config.settings import Config
from nmtkit.errors import NmtkitError
from nmtkit.formats.folders import MANIFEST, FolderKind, reading
from nmtkit.storage.tensors import Arrays, load_arrays, read_metadata
from nmtkit.text.processor import PROCESSOR_FILES, TextProcessor

CONFIG = "config.yaml"
DATA_FINGERPRINT = "data.sha256"
STATE = "state"
# While a fine-tuning run is unfinished, it holds a copy of the model that the run starts from.
PARENT = f"{STATE}/parent"
_FILES = (
    *map(re.escape, (*PROCESSOR_FILES, CONFIG, DATA_FINGERPRINT, MANIFEST)),
    r"member-\d+\.(safetensors|graphs|json)(\.part)?",
)
MODEL = FolderKind("model", "train", (STATE, PARENT, f"({PARENT}/)?({'|'.join(_FILES)})", f"{STATE}/{_FILES[-1]}"))


class Validation(BaseModel):
    step: int
    epoch: float
    seconds: float
    loss: float  # It is per target token, with no label smoothing.
    bleu: float
    lines: int
    # It is the validation set's size, which exceeds `lines` if time ran out. It is unknown before format 3.
    total_lines: int | None = None
    seconds_taken: float

    @property
    def coverage(self) -> str:
        """The words to add after a score that covers only some of the lines."""
        partial = self.lines < (self.total_lines or 0)
        return f" (on the {self.lines} of {self.total_lines} lines that there was time for)" if partial else ""


class TrainingRecord(BaseModel):
    steps: int = 0
    target_tokens: int = 0
    seconds: float = 0  # This is wall-clock time, over every run that worked on the member.
    step_seconds: float = 0  # This is the part of it spent on training steps.
    progress: float = 0  # This is the fraction of the budget that is spent.
    validation_due: bool = False  # If set, a validation comes before the next step.
    losses: list[tuple[int, float]] = []  # Each is a step, and the training loss per token about then.
    validations: list[Validation] = []

    @property
    def best(self) -> Validation | None:
        return max(self.validations, key=lambda validation: (validation.bleu, -validation.loss), default=None)

    @property
    def tokens_per_second(self) -> float:
        return self.target_tokens / self.step_seconds if self.step_seconds else 0.0


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    config: Config
    processor: TextProcessor

    @classmethod
    def open(cls, path: Path) -> "ModelFolder":
        MODEL.check(path)
        return cls(path, read_config(path / CONFIG), TextProcessor.load(path))

    @property
    def members(self) -> range:
        return range(1, self.config.ensemble + 1)

    def data_fingerprint(self) -> str:
        with reading(self.path / DATA_FINGERPRINT) as path:
            return path.read_text().strip()

    def weights_path(self, member: int) -> Path:
        return self.path / f"member-{member}.safetensors"

    def graphs_path(self, member: int) -> Path:
        return self.path / f"member-{member}.graphs"

    def only_has_graphs(self, member: int) -> bool:
        """Whether `nmtkit export` has left out the member's fp32 weights."""
        return self.graphs_path(member).exists() and not self.weights_path(member).exists()

    def weights(self, member: int) -> Arrays:
        if self.only_has_graphs(member):
            raise NmtkitError(
                f"{self.weights_path(member)} is missing or damaged, so the model runs only in int8 on a CPU. "
                "If `nmtkit export` wrote this folder, use the one that it was exported from."
            )
        with reading(self.weights_path(member)) as path:
            weights, _ = load_arrays(path)
            if not all(each.dtype == np.float32 and np.isfinite(each).all() for each in weights.values()):
                raise ValueError("its weights are not finite fp32 numbers")
        return weights

    def record_path(self, member: int) -> Path:
        """Give the path of the file that is written when a member's training has finished."""
        return self.path / f"member-{member}.json"

    def state_path(self, member: int) -> Path:
        return self.path / STATE / f"member-{member}.safetensors"

    def finished_record(self, member: int) -> TrainingRecord | None:
        if not self.record_path(member).exists():
            return None
        with reading(self.record_path(member)) as path:
            return TrainingRecord.model_validate_json(path.read_bytes())

    def record(self, member: int) -> TrainingRecord | None:
        """Give the record of a member that has finished or has saved its state."""
        if not self.state_path(member).exists():
            return self.finished_record(member)
        with reading(self.state_path(member)) as path:
            return TrainingRecord.model_validate_json(read_metadata(path)["record"])

    def reached_members(self) -> list[int]:
        """Give every member, or, while training is unfinished, those that it has reached."""
        reached = [m for m in self.members if self.weights_path(m).exists() or self.record_path(m).exists()]
        if not reached:
            raise NmtkitError(f"{self.path} has no weights yet. Let `nmtkit train` go on, or run it again to resume.")
        return reached

    def copy_to(self, folder: Path) -> None:
        """Copy the model, without its training state or any files of the user's."""
        folder.mkdir(parents=True)
        for path in self.path.iterdir():
            if re.fullmatch("|".join(_FILES), path.name) and path.suffix != ".part":
                shutil.copyfile(path, folder / path.name)
