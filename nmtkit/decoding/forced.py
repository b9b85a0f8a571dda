"""The probability that a model gives to translations that it is shown."""

import torch
from torch import Tensor

from nmtkit.interface import Predictor, previous_tokens, select_rows
from nmtkit.text.vocabulary import PAD

TOKENS_AT_ONCE = 1024  # bounds the [N, T, V] scores, however long a line is


@torch.inference_mode()
def forced_scores(model: Predictor, source: Tensor, target: Tensor, owners: Tensor) -> Tensor:
    """[N] log-probabilities of `target` [N, T]. Row n translates row `owners[n]` of `source` [B, S]."""
    memory, state = (select_rows(part, owners) for part in model.start(source))
    span = max(1, TOKENS_AT_ONCE // len(target))
    totals = torch.zeros(len(target), dtype=torch.float64, device=target.device)
    for given, wanted in zip(previous_tokens(target).split(span, dim=1), target.split(span, dim=1), strict=True):
        log_probs, state = model.advance(given, memory, state)
        totals += log_probs.gather(2, wanted[..., None])[..., 0].masked_fill(wanted == PAD, 0).sum(dim=1)
    return totals
