"""The generator's outputs, and how those of a line's sentences are joined."""

import heapq
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple, TypeVar

from nmtkit.text.pipeline import Sentence

UNSPACED_ENDS = tuple("。！？」』），；")  # After these, the next sentence follows with no space.


class Translation(NamedTuple):
    text: str
    log_prob: float  # It is the natural logarithm, and includes EOS.
    score: float  # It includes the length and coverage penalties.


class Output(NamedTuple):
    """One translation of one sentence."""

    translation: Translation
    source: Sentence
    ids: list[int]  # They are in reading order. There are none if the model had no part in it.
    tokens: list[str]  # Each id has its text, with placeholders, case and ending restored.
    inserted: Sequence[str] = ()  # The model left these placeholders out.
    truncated: bool = False
    loops: bool = False

    @property
    def text(self) -> str:
        return self.translation.text


class LineOutput(NamedTuple):
    translations: list[Translation]  # The best comes first.
    parts: list[Output]  # The best is made of these sentences and pieces of layout.


HasText = TypeVar("HasText", Translation, Output)


def first_distinct(candidates: Iterable[HasText], n: int) -> list[HasText]:
    """Take the first `n` distinct texts, since different subwords can spell the same one. The rest stay unread."""
    distinct: dict[str, HasText] = {}
    for candidate in candidates:
        distinct.setdefault(candidate.text, candidate)
        if len(distinct) == n:
            break
    return list(distinct.values())


def join_line(parts: Sequence[list[Output]], n: int) -> LineOutput:
    """Make a line's `n` best translations from the n-best lists of its parts. Their scores add up."""
    best = [outputs[0] for outputs in parts]
    lists = [[output.translation for output in outputs] for outputs in parts]
    return LineOutput(_join(lists, [output.source.separator for output in best], n), best)


def pool_samples(samples: Sequence[LineOutput]) -> LineOutput:
    """Make one list of a line's samples. A blank line keeps a single row."""
    best, *others = sorted(samples, key=lambda sample: -sample.translations[0].score)
    return best._replace(translations=best.translations + [other.translations[0] for other in others if other.parts])


def _join(lists: Sequence[list[Translation]], separators: Sequence[str | None], n: int) -> list[Translation]:
    if len(lists) < 2:
        return lists[0] if lists else [Translation("", 0.0, 0.0)]
    # Joining by halves keeps a whole document's text from being copied once for each of its sentences.
    half = len(lists) // 2
    heads = _join(lists[:half], separators[:half], n)
    tails = _join(lists[half:], separators[half:], n)
    pairs = heapq.nlargest(2 * n, product(heads, tails), key=lambda pair: pair[0].score + pair[1].score)
    return first_distinct((_concatenate(head, separators[half], tail) for head, tail in pairs), n)


def _concatenate(head: Translation, separator: str | None, tail: Translation) -> Translation:
    if separator is None:
        separator = "" if head.text.endswith(UNSPACED_ENDS) else " "
    return Translation(head.text + separator + tail.text, head.log_prob + tail.log_prob, head.score + tail.score)
