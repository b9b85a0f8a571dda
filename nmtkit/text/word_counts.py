"""How often training saw each word of the source, in each letter case. Recasing and finding names rest on this."""

import re
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nmtkit.formats.folders import reading
from nmtkit.text.scripts import CASED
from nmtkit.text.tokenizer import JOINER
from nmtkit.text.vocabulary import MIN_SUBWORD_COUNT, Vocabulary

# A word here is a run of letters that have case, a run of digits, or one symbol.
_COUNTED = re.compile(rf"[{CASED}]+|\d+|[^\w\s{JOINER}]|_")


def in_mixed_case(word: str) -> str:
    """Give the key under which forms such as `iPhone` and `PowerPC` are counted again, to be found from any case."""
    return f"{word.lower()} "


class Count(NamedTuple):
    inner: int = 0
    initial: int = 0  # This counts it as the first word of a line.
    in_target: int = 0

    @property
    def total(self) -> int:
        return self.inner + self.initial


class Counts(Protocol):
    lines: int
    complete: bool  # It says whether a word with no count was really never seen.

    def __getitem__(self, word: str) -> Count: ...


class WordCounts:
    """Words are kept as sorted checksums, so that millions of them open at once."""

    def __init__(self, table: NDArray[np.uint32]) -> None:
        self.table = table  # [4, words]. It holds the checksums, then the fields of `Count`.
        self.lines = int(table[2].sum())
        self.complete = True

    @classmethod
    def of(cls, source: Mapping[str, int], initial: Mapping[str, int], target: Mapping[str, int]) -> "WordCounts":
        """Build it from the counts of the source's tokens, of those that begin a line, and of the target's."""
        totals = _by_word(source)
        firsts = _by_word(initial, limit=1)
        in_target = _by_word(target)
        for counts in totals, firsts, in_target:
            for word in [word for word in counts if word[1:] != word[1:].lower() and not word.isupper()]:
                counts[in_mixed_case(word)] += counts[word]
        rows = [
            (_checksum(word), max(0, n - firsts[word]), firsts[word], in_target[word]) for word, n in totals.items()
        ]
        return cls._summed(np.array(rows, np.int64).reshape(-1, 4).T)

    @classmethod
    def _summed(cls, table: NDArray[np.integer]) -> "WordCounts":
        checksums, places = np.unique(table[0], return_inverse=True)
        sums = [np.bincount(places, row, len(checksums)).clip(max=2**32 - 1) for row in table[1:]]
        return cls(np.array([checksums, *sums], np.uint32))

    def __add__(self, other: "WordCounts") -> "WordCounts":
        return self._summed(np.hstack([self.table, other.table]))

    def __getitem__(self, word: str) -> Count:
        place = _find(self._rows[0], word)
        return Count() if place is None else Count(self._rows[1][place], self._rows[2][place], self._rows[3][place])

    @cached_property
    def _rows(self) -> list[memoryview]:
        """NumPy is several times slower than Python at single numbers."""
        return [np.ascontiguousarray(row).data for row in self.table]

    def save(self, path: Path) -> None:
        np.save(path, self.table)

    @classmethod
    def load(cls, path: Path) -> "WordCounts":
        with reading(path):
            return cls(np.load(path).reshape(4, -1))


class SeenTokens(NamedTuple):
    """What format 2 knows of the source's tokens: their sorted checksums, in lower case."""

    checksums: NDArray[np.uint32]

    def extended(self, tokens: Iterable[str]) -> "SeenTokens":
        more = np.fromiter((_checksum(token.strip(JOINER).lower()) for token in tokens), np.uint32)
        return SeenTokens(np.union1d(self.checksums, more))

    def save(self, path: Path) -> None:
        np.save(path, self.checksums)

    @classmethod
    def load(cls, path: Path) -> "SeenTokens":
        with reading(path):
            return cls(np.load(path))


class EstimatedCounts:
    """It serves a model that has no counts. By Zipf's law, they follow from the order of its vocabulary."""

    def __init__(self, source: Vocabulary, target: Vocabulary, seen: SeenTokens | None, capitalised: bool) -> None:
        """`capitalised` says that sentences begin with a capital."""
        self._source = source
        self._target = target
        self._seen = seen
        self._capitalised = capitalised
        self.lines = 3 * len(source)
        self.complete = seen is not None

    def __getitem__(self, word: str) -> Count:
        total = _by_rank(self._source, word)
        in_target = _by_rank(self._target, word) * (len(word) > 1)
        if not total:
            return Count(int(self._seen is not None and _find(self._seen.checksums.data, word) is not None))
        if word.istitle() and _by_rank(self._source, word.lower()):
            return Count(0, total, in_target)
        return Count(total, 0 if word.islower() and self._capitalised else total // 10, in_target)


def _by_rank(vocabulary: Vocabulary, word: str) -> int:
    forms = [word] if word.isalnum() else [word, JOINER + word, word + JOINER, JOINER + word + JOINER]
    rank = min(map(vocabulary.rank, forms))
    # Every letter is in the vocabulary as a subword, so only a very common one is taken for a word.
    if rank >= (len(vocabulary) / 100 if len(word) == 1 and word.islower() else len(vocabulary)):
        return 0
    return round(MIN_SUBWORD_COUNT * (len(vocabulary) / rank) ** 1.2)


def _by_word(tokens: Mapping[str, int], limit: int | None = None) -> dict[str, int]:
    counts: dict[str, int] = defaultdict(int)
    for token, count in tokens.items():
        for word in (token,) if token.isascii() and token.isalpha() else _COUNTED.findall(token)[:limit]:
            counts[word] += count
    return counts


def _find(checksums: memoryview, word: str) -> int | None:
    place = bisect_left(checksums, checksum := _checksum(word))
    return place if place < len(checksums) and checksums[place] == checksum else None


def _checksum(word: str) -> int:
    return zlib.crc32(word.encode(errors="surrogatepass"))
