"""Batch MIRA (Cherry and Foster 2012), drawn towards the weights that it starts from."""

import math
from collections.abc import Sequence

import numpy as np

from nmtkit.nbest.bleu import ORDER, bleu
from nmtkit.nbest.feature_table import Candidates, Vector

MAX_STEP = 0.03
UPDATES = 9000
MIN_PASSES = 3
MAX_PASSES = 60
PULL = 0.05  # In each pass, the weights go this fraction of the way back to the start.
SMOOTHING = 0.1


def mira(sentences: Sequence[Candidates], start: Vector, random: np.random.Generator) -> Vector:
    """Move from each sentence's fear (a high score and poor BLEU) to its hope (a high score and good BLEU)."""
    weights = start.copy()
    summed = np.zeros_like(start)
    # A row is judged by what it does to the BLEU of the corpus, as the weights translate it so far.
    choices = [sentence.counts[sentence.scores(start).argmax()] for sentence in sentences]
    corpus = np.array(choices, np.float64).sum(axis=0)
    passes = min(MAX_PASSES, max(MIN_PASSES, math.ceil(UPDATES / len(sentences))))
    for done in range(passes):
        for number in random.permutation(len(sentences)):
            columns, values, counts = sentence = sentences[number]
            scores = sentence.scores(weights)
            with_each = corpus - choices[number] + counts
            gains = bleu(with_each, SMOOTHING) * corpus[ORDER] / 100
            hope = (scores + gains).argmax()
            fear = (scores - gains).argmax()
            best = scores.argmax()
            corpus = with_each[best]
            choices[number] = counts[best]
            direction = values[hope] - values[fear]
            loss = gains[hope] - gains[fear] - (scores[hope] - scores[fear])
            if loss > 0 and direction.any():
                weights[columns] += min(MAX_STEP, loss / (direction @ direction)) * direction
            if 2 * done >= passes:  # The mean of the later weights is steadier than the last.
                summed += weights
        weights += PULL * (start - weights)
    return summed / np.linalg.norm(summed)
