"""Hypotheses as text. Different subwords can spell the same text, and a line can have several parts."""

import heapq
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple


class Translation(NamedTuple):
    text: str
    log_prob: float  # natural logarithm, end of sentence included
    score: float  # normalised for length


def first_distinct(translations: Iterable[Translation], n: int) -> list[Translation]:
    """It reads no further than it must, which spares the rest from being decoded."""
    found: dict[str, Translation] = {}
    for translation in translations:
        found.setdefault(translation.text, translation)
        if len(found) == n:
            break
    return list(found.values())


def join_parts(parts: Sequence[list[Translation]], n: int) -> list[Translation]:
    """The best translations of a line, from those of its parts. Their scores add up."""

    def join(heads: list[Translation], tails: list[Translation]) -> list[Translation]:
        pairs = heapq.nlargest(2 * n, product(heads, tails), key=lambda pair: pair[0].score + pair[1].score)
        joined = (Translation(f"{a.text} {b.text}", a.log_prob + b.log_prob, a.score + b.score) for a, b in pairs)
        return first_distinct(joined, n)

    return reduce(join, parts) if parts else [Translation("", 0.0, 0.0)]
