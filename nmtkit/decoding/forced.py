"""The probability that a model gives to translations that it is shown."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from nmtkit.decoding.predictor import Predictor, previous_tokens, select_rows
from nmtkit.text.vocabulary import PAD


@torch.inference_mode()
def forced_scores(model: Predictor, source: Tensor, target: Tensor, owners: Tensor) -> Tensor:
    """[N] log-probabilities of `target` [N, T]. Row n translates row `owners[n]` of `source` [B, S]; owners never fall.

    The hypotheses of a list differ in a few words. So a row leaves the work to the row above for as long as it
    begins in the same way: sorted, they form a tree of prefixes, whose every node is computed once.
    """
    given = previous_tokens(target)
    as_above = (given[1:] == given[:-1]) & (owners[1:] == owners[:-1])[:, None]
    as_above = functional.pad(as_above.cumprod(dim=1), (0, 0, 1, 0)).bool()  # [N, T]: all the way to here
    real = target != PAD
    leads = real & ~as_above

    memory, state = model.start(source)
    nodes = owners  # [N]: each row's place in `state`
    totals = torch.zeros(len(target), dtype=torch.float64, device=target.device)
    for position in range(target.size(1)):
        leaders = leads[:, position].nonzero()[:, 0]
        state = select_rows(state, nodes[leaders])
        log_probs, state, _ = model.advance(given[leaders, position, None], memory, state, owners[leaders])
        nodes = leads[:, position].cumsum(dim=0) - 1
        totals += log_probs[nodes, 0, target[:, position]].where(real[:, position], 0)
    return totals


class Reading(NamedTuple):
    log_probs: Tensor  # [B, T]
    attention: Tensor | None  # [B, T, S]


@torch.inference_mode()
def read_along(model: Predictor, source: Tensor, target: Tensor) -> Reading:
    """For `source` [B, S] and `target` [B, T]. It goes by steps, so that no [B, T, V] is ever held."""
    memory, state = model.start(source)
    log_probs, weights = [], []
    for given, wanted in zip(previous_tokens(target).split(1, dim=1), target.split(1, dim=1), strict=True):
        scores, state, attention = model.advance(given, memory, state)
        log_probs.append(scores[:, 0].gather(1, wanted))
        weights += [] if attention is None else [attention.float()]
    return Reading(torch.cat(log_probs, dim=1).cpu(), torch.cat(weights, dim=1).cpu() if weights else None)
