"""A model folder's tensors."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from nmtkit.formats.folders import reading
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.storage.model import ModelFolder
from nmtkit.storage.tensors import Arrays, load_arrays, save_arrays


def empty_network(folder: ModelFolder) -> Seq2Seq:
    with torch.device("meta"):
        return Seq2Seq.for_processor(folder.config.model, folder.processor)


def load_member(folder: ModelFolder, member: int) -> Seq2Seq:
    network = empty_network(folder)
    with reading(folder.weights_path(member), RuntimeError):
        network.load_state_dict(as_tensors(folder.weights(member)), assign=True)
    return network.requires_grad_(False)


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    save_arrays(path, as_arrays(tensors), metadata)


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    arrays, metadata = load_arrays(path)
    return as_tensors(arrays), metadata


def as_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}


def as_tensors(arrays: Arrays) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
