"""Speed tricks and tensor plumbing. Nothing here changes what a network computes, so a reader may skip it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from nmtkit.decoding.predictor import Grid


class Dropout(nn.Module):
    """It does nothing until training gives it a rate and a generator, so a network needs no training mode."""

    rate = 0.0
    generator: torch.Generator | None = None

    def forward(self, values: Tensor) -> Tensor:
        if not self.rate:
            return values
        # Each 64-bit draw decides four values, which is several times faster than torch's own dropout on a CPU.
        draws = torch.empty(-(-values.numel() // 4), dtype=torch.int64, device=values.device)
        uniform = draws.random_(-(2**63), None, generator=self.generator).view(torch.int16)[: values.numel()]
        keep = (uniform >= int(self.rate * 2**16) - 2**15).view(values.shape)
        return values * keep.to(values.dtype).div_(1 - self.rate)


def random_weights(variance: float, *shape: int) -> Tensor:
    """Draw uniformly. On the meta device, where a network is built to be loaded, `randn` imports torch's compiler."""
    bound = (3 * variance) ** 0.5
    return torch.empty(shape).uniform_(-bound, bound)


def gather_positions(states: Tensor, positions: Tensor) -> Tensor:
    """Give [B, P, D]: from each sentence of `states` [B, S, D], its own `positions` [B, P]."""
    batch, length, width = states.shape
    rows = positions + length * torch.arange(batch, device=states.device)[:, None]
    return states.reshape(-1, width).index_select(0, rows.flatten()).view(batch, -1, width)


def last_real_state(states: Tensor, mask: Tensor) -> Tensor:
    """Give [B, D]: each sentence's state at its last token before the padding."""
    return gather_positions(states, mask.sum(1, keepdim=True) - 1)[:, 0]


def attend_by_sentence(
    attend: Callable[[Tensor], tuple[Tensor, Tensor]], queries: Tensor, grid: Grid
) -> tuple[Tensor, Tensor]:
    """Apply `attend`, which takes queries [B, Q, D], to the hypotheses' `queries` [N, T, D].

    A sentence's hypotheses are only more queries of the same memory, so the memory is never copied for them.
    """
    results = attend(queries[grid.rows].flatten(1, 2))
    contexts, weights = (each.reshape(-1, queries.size(1), each.size(2))[grid.cells] for each in results)
    return contexts, weights
