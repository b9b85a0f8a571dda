"""Forced decoding: the probabilities that a model gives to given translations."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from nmtkit.decoding.predictor import Predictor, SourceBatch, select_rows, shift_right
from nmtkit.text.vocabulary import PAD


class ForcedOutput(NamedTuple):
    log_probs: Tensor  # [B, T]
    attention: Tensor | None  # [B, T, S]


@torch.inference_mode()
def forced_decode(model: Predictor, source: SourceBatch, target: Tensor) -> ForcedOutput:
    """Score each token of `target` [B, T]. It goes step by step, so that no [B, T, V] tensor is ever held."""
    memory, state = model.encode(source)
    log_probs = []
    weights = []
    for previous, token in zip(shift_right(target).split(1, dim=1), target.split(1, dim=1), strict=True):
        scores, state, attention = model.decode_step(previous, memory, state)
        log_probs.append(scores[:, 0].gather(1, token))
        if attention is not None:
            weights.append(attention.float())
    return ForcedOutput(torch.cat(log_probs, dim=1).cpu(), torch.cat(weights, dim=1).cpu() if weights else None)


@torch.inference_mode()
def forced_scores(model: Predictor, source: SourceBatch, target: Tensor, sentence_index: Tensor) -> Tensor:
    """Give the log-probability [N] of each row of `target` [N, T], which translates source `sentence_index[n]`.

    The hypotheses of an n-best list differ in a few words. Sorted, they form a prefix tree, whose every node is
    computed once: a row reuses the row above for as long as the two begin alike.
    """
    previous = shift_right(target)
    same_sentence = sentence_index[1:] == sentence_index[:-1]
    same_token = (previous[1:] == previous[:-1]) & same_sentence[:, None]
    same_prefix = functional.pad(same_token.cumprod(dim=1), (0, 0, 1, 0)).bool()  # [N, T]
    real = target != PAD
    new_node = real & ~same_prefix

    memory, state = model.encode(source)
    nodes = sentence_index  # [N]. Each entry is the row's place in `state`.
    cumulative = torch.zeros(len(target), dtype=torch.float64, device=target.device)
    for position in range(target.size(1)):
        rows = new_node[:, position].nonzero()[:, 0]
        state = select_rows(state, nodes[rows])
        log_probs, state, _ = model.decode_step(previous[rows, position, None], memory, state, sentence_index[rows])
        nodes = new_node[:, position].cumsum(dim=0) - 1
        cumulative += log_probs[nodes, 0, target[:, position]].where(real[:, position], 0)
    return cumulative
