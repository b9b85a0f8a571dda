"""Byte-pair encoding (Sennrich, Haddow and Birch 2016), on subword-nmt."""

import heapq
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

from subword_nmt.apply_bpe import encode
from subword_nmt.learn_bpe import get_pair_statistics, replace_pair, update_pair_statistics

from nmtkit.files import TextFile
from nmtkit.folders import reading, write_lines
from nmtkit.text.tokenizer import JOINER

Merge = tuple[str, str]

_HEADER = "#version: 0.2"
_MIN_PAIR_COUNT = 2


def learn_merges(token_counts: Mapping[str, int], limit: int) -> list[Merge]:
    """The merges of `subword-nmt learn-bpe`, by its own steps, but with a heap where it scans every pair."""
    words = [((*token[:-1], token[-1] + "</w>"), count) for token, count in token_counts.items()]
    counts, places = get_pair_statistics(words)
    heap = [(-count, _Greatest(pair)) for pair, count in counts.items()]
    heapq.heapify(heap)
    merges: list[Merge] = []
    while heap and len(merges) < limit:
        negated_count, (left, right) = heapq.heappop(heap)
        pair = left, right
        if counts[pair] != -negated_count:  # it has changed since, and is in the heap again
            continue
        if counts[pair] < _MIN_PAIR_COUNT:
            break
        merges.append(pair)
        changes: dict[Merge, int] = defaultdict(int)
        update_pair_statistics(pair, replace_pair(pair, words, places), changes, places)
        changes[pair] = -counts[pair]
        for changed, change in changes.items():
            counts[changed] += change
            if change and counts[changed] >= _MIN_PAIR_COUNT:
                heapq.heappush(heap, (-counts[changed], _Greatest(changed)))
    return merges


class _Greatest(tuple[str, ...]):
    """Sorts in reverse: of equally frequent pairs, subword-nmt takes the greatest."""

    __lt__ = tuple.__gt__


class Bpe:
    def __init__(self, merges: Sequence[Merge]) -> None:
        self.merges = list(merges)
        self._ranks = {pair: rank for rank, pair in reversed(list(enumerate(merges)))}
        self._parts = {left + right: (left, right) for left, right in self._ranks}

    def segment(self, token: str, known: Container[str] | None = None) -> list[str]:
        """A token's subwords. Those not `known` are split again, down to characters if need be."""
        *stem, last = encode(token, self._ranks, self._parts, known, JOINER, version=(0, 2), cache={})
        return [*(subword + JOINER for subword in stem), last]

    def save(self, path: Path) -> None:
        write_lines(path, [_HEADER, *map(" ".join, self.merges)])

    @classmethod
    def load(cls, path: Path) -> "Bpe":
        with reading(path):
            _, *lines = TextFile(path)
            return cls([(left, right) for left, right in map(str.split, lines)])
