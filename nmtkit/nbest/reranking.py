"""Ranking each sentence's hypotheses."""

import logging
import re
from collections.abc import Iterator, Mapping

from nmtkit.errors import NmtkitError
from nmtkit.files import TextFile
from nmtkit.nbest.rows import NEURAL_PREFIX, Row, read_groups
from nmtkit.nbest.weights import Weights

log = logging.getLogger(__name__)

_NEURAL = re.compile(rf"{NEURAL_PREFIX}\d*")


def even_average(row: Row) -> float:
    """Sutskever et al. 2014, section 3.2."""
    neural = [sum(values) for name, values in row.features.items() if _NEURAL.fullmatch(name)]
    return (row.total + sum(neural)) / (1 + len(neural))


def best_hypotheses(nbest: TextFile, weights: Weights | None) -> list[str]:
    best: dict[int, tuple[float, str]] = {}
    for (score, row), *_ in _ranked(nbest, weights):
        if row.sentence not in best or score > best[row.sentence][0]:
            best[row.sentence] = score, row.hypothesis
    return line_for_each_id({sentence: text for sentence, (_, text) in best.items()}, nbest)


def sorted_lists(nbest: TextFile, weights: Weights | None) -> Iterator[list[str]]:
    """Each sentence's rows, best first, with their new totals."""
    done = set()
    for ranked in _ranked(nbest, weights):
        first = min(row for _, row in ranked)
        if first.sentence in done:
            raise NmtkitError(
                f"{nbest}, line {first.line}: id {first.sentence} comes again after other ids. "
                "Bring each sentence's rows together with `sort -s -n`."
            )
        done.add(first.sentence)
        yield [row.with_total(score) for score, row in ranked]


def line_for_each_id(texts: Mapping[int, str], nbest: TextFile) -> list[str]:
    """Up to the last id, and blank where the list skips one."""
    sentences = max(texts) + 1
    if skipped := sentences - len(texts):
        log.warning(f"Warning: {nbest} has no row for {skipped} of its {sentences} ids; they get blank lines.")
    return [texts.get(sentence, "") for sentence in range(sentences)]


def _ranked(nbest: TextFile, weights: Weights | None) -> Iterator[list[tuple[float, Row]]]:
    """Each run of rows with one id, best first. Of equal rows, the earlier comes first."""
    features: set[str] = set()
    for rows in read_groups(nbest):
        features.update(*(row.features for row in rows))
        scored = [(weights.score(row, nbest) if weights else even_average(row), row) for row in rows]
        yield sorted(scored, key=lambda pair: -pair[0])
    if weights:
        weights.check_cover(features, nbest)
    elif not any(map(_NEURAL.fullmatch, features)):
        log.warning(f"Warning: {nbest} has no feature {NEURAL_PREFIX}0, so its totals alone rank it (see `rescore`).")
    elif not rows[0].total and rows[0].written_total is None:
        log.warning(f"Warning: {nbest} has no totals, so its neural features alone rank it (see `tune`).")
