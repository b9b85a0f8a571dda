"""A model folder's tensors."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from nmtkit.formats.folders import reading, write_atomically
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.storage.model import ModelFolder

CHECKSUM = "crc32"


def empty_network(folder: ModelFolder) -> Seq2Seq:
    with torch.device("meta"):
        return Seq2Seq.for_processor(folder.config.model, folder.processor)


def load_member(folder: ModelFolder, member: int) -> Seq2Seq:
    network = empty_network(folder)
    with reading(folder.weights_path(member), RuntimeError) as path:
        weights, _ = load_tensors(path)
        if not all(weight.dtype == torch.float32 and weight.sum().isfinite() for weight in weights.values()):
            raise ValueError("its weights are not finite fp32 numbers")
        network.load_state_dict(weights, assign=True)
    return network.requires_grad_(False)


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    # `save_file` is not used, since only their owner could read its files.
    separate = {name: tensor.detach().cpu() for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(separate, {**(metadata or {}), CHECKSUM: _checksum(separate)}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Give the tensors and the metadata. Format 1 has no checksum."""
    with reading(path, SafetensorError), safe_open(path, "pt") as file:
        tensors = file.get_tensors()
        metadata = file.metadata() or {}
        if CHECKSUM in metadata and metadata[CHECKSUM] != _checksum(tensors):
            raise ValueError("it has been edited since nmtkit wrote it")
    return tensors, metadata


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return str(checksum)
