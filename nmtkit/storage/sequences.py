"""Many sequences of ids in two flat arrays, which can be memory-mapped and worked on without a Python loop."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nmtkit.formats.arrays import writing_array
from nmtkit.formats.folders import reading

Integers = NDArray[np.integer]

_BLOCK = 1 << 22  # `bincount` copies what it is given.
_MAX_COUNTED = 100_000_000


@dataclass(frozen=True)
class Sequences:
    ids: NDArray[Any]  # These are ids [total], or frames [total, F].
    offsets: Integers  # Sequence i is ids[offsets[i] : offsets[i + 1]].

    @classmethod
    def of(cls, sequences: Iterable[Sequence[int]]) -> "Sequences":
        listed = list(sequences)
        return cls(
            np.fromiter(chain.from_iterable(listed), np.int32), _offsets(np.fromiter(map(len, listed), np.int64))
        )

    @classmethod
    def of_frames(cls, sources: Sequence[NDArray[np.floating]]) -> "Sequences":
        return cls(np.concatenate(sources), _offsets(np.fromiter(map(len, sources), np.int64)))

    @classmethod
    def of_lengths(cls, ids: Integers, lengths: Integers) -> "Sequences":
        return cls(ids, _offsets(lengths))

    @classmethod
    def concatenated(cls, parts: Sequence["Sequences"]) -> "Sequences":
        return cls.of_lengths(
            np.concatenate([each.ids for each in parts]), np.concatenate([each.lengths for each in parts])
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Any:
        """Give a list of ids, or an array of frames."""
        sequence = self.ids[self.offsets[row] : self.offsets[row + 1]]
        return sequence.tolist() if sequence.ndim == 1 else sequence

    @property
    def lengths(self) -> Integers:
        return np.diff(self.offsets)

    def counts(self, size: int) -> Integers:
        """Give [size]: how often each id occurs. Of a very large corpus, only blocks from all over it are counted."""
        stride = _BLOCK * (1 + len(self.ids) // _MAX_COUNTED)
        blocks = (self.ids[start : start + _BLOCK] for start in range(0, len(self.ids), stride))
        return sum((np.bincount(block, minlength=size) for block in blocks), np.zeros(size, np.int64))

    def take(self, rows: Integers) -> "Sequences":
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        offsets = _offsets(lengths)
        return Sequences(self.ids[np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])], offsets)

    def expand(self, table: "Sequences") -> "Sequences":
        """Put the sequence `table[i]` in the place of every id i."""
        expanded = table.take(self.ids)
        return Sequences(expanded.ids, expanded.offsets[self.offsets])

    def reversed(self) -> "Sequences":
        backwards = Sequences(self.ids[::-1], self.offsets[-1] - self.offsets[::-1])
        return backwards.take(np.arange(len(self))[::-1])

    def save(self, stem: Path) -> None:
        with writing_sequences(stem, self.ids.dtype) as append:
            append(self)

    @classmethod
    def load(cls, stem: Path) -> "Sequences":
        def mapped(name: str) -> Integers:
            with reading(Path(f"{stem}.{name}.npy")) as path:
                return np.asarray(np.load(path, mmap_mode="r"))

        return cls(mapped("ids"), mapped("offsets"))


@contextmanager
def writing_sequences(stem: Path, dtype: DTypeLike = np.int32) -> Iterator[Callable[[Sequences], None]]:
    """Give a function that appends to what `Sequences.load` will read."""
    with (
        writing_array(Path(f"{stem}.ids.npy"), dtype) as ids,
        writing_array(Path(f"{stem}.offsets.npy"), np.int64) as offsets,
    ):
        offsets(np.zeros(1))
        written = 0

        def append(more: Sequences) -> None:
            nonlocal written
            ids(more.ids)
            offsets(more.offsets[1:] + written)
            written += len(more.ids)

        yield append


def _offsets(lengths: Integers) -> Integers:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def batch_by_size(order: Integers, costs: Integers, limit: int) -> list[Integers]:
    """Cut rows in order of rising cost into batches, each of which fits `limit` when padded to its costliest row."""
    sorted_costs = costs[order]
    batches = []
    start = 0
    while start < len(order):
        candidates = sorted_costs[start : start + max(1, limit // sorted_costs[start])]
        size = max(1, int((candidates * np.arange(1, len(candidates) + 1) <= limit).sum()))
        batches.append(order[start : start + size])
        start += size
    return batches
