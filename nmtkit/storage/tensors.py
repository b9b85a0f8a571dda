"""Named arrays in a safetensors file, with a checksum."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from nmtkit.formats.folders import reading, write_atomically

CHECKSUM = "crc32"

Arrays = dict[str, NDArray[Any]]


def save_arrays(path: Path, arrays: Mapping[str, NDArray[Any]], metadata: dict[str, str] | None = None) -> None:
    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    # `save_file` is not used, since only their owner could read its files.
    write_atomically(path, safetensors.numpy.save(packed, {**(metadata or {}), CHECKSUM: checksum(packed)}))


def load_arrays(path: Path) -> tuple[Arrays, dict[str, str]]:
    """Give the arrays and the metadata. Format 1 has no checksum."""
    with reading(path, SafetensorError), safe_open(path, "np") as file:
        arrays = file.get_tensors()
        metadata = file.metadata() or {}
        if CHECKSUM in metadata and metadata[CHECKSUM] != checksum(arrays):
            raise ValueError("it has been edited since nmtkit wrote it")
    return arrays, metadata


def read_metadata(path: Path) -> dict[str, str]:
    with reading(path, SafetensorError), safe_open(path, "np") as file:
        return file.metadata() or {}


def checksum(arrays: Mapping[str, NDArray[Any]]) -> str:
    value = 0
    for name in sorted(arrays):
        value = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, value)
    return str(value)
