"""Attention: for each query, an average of the source's values, weighted by how well their keys match it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nmtkit.config.settings import ModelConfig
from nmtkit.models.encoders import Encoded
from nmtkit.models.linear import Linear, random_weights


class AttentionMemory(NamedTuple):
    keys: Tensor  # [B, H, S, D/H]
    values: Tensor  # [B, H, S, D/H]
    bias: Tensor  # [B, 1, 1, S], minus infinity on padding


class Attention(nn.Module):
    """Luong et al. 2015's dot product. A subclass replaces `match`, or any of the four maps."""

    heads = 1

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.query: nn.Module = nn.Identity()
        self.key: nn.Module = nn.Identity()
        self.value: nn.Module = nn.Identity()
        self.output: nn.Module = nn.Identity()

    def match(self, queries: Tensor, keys: Tensor) -> Tensor:
        """[B, H, Q, S] from `queries` [B, H, Q, D/H] and `keys` [B, H, S, D/H]."""
        return queries @ keys.mT

    def remember(self, source: Encoded) -> AttentionMemory:
        """The part that depends on the source alone, computed once for each sentence."""
        bias = torch.where(source.mask, 0, -torch.inf).to(source.states.dtype)[:, None, None]
        return AttentionMemory(self._by_head(self.key(source.states)), self._by_head(self.value(source.values)), bias)

    def forward(self, states: Tensor, memory: AttentionMemory, owners: Tensor | None) -> tuple[Tensor, Tensor]:
        """For the decoder's `states` [N, T, D], the contexts [N, T, D] and the heads' mean weights [N, T, S]."""
        queries = self.query(states)
        if owners is None:
            contexts, weights = self._attend(queries, memory)
            return self.output(contexts), weights
        # A sentence's hypotheses are only more queries of the same memory. Each gets a slot in a grid [B, K].
        ranks = torch.arange(len(owners), device=owners.device) - torch.searchsorted(owners, owners)
        sentences, most = len(memory.keys), int(ranks.max()) + 1
        slots = owners * most + ranks
        grid = queries.new_zeros(sentences * most, *queries.shape[1:]).index_put_((slots,), queries)
        found = self._attend(grid.view(sentences, -1, grid.size(2)), memory)
        contexts, weights = (each.reshape(*grid.shape[:2], -1).index_select(0, slots) for each in found)
        return self.output(contexts), weights

    def _attend(self, queries: Tensor, memory: AttentionMemory) -> tuple[Tensor, Tensor]:
        """[B, Q, D] and [B, Q, S] from `queries` [B, Q, D]."""
        weights = (self.match(self._by_head(queries), memory.keys) + memory.bias).softmax(dim=3)
        return (weights @ memory.values).transpose(1, 2).flatten(2), weights.detach().mean(dim=1)

    def _by_head(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(2, (self.heads, -1)).transpose(1, 2).contiguous()


class GeneralAttention(Attention):
    """Luong et al. 2015: query · W state."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.key = Linear(config.width, config.width, bias=False)


class AdditiveAttention(Attention):
    """Bahdanau et al. 2015: v · tanh(W query + U state)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.query, self.key = Linear(config.width, config.width, bias=False), Linear(config.width, config.width)
        self.vector = nn.Parameter(random_weights(1 / config.width, config.width))

    def match(self, queries: Tensor, keys: Tensor) -> Tensor:
        # tanh(x) = 2 sigmoid(2x) - 1, whose constant the softmax ignores. The sigmoid is several times faster.
        return (2 * queries[:, :, :, None]).add(keys[:, :, None], alpha=2).sigmoid_() @ (2 * self.vector)


class MultiHeadAttention(Attention):
    """Vaswani et al. 2017: several scaled dot products, each in a subspace of its own."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.heads = config.heads
        self.query, self.key, self.value, output = (Linear(config.width, config.width, bias=False) for _ in range(4))
        nn.init.zeros_(output.weight)  # untrained attention would add only noise
        self.output = output

    def match(self, queries: Tensor, keys: Tensor) -> Tensor:
        return queries @ keys.mT * queries.size(3) ** -0.5


ATTENTIONS: dict[str, type[Attention]] = {
    "dot": Attention,
    "general": GeneralAttention,
    "additive": AdditiveAttention,
    "multihead": MultiHeadAttention,
}
