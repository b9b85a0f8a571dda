"""Minimum error rate training (Och 2003): along a line, BLEU is a step function whose every step can be found."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nmtkit.nbest.bleu import BleuCounts, bleu
from nmtkit.nbest.feature_table import Candidates, Vector

RESTARTS = 3
MAX_ROUNDS = 5
MAX_RESTART_ROWS = 100_000  # A larger list has a smoother BLEU, and gets no restarts.
MIN_GAIN = 0.02
PULL = 100  # Weights at right angles to the start must gain this many BLEU points, divided by the number of sentences.
DENSE_FRACTION = 0.1  # A feature is tuned only if it varies in this fraction of the sentences.
SMOOTHING = 0.01


def mert(sentences: Sequence[Candidates], start: Vector, random: np.random.Generator) -> Vector:
    """Search along each feature in turn, from the start and from random places near it."""
    search = LineSearch(sentences, start, PULL / len(sentences))
    varying = np.bincount(np.concatenate([sentence.columns for sentence in sentences]), minlength=len(start))
    dense = varying > DENSE_FRACTION * len(sentences)
    found = []
    for restart in range(1 + RESTARTS * (len(search.counts) <= MAX_RESTART_ROWS)):
        weights = start + (restart > 0) * dense * random.normal(0, 0.3, len(start))
        merit = -np.inf
        for _ in range(MAX_ROUNDS):
            before = merit
            for column in random.permutation(np.flatnonzero(dense)):
                merit, weights = search.best(weights, (np.arange(len(start)) == column).astype(np.float64))
            if not merit > before + MIN_GAIN:
                break
        found.append((merit, weights))
    return max(found, key=lambda pair: pair[0])[1]


class LineSearch:
    def __init__(self, sentences: Sequence[Candidates], centre: Vector, pull: float) -> None:
        """Weights are judged by BLEU - `pull` * (1 - the cosine of their angle to `centre`)."""
        self.sentences = sentences
        self.centre = centre / np.linalg.norm(centre)
        self.pull = pull
        self.counts = np.concatenate([sentence.counts for sentence in sentences])
        self.sentence_index = np.repeat(np.arange(len(sentences)), [len(sentence.counts) for sentence in sentences])

    def best(self, weights: Vector, direction: Vector) -> tuple[float, Vector]:
        """Give the best merit on the line `weights` + x * `direction`, and the weights there, of length 1."""
        places, counts = self.steps(weights, direction)
        squares = weights @ weights + places * (2 * weights @ direction + places * (direction @ direction))
        norms = np.sqrt(np.maximum(squares, 0))
        cosines = (weights @ self.centre + places * (direction @ self.centre)) / np.maximum(norms, 1e-9)
        merits = np.where(norms > 1e-6, bleu(counts, SMOOTHING) - self.pull * (1 - cosines), -np.inf)
        best = np.lexsort((np.abs(places), -merits))[0]
        return float(merits[best]), (weights + places[best] * direction) / norms[best]

    def steps(self, weights: Vector, direction: Vector) -> tuple[Vector, BleuCounts]:
        """Give an x within each step, and the corpus' counts there."""
        offsets, slopes = (np.concatenate([each.scores(w) for each in self.sentences]) for w in (weights, direction))
        rows, takeovers = _upper_envelopes(self.sentence_index, offsets, slopes)
        later = np.flatnonzero(takeovers > -np.inf)
        later = later[np.argsort(takeovers[later])]
        first = self.counts[rows[takeovers == -np.inf]].sum(axis=0, dtype=np.float64)
        counts = np.vstack([first, self.counts[rows[later]] - self.counts[rows[later - 1]]]).cumsum(axis=0)
        edges = np.concatenate([[-np.inf], takeovers[later], [np.inf]])
        lows = edges[:-1]
        highs = edges[1:]
        wide = highs - lows > 1e-5  # A narrower one would not survive rounding.
        lows = lows[wide]
        highs = highs[wide]
        margins = np.minimum(0.1, (highs - lows) / 2)
        return np.clip(0, lows + margins, highs - margins), counts[wide]


def _upper_envelopes(
    sentence_index: NDArray[np.intp], offsets: Vector, slopes: Vector
) -> tuple[NDArray[np.intp], Vector]:
    """Give the rows that are their sentence's best for some x, from left to right, and where each takes over."""
    rows = np.lexsort((-offsets, slopes, sentence_index))
    # Of parallel lines, only the best is kept.
    rows = rows[np.r_[True, (np.diff(slopes[rows]) != 0) | (np.diff(sentence_index[rows]) != 0)]]
    while True:
        neighbours = np.diff(sentence_index[rows]) == 0
        crossings = -np.diff(offsets[rows]) / np.where(neighbours, np.diff(slopes[rows]), 1)
        takeovers = np.r_[-np.inf, np.where(neighbours, crossings, -np.inf)]
        ever_best = takeovers < np.r_[np.where(neighbours, crossings, np.inf), np.inf]
        if ever_best.all():
            return rows, takeovers
        rows = rows[ever_best]
