"""Arrays in the place of source lines: a `.npy` of N vectors or N frame sequences, or an `.npz` of N sequences."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nmtkit.errors import NmtkitError
from nmtkit.formats.folders import writing
from nmtkit.formats.lines import STANDARD_INPUT, FilePath, TextFile

Frames = NDArray[np.floating]  # [S, F]: one source. A vector is a single frame.

MAX_FRAMES = 10_000
MAX_WIDTH = 65_536
WINDOW_NUMBERS = 20_000_000


def is_array_file(path: FilePath) -> bool:
    return PurePath(path).suffix.lower() in (".npy", ".npz")


def as_frames(item: object, width: int | None, place: str) -> Frames:
    """Refuse what is not a vector or a sequence of them, of that `width` if there is one."""
    if not isinstance(item, np.ndarray) or item.dtype.kind not in "fiub" or item.ndim not in (1, 2):
        raise NmtkitError(
            f"{place} is not a vector or a sequence of vectors of real numbers. Give one for each source."
        )
    frames = np.atleast_2d(item)
    if not 0 < len(frames) <= MAX_FRAMES or not 0 < frames.shape[1] <= MAX_WIDTH:
        raise NmtkitError(
            f"{place} has {len(frames):,} frames of {frames.shape[1]:,} numbers. "
            f"Give 1 to {MAX_FRAMES:,} frames of 1 to {MAX_WIDTH:,}."
        )
    if width and frames.shape[1] != width:
        raise NmtkitError(f"{place} has width {frames.shape[1]}, not {width}. Make all the features in the same way.")
    with np.errstate(over="ignore"):
        frames = frames.astype(np.float32)
    if not np.isfinite(frames).all():
        raise NmtkitError(f"{place} holds a value that is not finite. Compute its features again.")
    return frames


class ArrayFile:
    """Sources are read one at a time, and never unpickled. An `.npz` gives its arrays in the order they were saved."""

    def __init__(self, path: FilePath, width: int | None = None) -> None:
        self.name = str(TextFile(path))
        with self._reading():
            stored = np.load("/dev/stdin" if path == STANDARD_INPUT else path, mmap_mode="r", allow_pickle=False)
        self._stored = stored
        self._keys = None if isinstance(stored, np.ndarray) else stored.files
        if self._keys is None and stored.ndim not in (2, 3):
            raise NmtkitError(
                f"{self} has the shape {stored.shape}. Give [sources, width] or [sources, frames, width]."
            )
        self.width = width
        self.width = self[0].shape[1] if len(self) else width

    def __str__(self) -> str:
        return self.name

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, row: int) -> Frames:
        with self._reading():
            item = self._stored[row if self._keys is None else self._keys[row]]
        return as_frames(item, self.width, f"{self}, source {row + 1}")

    def __iter__(self) -> Iterator[Frames]:
        return map(self.__getitem__, range(len(self)))

    def windows(self, size: int) -> Iterator[list[Frames]]:
        window = []
        numbers = 0
        for frames in self:
            window.append(frames)
            if len(window) == size or (numbers := numbers + frames.size) > WINDOW_NUMBERS:
                yield window
                window = []
                numbers = 0
        if window:
            yield window

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, EOFError, BadZipFile, zlib.error) as error:
            reason = getattr(error, "strerror", None) or str(error).partition(". ")[0]
            raise NmtkitError(
                f"cannot read {self} as arrays: {reason}. Give a .npy or .npz file of numbers, not a pipe or a pickle."
            ) from None


class RowNumbers:
    """An array file as lines of text, for code that only counts and matches up sources."""

    def __init__(self, arrays: ArrayFile) -> None:
        self.arrays = arrays

    def __str__(self) -> str:
        return str(self.arrays)

    def __iter__(self) -> Iterator[str]:
        return map(str, range(len(self.arrays)))


@contextmanager
def writing_array(path: Path, dtype: DTypeLike) -> Iterator[Callable[[NDArray[Any]], None]]:
    """Give a function that appends rows to a `.npy` file. numpy leaves room in the header for their number to grow."""
    shape = [0]
    with writing(path) as file:

        def write_header() -> None:
            file.seek(0)
            header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(shape)}
            np.lib.format.write_array_header_1_0(file, header)

        def append(rows: NDArray[Any]) -> None:
            if not file.tell():
                shape[1:] = rows.shape[1:]
                write_header()
            file.write(rows.astype(dtype, copy=False).tobytes())
            shape[0] += len(rows)

        yield append
        write_header()
