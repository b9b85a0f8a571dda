"""Giving a model's score to each row of a list, or each pair of lines, a block at a time."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, count, islice, pairwise
from typing import Any, TypeVar

from nmtkit.errors import NmtkitError
from nmtkit.formats.arrays import ArrayFile, RowNumbers
from nmtkit.formats.lines import FilePath, TextFile, aligned_lines
from nmtkit.formats.markup import SOURCE
from nmtkit.formats.records import peek
from nmtkit.formats.segments import Segments
from nmtkit.nbest.checks import check_coverage, check_direction, check_id, check_source, checked_groups
from nmtkit.nbest.format import NEURAL_PREFIX, Row, format_score
from nmtkit.nbest.restyle import Restyler, knows_marks
from nmtkit.text.processor import LanguageProcessor, Task, TextProcessor
from nmtkit.text.style import Style

log = logging.getLogger(__name__)

BLOCK_ROWS = 10_000
ARRAY_ROWS = 500
CHECKED_ROWS = 30_000  # This many rows are read before any is scored.

Score = Callable[[Sequence[Any], Sequence[str]], list[float]]
Sources = Segments | RowNumbers
Item = TypeVar("Item")


class Rescorer:
    """It scores pairs after rewriting them in the model's style. Their own style is judged from the first block."""

    def __init__(
        self, score: Score, processor: TextProcessor, sources: Sources, *, swap: bool, as_is: bool, checks: bool
    ) -> None:
        if isinstance(sources, RowNumbers):
            if swap:
                raise NmtkitError("a model of arrays cannot score them given text. Leave out --swap.")
            score = partial(_score_rows, score, sources.arrays)
        self._score = score
        self._processor = processor
        self._swap = swap
        self._as_is = as_is
        self._restylers: list[Restyler] = []
        self.checks = checks
        self.translates = processor.settings.task == Task.TRANSLATE
        self._direction_unchecked = checks and self.translates
        self._keeps_marks = as_is or knows_marks(processor.source if swap else processor.target)

    def text_of(self, row: Row) -> str:
        return row.tokens if self._keeps_marks else row.hypothesis

    def __call__(self, sources: Sequence[str], hypotheses: Sequence[str]) -> list[float]:
        texts = {"source": sources, "hypotheses": hypotheses}
        names = list(texts)[:: -1 if self._swap else 1]  # The model reads the first, and scores the second.
        read, scored = (texts[name] for name in names)
        if not self._as_is:
            processor = self._processor
            self._restylers = self._restylers or [
                _restyler(names[0], read, processor.settings.source_style, processor.source),
                _restyler(names[1], scored, processor.settings.target_style, processor.target),
            ]
            read, scored = map(_restyled, self._restylers, (read, scored))
        if self._direction_unchecked:
            check_direction(read, self._processor, self._swap)
            self._direction_unchecked = False
        return self._score(read, scored)


def open_sources(path: FilePath, encoding: str, processor: TextProcessor) -> Sources:
    width = processor.settings.source_features
    return RowNumbers(ArrayFile(path, width)) if width else Segments(TextFile(path, encoding), SOURCE)


def _score_rows(score: Score, arrays: ArrayFile, rows: Sequence[str], hypotheses: Sequence[str]) -> list[float]:
    scores = []
    for start in range(0, len(rows), ARRAY_ROWS):
        some = rows[start : start + ARRAY_ROWS]
        frames = {row: arrays[int(row)] for row in set(some)}
        scores += score([frames[row] for row in some], hypotheses[start : start + ARRAY_ROWS])
    return scores


def rescore_list(nbest: TextFile, source: Sources, score: Rescorer, name: str | None) -> Iterator[list[str]]:
    """Give every row, in order, with one more feature.

    With no `name`, it takes the first of NMT0, NMT1... that is free.
    """
    sentences = [line for (line,) in aligned_lines(source)]
    covered = 0
    sample, listed = peek(chain.from_iterable(checked_groups(nbest, score.checks)), CHECKED_ROWS)
    for rows, following in pairwise(chain(_blocks(listed), [[]])):
        labels = (f"{NEURAL_PREFIX}{number}" for number in count())
        name = name or next(label for label in labels if label not in rows[0].features)
        for row in rows:
            check_id(row, nbest, source, len(sentences))
            if name in row.features:
                raise NmtkitError(f"{nbest}, line {row.line}: it has a feature {name} already. Choose another --name.")
        covered = max(covered, *(row.sentence + 1 for row in rows))
        if not following:
            check_coverage(covered, nbest, source, sentences)
        scores = score([sentences[row.sentence] for row in rows], list(map(score.text_of, rows)))
        if sample and score.checks and score.translates:
            check_source([row for row in sample if row.sentence < len(sentences)], nbest, source, sentences, score)
        sample = []
        yield [row.with_feature(name, value) for row, value in zip(rows, scores, strict=True)]


def rescore_pairs(source: Sources, target: Segments, score: Score) -> Iterator[list[str]]:
    for pairs in _blocks(aligned_lines(source, target)):
        yield [format_score(value) for value in score(*zip(*pairs, strict=True))]


def _restyler(name: str, lines: Sequence[str], wanted: Style, side: LanguageProcessor) -> Restyler:
    restyler = Restyler(lines, wanted, side)
    if restyler.steps:
        log.info(f"{name}: taken as {restyler.given}; {', '.join(restyler.steps)} for the model (see --as-is)")
    return restyler


def _restyled(restyler: Restyler, lines: Sequence[str]) -> list[str]:
    distinct = {line: restyler(line) for line in set(lines)}
    return [distinct[line] for line in lines]


def _blocks(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while block := list(islice(remaining, BLOCK_ROWS)):
        yield block
