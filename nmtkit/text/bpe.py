"""Byte-pair encoding (Sennrich, Haddow and Birch 2016): learning merges, and applying them with subword-nmt."""

import heapq
import sys
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import count
from operator import add
from pathlib import Path

from subword_nmt.apply_bpe import check_vocab_and_split, encode

from nmtkit.formats.folders import read_lines, reading, write_lines
from nmtkit.text.tokenizer import JOINER

Merge = tuple[str, str]

END_OF_WORD = "</w>"
_HEADER = "#version: 0.2"


MIN_PAIR_COUNT = 2


class Bpe:
    def __init__(self, merges: Sequence[Merge], segmented: Mapping[str, list[str]] | None = None) -> None:
        """`segmented` holds what the merges make of some tokens, as learning them has found already."""
        self.merges = list(merges)
        self._segmented = segmented or {}
        self._ranks = {pair: rank for rank, pair in reversed(list(enumerate(merges)))}
        self._parts = {left + right: (left, right) for left, right in self._ranks}

    def segment(self, token: str, known: Container[str] | None = None) -> list[str]:
        """Give a token's subwords. Those not `known` are split again, down to characters if need be."""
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


def learn_bpe(token_counts: Mapping[str, int], limit: int) -> Bpe:
    """Merge the commonest pair of symbols, again and again. The result is that of `subword-nmt learn-bpe`.

    A symbol is written as one character, so that a word is a string to search and splice, and a heap finds the pair.
    """
    letters: dict[str, str] = defaultdict(map(chr, count()).__next__)
    words = _Words(
        {"".join(map(letters.__getitem__, (*t[:-1], t[-1] + END_OF_WORD))): n for t, n in token_counts.items()}
    )
    symbols = {letter: symbol for symbol, letter in letters.items()}

    def entry(pair: str) -> tuple[int, _Greatest, str]:
        return -words.pair_counts[pair], _Greatest((symbols[pair[0]], symbols[pair[1]])), pair

    heap = sorted(map(entry, words.pair_counts))
    merges: list[Merge] = []
    while heap and len(merges) < limit and len(symbols) <= sys.maxunicode:
        negated_count, (left, right), pair = heapq.heappop(heap)
        if words.pair_counts[pair] == -negated_count >= MIN_PAIR_COUNT:
            merges.append((left, right))
            letter = chr(len(symbols))
            symbols[letter] = left + right
            stale = words.merge(pair, letter)
        else:  # An old pair's count only falls, so its entry can wait until it comes up.
            stale = {pair}
        for pair in stale:
            if words.pair_counts[pair] >= MIN_PAIR_COUNT:
                heapq.heappush(heap, entry(pair))
    subwords = {letter: symbol.removesuffix(END_OF_WORD) for letter, symbol in symbols.items()}
    segmented = ([subwords[letter] for letter in word] for word in words.words)
    return Bpe(merges, dict(zip(token_counts, segmented, strict=True)))


class _Words:
    """Distinct words, with how often and where each pair of adjacent letters occurs."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self.words = list(counts)
        self._counts = list(counts.values())
        self.pair_counts: dict[str, int] = defaultdict(int)
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, (word, times) in enumerate(counts.items()):
            for pair in map(add, word, word[1:]):
                self.pair_counts[pair] += times
                self._places[pair].append(place)

    def merge(self, pair: str, letter: str) -> set[str]:
        """Write `letter` for every `pair`, and give the new pairs that this makes."""
        made = set()
        for place in self._places.pop(pair):
            word = self.words[place]
            times = self._counts[place]
            while (at := word.find(pair)) >= 0:
                before = word[at - 1 : at]
                after = word[at + 2 : at + 3]
                for old, new in (before + pair[0], before + letter), (pair[1] + after, letter + after):
                    if len(new) == 2:
                        self.pair_counts[old] -= times
                        self.pair_counts[new] += times
                        self._places[new].append(place)
                        made.add(new)
                word = self.words[place] = word[:at] + letter + word[at + 2 :]
        self.pair_counts[pair] = 0
        return made


class _Greatest(tuple[str, ...]):
    """It sorts in reverse, since of equally frequent pairs subword-nmt takes the greatest."""

    __lt__ = tuple.__gt__
