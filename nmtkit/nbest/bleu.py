"""BLEU's counts for every hypothesis of a list at once. A corpus' BLEU follows from the sum of its sentences' counts.

A row of counts is: matching 1- to 4-grams, all 1- to 4-grams, and the length of the closest reference.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, repeat

import numpy as np
from numpy.typing import NDArray

ORDER = 4
WIDTH = 2 * ORDER + 1

BleuCounts = NDArray[np.float64]


def bleu(counts: BleuCounts, smoothing: float = 0) -> NDArray[np.float64]:
    """Give BLEU from 0 to 100 for each row of `counts` [..., WIDTH].

    With no smoothing, it is that of multi-bleu.perl.
    """
    matches = counts[..., :ORDER]
    grams = counts[..., ORDER:-1]
    reference_length = counts[..., -1]
    precision = ((matches + smoothing) / np.maximum(grams + smoothing, 1e-9)).prod(axis=-1) ** (1 / ORDER)
    return 100 * precision * np.exp(np.minimum(0, 1 - reference_length / np.maximum(grams[..., 0], 1e-9)))


def bleu_counts(hypotheses: Sequence[Sequence[str]], references: Sequence[Sequence[str]]) -> BleuCounts:
    """Give [hypotheses, WIDTH] from the tokens of one sentence's hypotheses and references."""
    lengths = np.array([len(hypothesis) for hypothesis in hypotheses])
    counts = np.zeros((len(hypotheses), WIDTH))
    counts[:, ORDER:-1] = np.maximum(0, lengths[:, None] - np.arange(ORDER))
    choices = np.sort([len(reference) for reference in references])  # The shorter wins a tie.
    counts[:, -1] = choices[np.abs(lengths[:, None] - choices).argmin(axis=1)]

    # Words and n-grams are numbered from 1, with 0 for any that the references lack, and for a hypothesis' end.
    numbers = {word: number for number, word in enumerate(dict.fromkeys(chain(*references)), 1)}
    ended = chain.from_iterable((*hypothesis, "") for hypothesis in hypotheses)
    words = np.fromiter(chain(map(numbers.get, ended, repeat(0)), [0] * ORDER), np.int64)
    hypothesis_index = np.repeat(np.arange(len(hypotheses)), lengths + 1)
    starts: NDArray[np.int64] = np.arange(len(hypothesis_index))  # The matches so far start at these positions.
    grams = np.zeros_like(starts)
    known: dict[tuple[str, ...], int] = {(): 0}
    for order in range(ORDER):
        allowed: Counter[tuple[str, ...]] = Counter()
        for reference in references:
            allowed |= Counter(zip(*(reference[shift:] for shift in range(order + 1)), strict=False))
        following = np.zeros((len(known) + 1, len(numbers) + 1), np.int64)  # An n-gram and a word give the next.
        for number, gram in enumerate(allowed, 1):
            following[known[gram[:-1]], numbers[gram[-1]]] = number
        known = {gram: number for number, gram in enumerate(allowed, 1)}
        grams = following[grams, words[starts + order]]
        starts = starts[grams > 0]
        grams = grams[grams > 0]
        found = np.bincount(hypothesis_index[starts] * len(known) + grams - 1, minlength=len(hypotheses) * len(known))
        counts[:, order] = np.minimum(found.reshape(len(hypotheses), -1), list(allowed.values())).sum(axis=1)
    return counts
