"""Cutting tokens into subwords by learnt merges, with subword-nmt."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path

from subword_nmt.apply_bpe import check_vocab_and_split, encode

from nmtkit.formats.folders import read_lines, reading, write_lines
from nmtkit.text.tokenizer import JOINER

Merge = tuple[str, str]

END_OF_WORD = "</w>"
_HEADER = "#version: 0.2"


class Bpe:
    def __init__(self, merges: Sequence[Merge], segmented: Mapping[str, list[str]] | None = None) -> None:
        """`segmented` holds what the merges make of some tokens, as learning them has found already."""
        self.merges = list(merges)
        self._segmented = segmented or {}
        self._ranks = {pair: rank for rank, pair in reversed(list(enumerate(merges)))}
        self._parts = {left + right: (left, right) for left, right in self._ranks}

    def segment(self, token: str, known: Container[str] | None = None) -> list[str]:
        """A token's subwords. Those not `known` are split again, down to characters if need be."""
        pieces = self._segmented.get(token) or encode(token, self._ranks, self._parts, None, JOINER, (0, 2), cache={})
        *stem, last = check_vocab_and_split(pieces, self._parts, known, JOINER) if known else pieces
        return [*(subword + JOINER for subword in stem), last]

    def save(self, path: Path) -> None:
        write_lines(path, [_HEADER, *map(" ".join, self.merges)])

    @classmethod
    def load(cls, path: Path) -> "Bpe":
        with reading(path):
            _, *lines = read_lines(path)
            return cls([(left, right) for left, right in map(str.split, lines)])
