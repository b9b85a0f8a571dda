"""What a model makes of each token of a translation that it is shown."""

from typing import NamedTuple

import torch
from torch import Tensor

from nmtkit.interface import Predictor, previous_tokens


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
