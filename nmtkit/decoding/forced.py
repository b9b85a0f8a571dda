"""Forced decoding: the probabilities that a model gives to given translations."""

from typing import NamedTuple

import numpy as np

from nmtkit.decoding.log_probs import Floats, Indices
from nmtkit.decoding.predictor import LiveMemory, Predictor, SourceBatch, shift_right
from nmtkit.text.vocabulary import PAD


class ForcedOutput(NamedTuple):
    log_probs: Floats  # [N, T]. It is zero on padding.
    attention: Floats | None  # [N, T, S]


def forced_decode(
    model: Predictor,
    source: SourceBatch,
    target: Indices,
    sentence_index: Indices,
    with_attention: bool = False,
) -> ForcedOutput:
    """Score each token of `target` [N, T]. Row n translates source `sentence_index[n]`, and that index is sorted.

    The hypotheses of an n-best list differ in a few words. Sorted, they form a prefix tree, whose every node is
    computed once: a row reuses the row above for as long as the two begin alike.
    """
    previous = shift_right(target)
    same_sentence = sentence_index[1:] == sentence_index[:-1]
    same_token = (previous[1:] == previous[:-1]) & same_sentence[:, None]
    real = target != PAD
    new_node = real.copy()  # [N, T]
    new_node[1:] &= ~np.logical_and.accumulate(same_token, axis=1)

    memory, state = model.encode(source)
    live = LiveMemory(memory, len(source.mask))
    nodes = sentence_index  # [N]. Each entry is the row's place in `state`.
    log_probs = np.zeros(target.shape)
    weights = []
    for position in range(target.shape[1]):
        (rows,) = new_node[:, position].nonzero()
        memory, grid = live.for_hypotheses(sentence_index[rows])
        scores, state, attention = model.decode_step(previous[rows, position], memory, state, nodes[rows], grid)
        nodes = new_node[:, position].cumsum() - 1
        log_probs[:, position] = scores.get(nodes, target[:, position])
        if with_attention and attention is not None:
            weights.append(attention[nodes])
    return ForcedOutput(np.where(real, log_probs, 0), np.stack(weights, axis=1) if weights else None)
