"""A corpus as numbers into a list of distinct strings, so that each string is worked on only once."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from nmtkit.formats.folders import as_bytes
from nmtkit.storage.sequences import Integers, Sequences


@dataclass(frozen=True)
class InternedText:
    strings: list[str]
    lines: Sequences

    def save(self, stem: Path) -> None:
        """Save it. The strings must hold no line feed."""
        self.lines.save(stem)
        Path(f"{stem}.strings").write_bytes(as_bytes(self.strings))

    @classmethod
    def load(cls, stem: Path) -> "InternedText":
        return cls(Path(f"{stem}.strings").read_bytes().decode().split("\n")[:-1], Sequences.load(stem))

    def line(self, row: int) -> list[str]:
        return [self.strings[index] for index in self.lines[row]]

    def take(self, rows: Integers) -> "InternedText":
        return InternedText(self.strings, self.lines.take(rows))

    def first_tokens(self) -> "InternedText":
        """Give each line's first token, all as a single line."""
        firsts = self.lines.ids[self.lines.offsets[:-1][self.lines.lengths > 0]]
        return InternedText(self.strings, Sequences(firsts, np.array([0, len(firsts)])))

    def counts(self) -> dict[str, int]:
        counts = self.lines.counts(len(self.strings)).tolist()
        return {string: number for string, number in zip(self.strings, counts, strict=True) if number}

    def split(self, cut: Callable[[str], Iterable[str]]) -> "InternedText":
        """Replace every string with the pieces that `cut` makes of it."""
        interner = Interner()
        for string in self.strings:
            interner.add(cut(string))
        pieces = interner.text()
        return InternedText(pieces.strings, self.lines.expand(pieces.lines))

    def encode(self, ids_of: Callable[[str], list[int]]) -> Sequences:
        return self.lines.expand(Sequences.of(map(ids_of, self.strings)))


class Interner:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = defaultdict(count().__next__)
        self._ids = array("i")
        self._offsets = array("q", [0])

    def add(self, line: Iterable[str]) -> None:
        self._ids.extend(map(self._numbers.__getitem__, line))
        self._offsets.append(len(self._ids))

    def text(self) -> InternedText:
        return InternedText(list(self._numbers), Sequences(np.asarray(self._ids), np.asarray(self._offsets)))
