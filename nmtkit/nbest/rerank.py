"""Ranking each sentence's hypotheses."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from nmtkit.errors import NmtkitError
from nmtkit.formats.lines import TextFile
from nmtkit.formats.records import peek
from nmtkit.nbest.bleu import ORDER, BleuCounts, bleu
from nmtkit.nbest.checks import checked_groups
from nmtkit.nbest.format import NEURAL, NEURAL_PREFIX, SEARCH_FEATURE, UNLABELLED, Row
from nmtkit.nbest.references import References
from nmtkit.nbest.weights import Weights

log = logging.getLogger(__name__)

SAMPLE_SENTENCES = 50

# In our lists and Marian's, these hold a whole sentence's log-probability.
_DECODERS_OWN = re.compile(rf"{SEARCH_FEATURE}|F\d+")


SMOOTHING = 0.01  # With it, a tiny corpus with no matching 4-gram still has a best choice.


class Ranked(NamedTuple):
    key: tuple[bool, float]  # It says whether the row may win, and gives its score.
    row: Row


def even_average(row: Row, per_word: bool) -> float:
    """Average as in Sutskever et al. 2014, section 3.2. The neural scores get the total's length normalisation."""
    neural = row.neural_scores
    own = [sum(values) for name, values in row.features.items() if _DECODERS_OWN.fullmatch(name)]
    if own and len(own) + len(neural) == len(row.features) and row.total < 0 > sum(own):
        scale = min(1.0, row.total / fmean(own))
    else:
        scale = 1 / _length(row) if per_word else 1.0
    return (row.total + scale * sum(neural)) / (1 + len(neural))


def _is_per_word(rows: Sequence[Row]) -> bool:
    """Whether the totals are so much smaller than the neural scores that they must be divided by the length.

    Nematus does that or not, and writes no feature that would tell. Marian's word penalty hides its divisor.
    """
    names = (name for row in rows for name in row.features if not NEURAL.fullmatch(name))
    if not all(
        _DECODERS_OWN.fullmatch(name) or (name == UNLABELLED and rows[0].written_total is None) for name in names
    ):
        return False
    smaller = sum(abs(row.total) * _length(row) ** 0.5 < -fmean(row.neural_scores or [0]) for row in rows)
    return 2 * smaller > len(rows)


def _length(row: Row) -> int:
    return len(row.tokens.split()) + 1


def best_hypotheses(nbest: TextFile, weights: Weights | None, checks: bool = True) -> list[str]:
    best: dict[int, tuple[tuple[bool, float], str]] = {}
    for (key, row), *_ in _ranked(nbest, weights, checks):
        if row.sentence not in best or key > best[row.sentence][0]:
            best[row.sentence] = key, row.hypothesis
    return line_for_each_id({sentence: text for sentence, (_, text) in best.items()}, nbest)


def sorted_lists(nbest: TextFile, weights: Weights | None) -> Iterator[list[str]]:
    """Give each sentence's rows, best first, with their new totals."""
    done = set()
    for ranked in _ranked(nbest, weights, checks=False):
        first = min(row for _, row in ranked)
        if first.sentence in done:
            raise NmtkitError(
                f"{nbest}, line {first.line}: id {first.sentence} comes again after other ids. "
                "Give shards one by one, or bring the rows of one sentence together with `sort -s -n`."
            )
        done.add(first.sentence)
        yield [row.with_total(score) for (_, score), row in ranked]


def line_for_each_id(texts: Mapping[int, str], nbest: TextFile) -> list[str]:
    """Give a line for each id up to the last. It is blank where the list skips one."""
    sentences = max(texts) + 1
    if skipped := sentences - len(texts):
        log.warning(f"Warning: {nbest} has no row for {skipped} of its {sentences} ids; they get blank lines.")
    return [texts.get(sentence, "") for sentence in range(sentences)]


def _ranked(nbest: TextFile, weights: Weights | None, checks: bool) -> Iterator[list[Ranked]]:
    """Give each run of rows with one id, best first. Of equal rows, the earlier comes first."""
    features: set[str] = set()
    sample, groups = peek(checked_groups(nbest, checks), SAMPLE_SENTENCES)
    per_word = not weights and _is_per_word([rows[0] for rows in sample])

    def key(row: Row) -> tuple[bool, float]:
        # A model that finds every row unlikely gives its best score to an empty one, which has the fewest tokens.
        return (True, weights.score(row, nbest)) if weights else (bool(row.tokens), even_average(row, per_word))

    for rows in groups:
        features.update(*(row.features for row in rows))
        yield sorted((Ranked(key(row), row) for row in rows), key=lambda each: each.key, reverse=True)
    if weights:
        weights.check_cover(features, nbest)
    elif not any(map(NEURAL.fullmatch, features)):
        log.warning(f"Warning: {nbest} has no feature {NEURAL_PREFIX}0, so its totals alone rank it (see `rescore`).")
    elif not rows[0].total and rows[0].written_total is None:
        log.warning(f"Warning: {nbest} has no totals, so its neural features alone rank it (see `tune`).")


def oracle_hypotheses(nbest: TextFile, references: References) -> list[str]:
    """Each sentence in turn takes the row that helps the corpus most, until none changes.

    A sentence's own BLEU would be a poor guide: it is often zero, and smoothing it favours empty hypotheses.
    """
    texts: dict[int, list[str]] = defaultdict(list)
    counts: dict[int, BleuCounts] = {}
    for rows, hypotheses, found in references.counted(nbest):
        sentence = rows[0].sentence
        kept = _undominated(found)
        texts[sentence] += [hypotheses[row] for row in kept]
        counts[sentence] = np.concatenate([counts.get(sentence, found[:0]), found[kept]])
    choices = {sentence: int(rows[:, :ORDER].sum(axis=1).argmax()) for sentence, rows in counts.items()}
    corpus = references.of_blanks(set(counts)) + sum(counts[sentence][row] for sentence, row in choices.items())
    changed = True
    while changed:
        changed = False
        for sentence, each in counts.items():
            with_each = corpus - each[choices[sentence]] + each
            scores = bleu(with_each, SMOOTHING)
            if scores.max() > scores[choices[sentence]]:
                choices[sentence] = int(scores.argmax())
                changed = True
                corpus = with_each[choices[sentence]]
    return line_for_each_id({sentence: texts[sentence][row] for sentence, row in choices.items()}, nbest)


def _undominated(counts: BleuCounts) -> list[int]:
    """Give the rows that no other of the same length beats on every order. Only these need be held."""
    distinct, rows = np.unique(counts, axis=0, return_index=True)
    matches = distinct[:, :ORDER]
    lengths = distinct[:, ORDER]
    at_least = (lengths[:, None] == lengths) & (matches[:, None] <= matches).all(axis=2)
    return sorted(rows[at_least.sum(axis=1) == 1].tolist())
