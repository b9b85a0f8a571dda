"""Hypotheses as text. Different subwords can spell the same text, and a line can have several parts."""

import heapq
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple, Protocol, TypeVar

UNSPACED_ENDS = tuple("。！？」』），；")  # after which the next sentence follows with no space


class Translation(NamedTuple):
    text: str
    log_prob: float  # natural logarithm, end of sentence included
    score: float  # normalised for length


class _HasText(Protocol):
    @property
    def text(self) -> str: ...


Texted = TypeVar("Texted", bound=_HasText)


def first_distinct(translations: Iterable[Texted], n: int) -> list[Texted]:
    """It reads no further than it must, which spares the rest from being decoded."""
    found: dict[str, Texted] = {}
    for translation in translations:
        found.setdefault(translation.text, translation)
        if len(found) == n:
            break
    return list(found.values())


def join_parts(parts: Sequence[list[Translation]], separators: Sequence[str | None], n: int) -> list[Translation]:
    """The best translations of a line, from those of its parts and what comes before each. Their scores add up."""
    if len(parts) < 2:
        return parts[0] if parts else [Translation("", 0.0, 0.0)]
    # By halves, so that a whole document's text is not copied once for each of its sentences.
    half = len(parts) // 2
    heads, tails = join_parts(parts[:half], separators[:half], n), join_parts(parts[half:], separators[half:], n)
    pairs = heapq.nlargest(2 * n, product(heads, tails), key=lambda pair: pair[0].score + pair[1].score)
    joined = (
        Translation(_joined(a.text, separators[half], b.text), a.log_prob + b.log_prob, a.score + b.score)
        for a, b in pairs
    )
    return first_distinct(joined, n)


def _joined(head: str, separator: str | None, tail: str) -> str:
    between_sentences = "" if head.endswith(UNSPACED_ENDS) else " "
    return head + (between_sentences if separator is None else separator) + tail
