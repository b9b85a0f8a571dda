"""Each sentence's best continuations. A plain `topk` over all of them can cost more than the output layer."""

import torch
from torch import Tensor
from torch.nn import functional

BLOCK = 32


def best_continuations(log_probs: Tensor, totals: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The best (total, row of the parent, token), each [B, at most `count`], best first.

    `totals` [B, K] is minus infinity where a beam has a gap, and `log_probs` [N, V] has a row for each of the rest.
    The vocabulary is cut into blocks: the k best tokens lie in the k blocks with the greatest maxima.
    """
    rows = (totals > -torch.inf).flatten().cumsum(0).view_as(totals).sub_(1).clamp_(min=0)  # [B, K]
    blocks = functional.pad(log_probs, (0, -log_probs.size(1) % BLOCK), value=-torch.inf).unflatten(1, (-1, BLOCK))
    per_row = blocks.size(1)

    maxima = (functional.embedding(rows, blocks.amax(dim=2)) + totals[..., None]).flatten(1)  # [B, K * blocks]
    chosen = maxima.topk(min(count, maxima.size(1)), sorted=False).indices  # [B, C]
    slots, numbers = chosen // per_row, chosen % per_row
    parents = rows.gather(1, slots)

    candidates = functional.embedding(parents * per_row + numbers, blocks.flatten(0, 1))  # [B, C, BLOCK]
    candidates = candidates.add_(totals.gather(1, slots)[..., None]).flatten(1)
    best, places = candidates.topk(min(count, candidates.size(1)))
    within = places // BLOCK
    return best, parents.gather(1, within), numbers.gather(1, within) * BLOCK + places % BLOCK
