"""Tuning, with an estimate of what it is worth on sentences that it has not seen."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nmtkit.nbest.bleu import bleu
from nmtkit.nbest.feature_table import Candidates, FeatureTable, Vector, chosen_counts
from nmtkit.nbest.format import Features
from nmtkit.nbest.mert import mert
from nmtkit.nbest.mira import mira
from nmtkit.nbest.weights import TOTAL

log = logging.getLogger(__name__)

METHODS = {"mira": mira, "mert": mert}


@dataclass(frozen=True)
class TuningResult:
    weights: Features
    sentences: int
    before: float  # This and the next two are BLEU scores.
    after: float
    cross_validated: float | None


def tune_weights(table: FeatureTable, method: str, folds: int, seed: int) -> TuningResult:
    baseline = table.only(TOTAL)

    def fit(sentences: Sequence[Candidates]) -> Vector:
        found = METHODS[method](sentences, baseline, np.random.default_rng(seed))
        return max(found, baseline, key=lambda weights: float(bleu(chosen_counts(sentences, weights))))

    def bleu_of(*parts: tuple[Sequence[Candidates], Vector]) -> float:
        return float(bleu(table.skipped + sum(chosen_counts(*part) for part in parts)))

    # Folds are contiguous, since neighbouring sentences share a topic and new text will not.
    everything = table.sentences
    folds = min(folds, len(table.sentences))
    cuts = [(len(everything) * fold // folds, len(everything) * (fold + 1) // folds) for fold in range(folds)]
    held_out = [(everything[a:b], fit(everything[:a] + everything[b:])) for a, b in cuts] if folds > 1 else []
    before = bleu_of((everything, baseline))
    cross_validated = bleu_of(*held_out) if held_out else None
    harmful = cross_validated is not None and cross_validated < before
    if harmful:
        log.warning(
            "Warning: tuned weights do worse on unseen sentences than the list's own totals, which are therefore kept. "
            "Tune on more sentences, or add --folds 0 to get the tuned weights."
        )
    weights = baseline if harmful else fit(everything)
    return TuningResult(table.named(weights), len(everything), before, bleu_of((everything, weights)), cross_validated)
