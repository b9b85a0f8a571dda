"""Telling a name or a number that training never saw, which is better copied than spelt out by the model."""

import zlib
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nmtkit.folders import reading
from nmtkit.text.tokenizer import JOINER

MIN_EVIDENCE = 10  # names seen once, which show how the corpus treats new ones


def looks_like_a_name(token: str) -> bool:
    bare = token.strip(JOINER)
    return len(bare) > 1 and (bare[0].isupper() or bare[0].isdigit())


def copies_names(source_counts: Mapping[str, int], target_tokens: Container[str]) -> bool:
    """Whether most names seen only once are in the target text too. Not so for German nouns, or in another script."""
    folded: Counter[str] = Counter()
    for token, count in source_counts.items():
        folded[_folded(token)] += count
    once = [token for token in source_counts if looks_like_a_name(token) and folded[_folded(token)] == 1]
    return len(once) >= MIN_EVIDENCE and sum(token in target_tokens for token in once) > len(once) / 2


class SeenTokens:
    """The training source's tokens, in any letter case, as sorted checksums: millions of them open at once."""

    def __init__(self, checksums: NDArray[np.uint32]) -> None:
        self.checksums = checksums

    @classmethod
    def of(cls, tokens: Iterable[str]) -> "SeenTokens":
        return cls(np.unique(np.fromiter(map(_checksum, tokens), np.uint32)))

    def __or__(self, other: "SeenTokens") -> "SeenTokens":
        return SeenTokens(np.union1d(self.checksums, other.checksums))

    def is_new_name(self, token: str) -> bool:
        if not looks_like_a_name(token):
            return False
        checksum = np.uint32(_checksum(token))
        place = self.checksums.searchsorted(checksum)
        return checksum not in self.checksums[place : place + 1]

    def save(self, path: Path) -> None:
        np.save(path, self.checksums)

    @classmethod
    def load(cls, path: Path) -> "SeenTokens":
        with reading(path):
            return cls(np.load(path))


def _folded(token: str) -> str:
    return token.strip(JOINER).lower()


def _checksum(token: str) -> int:
    return zlib.crc32(_folded(token).encode(errors="surrogatepass"))
