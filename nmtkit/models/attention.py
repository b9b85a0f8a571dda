"""Attention: for each query, an average of the source's values, weighted by how well their keys match it."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from nmtkit.config.settings import ModelConfig
from nmtkit.decoding.predictor import Grid
from nmtkit.models.encoders import EncoderOutput
from nmtkit.models.kernels import attend_by_sentence, random_weights


class AttentionMemory(NamedTuple):
    keys: Tensor  # [B, H, S, D/H]
    values: Tensor  # [B, H, S, D/H]
    mask: Tensor  # [B, 1, 1, S]. It is added to the energies, and is minus infinity on padding.


class Attention(nn.Module):
    """Luong et al. 2015, section 3.1, "dot". A subclass replaces `match`, or any of the four projections."""

    heads = 1

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.query: nn.Module = nn.Identity()
        self.key: nn.Module = nn.Identity()
        self.value: nn.Module = nn.Identity()
        self.output: nn.Module = nn.Identity()

    def match(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Give the energies [B, H, Q, S] of `queries` [B, H, Q, D/H] and `keys` [B, H, S, D/H]."""
        return queries @ keys.mT

    def project_memory(self, source: EncoderOutput) -> AttentionMemory:
        """Project the keys and values. They depend on the source alone, so this runs once for each sentence."""
        mask = torch.where(source.mask, 0, -torch.inf).to(source.states.dtype)[:, None, None]
        keys = self._split_heads(self.key(source.states))
        values = self._split_heads(self.value(source.values))
        return AttentionMemory(keys, values, mask)

    def attend(self, queries: Tensor, memory: AttentionMemory) -> tuple[Tensor, Tensor]:
        """Bahdanau et al. 2015, equations 5 and 6. From `queries` [B, Q, D], give [B, Q, D] and weights [B, Q, S]."""
        energies = self.match(self._split_heads(queries), memory.keys)
        weights = (energies + memory.mask).softmax(dim=3)
        contexts = weights @ memory.values
        return contexts.transpose(1, 2).flatten(2), weights.detach().mean(dim=1)

    def forward(self, states: Tensor, memory: AttentionMemory, grid: Grid | None) -> tuple[Tensor, Tensor]:
        """For the decoder's `states` [N, T, D], give the contexts [N, T, D] and the heads' mean weights [N, T, S].

        Without a `grid`, row n belongs to sentence n.
        """
        queries = self.query(states)
        if grid is None:
            contexts, weights = self.attend(queries, memory)
        else:
            attend = partial(self.attend, memory=memory)
            contexts, weights = attend_by_sentence(attend, queries, grid)
        return self.output(contexts), weights

    def _split_heads(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(2, (self.heads, -1)).transpose(1, 2).contiguous()


class GeneralAttention(Attention):
    """Luong et al. 2015, section 3.1, "general": query · W state."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.key = nn.Linear(config.width, config.width, bias=False)


class AdditiveAttention(Attention):
    """Bahdanau et al. 2015, appendix A.1.2: v · tanh(W query + U state)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.query = nn.Linear(config.width, config.width, bias=False)
        self.key = nn.Linear(config.width, config.width)
        self.vector = nn.Parameter(random_weights(1 / config.width, config.width))

    def match(self, queries: Tensor, keys: Tensor) -> Tensor:
        return torch.tanh(queries[:, :, :, None] + keys[:, :, None]) @ self.vector


class MultiHeadAttention(Attention):
    """Vaswani et al. 2017, section 3.2: several scaled dot products, each in a subspace of its own."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.heads = config.heads
        self.query = nn.Linear(config.width, config.width, bias=False)
        self.key = nn.Linear(config.width, config.width, bias=False)
        self.value = nn.Linear(config.width, config.width, bias=False)
        self.output = nn.Linear(config.width, config.width, bias=False)
        nn.init.zeros_(self.output.weight)  # Untrained attention would add only noise.

    def match(self, queries: Tensor, keys: Tensor) -> Tensor:
        return queries @ keys.mT * queries.size(3) ** -0.5


ATTENTIONS: dict[str, type[Attention]] = {
    "dot": Attention,
    "general": GeneralAttention,
    "additive": AdditiveAttention,
    "multihead": MultiHeadAttention,
}
