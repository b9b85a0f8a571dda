"""The model folder, and where each member's files are. Reading it needs no torch."""

import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import numpy as np
import yaml

from nmtkit.errors import NmtkitError
from nmtkit.formats.folders import GRAPHS_SUFFIX, MANIFEST, FolderKind, reading
from nmtkit.storage.tensors import Arrays, load_arrays, read_metadata
from nmtkit.text.processor import MOSES_ANSWERS, PROCESSOR_FILES, TextProcessor

if TYPE_CHECKING:
    from nmtkit.config.settings import Config
    from nmtkit.storage.record import TrainingRecord

CONFIG = "config.yaml"
DATA_FINGERPRINT = "data.sha256"
STATE = "state"
# While a fine-tuning run is unfinished, it holds a copy of the model that the run starts from.
PARENT = f"{STATE}/parent"
_FILES = (
    *map(re.escape, (*PROCESSOR_FILES, MOSES_ANSWERS, CONFIG, DATA_FINGERPRINT, MANIFEST)),
    r"member-\d+\.(safetensors|graphs|json)(\.part)?",
)
MODEL = FolderKind("model", "train", (STATE, PARENT, f"({PARENT}/)?({'|'.join(_FILES)})", f"{STATE}/{_FILES[-1]}"))


@dataclass(frozen=True)
class _Outline:
    """The settings that running a model needs. To check all the rest would take a fifth of a short job's time."""

    ensemble: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 1
    augmentation: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    processor: TextProcessor

    @classmethod
    def open(cls, path: Path) -> "ModelFolder":
        MODEL.check(path)
        return cls(path, TextProcessor.load(path))

    @cached_property
    def config(self) -> "Config":
        from nmtkit.config.loading import read_config

        return read_config(self.path / CONFIG)

    @property
    def members(self) -> range:
        return range(1, self._outline.ensemble + 1)

    @property
    def numbers_placeholders(self) -> bool:
        """Whether training has taught it a token for each placeholder."""
        return bool(self._outline.augmentation.get("placeholders"))

    @cached_property
    def _outline(self) -> _Outline:
        try:
            return msgspec.convert(yaml.safe_load((self.path / CONFIG).read_bytes()), _Outline)
        except (OSError, ValueError, RecursionError, yaml.YAMLError):  # The whole reader names the fault.
            return _Outline(self.config.ensemble, self.config.augmentation.model_dump())

    def data_fingerprint(self) -> str:
        with reading(self.path / DATA_FINGERPRINT) as path:
            return path.read_text().strip()

    def weights_path(self, member: int) -> Path:
        return self.path / f"member-{member}.safetensors"

    def graphs_path(self, member: int) -> Path:
        return self.path / f"member-{member}{GRAPHS_SUFFIX}"

    def only_has_graphs(self, member: int) -> bool:
        """Whether `nmtkit export` has left out the member's fp32 weights."""
        return self.graphs_path(member).exists() and not self.weights_path(member).exists()

    def check_has_weights(self, member: int) -> None:
        if self.only_has_graphs(member):
            raise NmtkitError(
                f"{self.weights_path(member)} is missing or damaged, so the model runs only in int8 on a CPU. "
                "If `nmtkit export` wrote this folder, use the one that it was exported from."
            )

    def weights(self, member: int) -> Arrays:
        self.check_has_weights(member)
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

    def finished_record(self, member: int) -> "TrainingRecord | None":
        path = self.record_path(member)
        return _read_record(path, path.read_bytes) if path.exists() else None

    def record(self, member: int) -> "TrainingRecord | None":
        """Give the record of a member that has finished or has saved its state."""
        path = self.state_path(member)
        return (
            _read_record(path, lambda: read_metadata(path)["record"]) if path.exists() else self.finished_record(member)
        )

    def reached_members(self) -> list[int]:
        """Give every member, or, while training is unfinished, those that it has reached."""
        paths = self.weights_path, self.graphs_path, self.record_path
        reached = [m for m in self.members if any(path(m).exists() for path in paths)]
        if not reached:
            raise NmtkitError(f"{self.path} has no weights yet. Let `nmtkit train` go on, or run it again to resume.")
        return reached

    def copy_to(self, folder: Path) -> None:
        """Copy the model, without its training state or any files of the user's."""
        folder.mkdir(parents=True)
        for path in self.path.iterdir():
            if re.fullmatch("|".join(_FILES), path.name) and path.suffix != ".part":
                shutil.copyfile(path, folder / path.name)


def _read_record(path: Path, read: Callable[[], str | bytes]) -> "TrainingRecord":
    from nmtkit.storage.record import TrainingRecord

    with reading(path):
        return TrainingRecord.model_validate_json(read())
