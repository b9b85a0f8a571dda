"""The model folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from nmtkit.config import Config, read_config
from nmtkit.errors import NmtkitError
from nmtkit.folders import FolderKind, reading, write_atomically
from nmtkit.hardware import Hardware
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.precision import for_inference
from nmtkit.text.codec import CODEC_FILES, Codec

CONFIG = "config.yaml"
DATA_FINGERPRINT = "data.sha256"
STATE = "state"
LOCK = ".lock"
MODEL = FolderKind(
    "model", "train", (*CODEC_FILES, CONFIG, DATA_FINGERPRINT, STATE, LOCK, "member-*.safetensors*", "member-*.json*")
)


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    config: Config
    codec: Codec

    @classmethod
    def open(cls, path: Path) -> "ModelFolder":
        MODEL.check(path)
        return cls(path, read_config(path / CONFIG), Codec.load(path))

    @property
    def members(self) -> range:
        return range(1, self.config.ensemble + 1)

    def weights_path(self, member: int) -> Path:
        return self.path / f"member-{member}.safetensors"

    def record_path(self, member: int) -> Path:
        """Written when the member's training has finished."""
        return self.path / f"member-{member}.json"

    def state_path(self, member: int) -> Path:
        return self.path / STATE / f"member-{member}.safetensors"

    def new_network(self) -> Seq2Seq:
        return Seq2Seq(self.config.model, len(self.codec.source.vocabulary), len(self.codec.target.vocabulary))

    def load_members(self, hardware: Hardware) -> list[Seq2Seq]:
        """Every member, or, while training is unfinished, those that it has reached."""
        reached = [m for m in self.members if self.weights_path(m).exists() or self.record_path(m).exists()]
        if not reached:
            raise NmtkitError(f"{self.path} has no weights yet. Let `nmtkit train` go on, or run it again to resume.")
        return [for_inference(self._load_member(member).to(hardware.device), hardware) for member in reached]

    def _load_member(self, member: int) -> Seq2Seq:
        with torch.device("meta"):
            network = self.new_network()
        with reading(self.weights_path(member), SafetensorError, RuntimeError) as path:
            network.load_state_dict(safetensors.torch.load_file(path), assign=True)
        return network.requires_grad_(False)


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    # Copies, since cuDNN keeps an LSTM's weights in one buffer. Not `save_file`, whose files only their owner can read.
    separate = {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(separate, metadata))
