"""Giving a model's score to each row of a list, or each pair of lines, a block at a time."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice
from typing import TypeVar

from nmtkit.errors import NmtkitError
from nmtkit.files import TextFile, aligned_lines
from nmtkit.nbest.rows import NEURAL_PREFIX, format_score, read_rows

log = logging.getLogger(__name__)

BLOCK_ROWS = 20_000

Scorer = Callable[[Sequence[str], Sequence[str]], list[float]]
Item = TypeVar("Item")


def rescore_list(
    nbest: TextFile, source: TextFile, score: Scorer, name: str | None, raw_model: bool
) -> Iterator[list[str]]:
    """Every row, in order, with one more feature. With no `name`, it takes the first of NMT0, NMT1... that is free."""
    sentences = [line for (line,) in aligned_lines(source)]
    covered = 0
    for rows in _blocks(read_rows(nbest)):
        if raw_model and not covered and sum(row.hypothesis.endswith(" .") for row in rows) > len(rows) / 2:
            log.warning(
                f"Warning: {nbest} looks tokenised, but the model knows raw text, so its scores will be too low. "
                "Train it on the SMT system's own text, with `preprocess --tokenized`."
            )
        labels = (f"{NEURAL_PREFIX}{number}" for number in count())
        name = name or next(label for label in labels if label not in rows[0].features)
        for row in rows:
            if row.sentence >= len(sentences):
                raise NmtkitError(
                    f"{nbest}, line {row.line}: id {row.sentence} is past the end of {source}, which has "
                    f"{len(sentences)} lines (ids start at 0). Give the source that the list was made from."
                )
            if name in row.features:
                raise NmtkitError(f"{nbest}, line {row.line}: it has a feature {name} already. Choose another --name.")
            covered = max(covered, row.sentence + 1)
        scores = score([sentences[row.sentence] for row in rows], [row.hypothesis for row in rows])
        yield [row.with_feature(name, value) for row, value in zip(rows, scores, strict=True)]
    if covered < len(sentences):
        log.warning(
            f"Warning: {nbest} ends after {covered} of the {len(sentences)} lines of {source}. Is it the right one?"
        )


def score_pairs(source: TextFile, target: TextFile, score: Scorer) -> Iterator[list[str]]:
    for pairs in _blocks(aligned_lines(source, target)):
        yield [format_score(value) for value in score(*zip(*pairs, strict=True))]


def _blocks(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while block := list(islice(remaining, BLOCK_ROWS)):
        yield block
