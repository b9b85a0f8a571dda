"""Recurrent encoders. They run on padded batches, as packed sequences would leave the fused kernel."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from nmtkit.config.settings import ModelConfig
from nmtkit.models.cells import CELLS, CellState
from nmtkit.models.dropout import dropout


class Encoded(NamedTuple):
    states: Tensor  # [B, S, D]: what attention compares its queries with
    values: Tensor  # [B, S, D]: what it averages
    mask: Tensor  # [B, S], true for real tokens
    last: list[CellState]  # each layer's state after the whole sentence


class Stack(nn.Module):
    """What joins recurrent layers: dropout, and maybe a residual connection and a layer norm."""

    def __init__(self, width: int, layers: int, residual: bool, norm: bool) -> None:
        super().__init__()
        self.residual = residual
        self.norms = nn.ModuleList(nn.LayerNorm(width) if norm else nn.Identity() for _ in range(layers))

    def join(self, depth: int, inputs: Tensor, outputs: Tensor) -> Tensor:
        return self.norms[depth](inputs + dropout(outputs) if self.residual else dropout(outputs))


class ForwardEncoder(Stack):
    """A stack of one-way cells, as in Sutskever et al. 2014."""

    def __init__(self, config: ModelConfig) -> None:
        width, cell = config.source_width, CELLS[config.encoder_cell]
        super().__init__(width, config.encoder_layers, config.encoder_residual, config.encoder_norm)
        self.layers = nn.ModuleList(cell(width + 1, width, bias=False) for _ in range(config.encoder_layers))

    def forward(self, embedded: Tensor, mask: Tensor) -> Encoded:
        # A layer gives only the state after its last step, so the padding must come first and change nothing.
        # For that, the bias is the weight of an extra input: 1 on a token, 0 on padding. Zeros in leave zeros.
        positions, lengths = torch.arange(mask.size(1), device=mask.device), mask.sum(1, keepdim=True)
        padding_first = (positions + lengths) % mask.size(1)
        real = mask.gather(1, padding_first)[..., None].to(embedded.dtype)
        states, last = dropout(reorder(embedded, padding_first)), []
        for depth, layer in enumerate(self.layers):
            outputs, state = layer(torch.cat([states * real, real], dim=2))
            states = self.join(depth, states, outputs)
            last.append(state)
        states = reorder(states, (positions - lengths) % mask.size(1))
        return Encoded(states, states, mask, last)


class BidirectionalEncoder(Stack):
    """Layers of two half-width cells, one in each direction."""

    reads_at_once = 1  # states of the layer below

    def __init__(self, config: ModelConfig) -> None:
        width, layers, cell = config.source_width, config.encoder_layers, CELLS[config.encoder_cell]
        super().__init__(width, layers, config.encoder_residual, config.encoder_norm)
        self.rightward = nn.ModuleList(cell(self.reads_at_once * width, width // 2) for _ in range(layers))
        self.leftward = nn.ModuleList(cell(self.reads_at_once * width, width // 2) for _ in range(layers))

    def forward(self, embedded: Tensor, mask: Tensor) -> Encoded:
        states, last = dropout(embedded), []
        for depth in range(len(self.rightward)):
            outputs, state = self.both_ways(depth, states, mask)
            states = self.join(depth, states, outputs)
            last.append(state)
        return Encoded(states, states, mask, last)

    def both_ways(self, depth: int, inputs: Tensor, mask: Tensor) -> tuple[Tensor, CellState]:
        positions, end = torch.arange(mask.size(1), device=mask.device), mask.sum(1, keepdim=True) - 1  # [B, 1]
        backwards = torch.where(mask, end - positions, positions)  # each sentence reversed, its padding still last
        from_left, state = self.rightward[depth](inputs)
        from_right, _ = self.leftward[depth](reorder(inputs, backwards))
        # The state has gone on through the padding, so the last outputs stand for all of it.
        ends = torch.cat([at_end(from_left, mask), at_end(from_right, mask)], dim=1)
        return torch.cat([from_left, reorder(from_right, backwards)], dim=2), [ends.clone() for _ in state]


class PyramidalEncoder(BidirectionalEncoder):
    """Chan et al. 2016: each layer reads two neighbouring states at once, and so has half as many."""

    reads_at_once = 2

    def forward(self, embedded: Tensor, mask: Tensor) -> Encoded:
        states, last = dropout(embedded), []
        for depth in range(len(self.rightward)):
            pairs = functional.pad(states * mask[..., None], (0, 0, 0, mask.size(1) % 2)).unflatten(1, (-1, 2))
            mask = mask[:, ::2]
            outputs, state = self.both_ways(depth, pairs.flatten(2), mask)
            states = self.join(depth, pairs.mean(dim=2), outputs)
            last.append(state)
        return Encoded(states, states, mask, last)


class NoEncoder(nn.Module):
    """For a source that another network has encoded already."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()

    def forward(self, embedded: Tensor, mask: Tensor) -> Encoded:
        states = dropout(embedded)
        return Encoded(states, states, mask, [[at_end(states, mask)]])


def at_end(states: Tensor, mask: Tensor) -> Tensor:
    """[B, D]: each sentence's last real state."""
    return reorder(states, mask.sum(1, keepdim=True) - 1)[:, 0]


def reorder(states: Tensor, positions: Tensor) -> Tensor:
    """[B, P, D]: from each sentence of `states` [B, S, D], its own `positions` [B, P]."""
    batch, length, width = states.shape
    rows = positions + length * torch.arange(batch, device=states.device)[:, None]
    return states.reshape(-1, width).index_select(0, rows.flatten()).view(batch, -1, width)
