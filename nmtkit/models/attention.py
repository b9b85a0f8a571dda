"""Multi-head scaled dot-product attention over the source."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nmtkit.models.encoders import Encoded


class AttentionMemory(NamedTuple):
    keys: Tensor  # [B, H, S, D/H]
    values: Tensor  # [B, H, S, D/H]
    bias: Tensor  # [B, 1, 1, S], minus infinity on padding


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width, bias=False) for _ in range(4))
        nn.init.zeros_(self.output.weight)  # untrained attention would add only noise

    def remember(self, source: Encoded) -> AttentionMemory:
        """The part that depends on the source alone, computed once for each sentence."""
        bias = torch.where(source.mask, 0, -torch.inf).to(source.states.dtype)[:, None, None]
        return AttentionMemory(self._by_head(self.key(source.states)), self._by_head(self.value(source.states)), bias)

    def forward(self, states: Tensor, memory: AttentionMemory, owners: Tensor | None) -> Tensor:
        """A context [N, T, D] for each of the decoder's `states` [N, T, D]."""
        queries = self.query(states)
        if owners is None:
            return self.output(self._attend(queries, memory))
        # A sentence's hypotheses are only more queries of the same memory. Each gets a slot in a grid [B, K].
        ranks = torch.arange(len(owners), device=owners.device) - torch.searchsorted(owners, owners)
        sentences, most = len(memory.keys), int(ranks.max()) + 1
        slots = owners * most + ranks
        grid = queries.new_zeros(sentences * most, *queries.shape[1:]).index_put_((slots,), queries)
        contexts = self._attend(grid.view(sentences, -1, grid.size(2)), memory)
        return self.output(contexts.reshape(grid.shape).index_select(0, slots))

    def _attend(self, queries: Tensor, memory: AttentionMemory) -> Tensor:
        """[B, Q, D] from `queries` [B, Q, D]."""
        queries = self._by_head(queries)  # [B, H, Q, D/H]
        scores = queries @ memory.keys.mT * queries.size(3) ** -0.5 + memory.bias  # [B, H, Q, S]
        return (scores.softmax(dim=3) @ memory.values).transpose(1, 2).flatten(2)

    def _by_head(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(2, (self.heads, -1)).transpose(1, 2).contiguous()
