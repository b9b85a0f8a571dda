"""Encoders. They run on padded batches, as packed sequences would leave the fused kernel."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nmtkit.config import ModelConfig
from nmtkit.models.dropout import dropout
from nmtkit.models.lstm import Lstm, LstmState


class Encoded(NamedTuple):
    states: Tensor  # [B, S, D]
    mask: Tensor  # [B, S], true for real tokens
    summary: list[LstmState]  # the whole sentence, from each layer


class ForwardEncoder(nn.Module):
    """A stack of one-way LSTMs, as in Sutskever et al. 2014."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.width
        self.layers = nn.ModuleList(Lstm(width + 1, width, bias=False) for _ in range(config.encoder_layers))

    def forward(self, embedded: Tensor, mask: Tensor) -> Encoded:
        # The kernel gives only the state after its last step, so the padding must come first and change nothing.
        # For that, the bias is the weight of an extra input: 1 on a token, 0 on padding. Zeros in leave zeros.
        positions = torch.arange(mask.size(1), device=mask.device)
        padding_first = (positions + mask.sum(1, keepdim=True)) % mask.size(1)
        states = _reorder(embedded * mask[..., None], padding_first)
        mask = mask.gather(1, padding_first)
        summary = []
        for lstm in self.layers:
            states, last = lstm(torch.cat([dropout(states), mask[..., None].to(states.dtype)], dim=2))
            summary.append(last)
        return Encoded(states, mask, summary)


class BidirectionalEncoder(nn.Module):
    """Layers of two half-width LSTMs, one in each direction, with residual connections and layer norm."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, layers = config.width, range(config.encoder_layers)
        self.rightward = nn.ModuleList(Lstm(width, width // 2) for _ in layers)
        self.leftward = nn.ModuleList(Lstm(width, width // 2) for _ in layers)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in layers)

    def forward(self, embedded: Tensor, mask: Tensor) -> Encoded:
        positions = torch.arange(mask.size(1), device=mask.device)
        last = mask.sum(1, keepdim=True) - 1  # [B, 1]
        backwards = torch.where(mask, last - positions, positions)  # each sentence reversed, its padding still last
        states = dropout(embedded)
        summary = []
        for rightward, leftward, norm in zip(self.rightward, self.leftward, self.norms, strict=True):
            from_left, _ = rightward(states)
            from_right, _ = leftward(_reorder(states, backwards))
            ends = torch.cat([_reorder(from_left, last), _reorder(from_right, last)], dim=2)[:, 0]
            summary.append(LstmState(ends, ends.clone()))
            states = norm(states + dropout(torch.cat([from_left, _reorder(from_right, backwards)], dim=2)))
        return Encoded(states, mask, summary)


def _reorder(states: Tensor, positions: Tensor) -> Tensor:
    """[B, P, D]: from each sentence of `states` [B, S, D], its own `positions` [B, P]."""
    batch, length, width = states.shape
    rows = positions + length * torch.arange(batch, device=states.device)[:, None]
    return states.reshape(-1, width).index_select(0, rows.flatten()).view(batch, -1, width)


ENCODERS = {"forward": ForwardEncoder, "bidirectional": BidirectionalEncoder}
