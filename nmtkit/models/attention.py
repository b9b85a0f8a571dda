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

    def forward(self, states: Tensor, memory: AttentionMemory) -> Tensor:
        """A context [N, T, D] for each of the decoder's `states` [N, T, D]."""
        # A sentence's hypotheses are only more queries of the same memory: Q = T * N / B.
        queries = self._by_head(self.query(states).view(len(memory.keys), -1, states.size(2)))  # [B, H, Q, D/H]
        scores = queries @ memory.keys.mT * queries.size(3) ** -0.5 + memory.bias  # [B, H, Q, S]
        context = scores.softmax(dim=3) @ memory.values  # [B, H, Q, D/H]
        return self.output(context.transpose(1, 2).reshape(states.shape))

    def _by_head(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(2, (self.heads, -1)).transpose(1, 2).contiguous()
