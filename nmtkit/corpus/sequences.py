"""Many sequences of ids in two flat arrays, which can be memory-mapped and worked on without a Python loop."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nmtkit.folders import reading

Integers = NDArray[np.integer]

_BLOCK = 1 << 22  # `bincount` copies what it is given


@dataclass(frozen=True)
class Sequences:
    ids: Integers
    offsets: Integers  # sequence i is ids[offsets[i] : offsets[i + 1]]

    @classmethod
    def of(cls, sequences: Iterable[Sequence[int]]) -> "Sequences":
        listed = list(sequences)
        return cls(
            np.fromiter(chain.from_iterable(listed), np.int32), _offsets(np.fromiter(map(len, listed), np.int64))
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> list[int]:
        return list(self.ids[self.offsets[row] : self.offsets[row + 1]].tolist())

    @property
    def lengths(self) -> Integers:
        return np.diff(self.offsets)

    def counts(self, size: int) -> Integers:
        """[size]: how often each id occurs."""
        blocks = (self.ids[start : start + _BLOCK] for start in range(0, len(self.ids), _BLOCK))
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
        np.save(f"{stem}.ids.npy", self.ids)
        np.save(f"{stem}.offsets.npy", self.offsets)

    @classmethod
    def load(cls, stem: Path) -> "Sequences":
        def mapped(name: str) -> Integers:
            with reading(Path(f"{stem}.{name}.npy")) as path:
                return np.asarray(np.load(path, mmap_mode="r"))

        return cls(mapped("ids"), mapped("offsets"))


def _offsets(lengths: Integers) -> Integers:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
