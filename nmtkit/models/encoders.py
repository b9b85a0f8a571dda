"""Recurrent encoders. They run on padded batches, because packed sequences would leave the fused kernel."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from nmtkit.config.settings import ModelConfig
from nmtkit.models.cells import CELLS, CellState
from nmtkit.models.kernels import Dropout, gather_positions, last_real_state


class EncoderOutput(NamedTuple):
    states: Tensor  # [B, S, D]. Attention's keys come from these.
    values: Tensor  # [B, S, D]. Attention's values come from these.
    mask: Tensor  # [B, S]. It is false on padding.
    final_states: list[CellState]  # Each layer has its state after the whole sentence.


class RecurrentStack(nn.Module):
    """Between its layers there is dropout, and optionally a residual connection and a layer norm."""

    def __init__(self, width: int, layers: int, residual: bool, norm: bool) -> None:
        super().__init__()
        self.residual = residual
        self.dropout = Dropout()
        self.norms = nn.ModuleList(nn.LayerNorm(width) if norm else nn.Identity() for _ in range(layers))

    def add_and_norm(self, depth: int, inputs: Tensor, outputs: Tensor) -> Tensor:
        outputs = self.dropout(outputs)
        return self.norms[depth](inputs + outputs if self.residual else outputs)


class ForwardEncoder(RecurrentStack):
    """Sutskever et al. 2014, section 2: a stack of one-way cells."""

    def __init__(self, config: ModelConfig) -> None:
        width = config.source_width
        super().__init__(width, config.encoder_layers, config.encoder_residual, config.encoder_norm)
        cell = CELLS[config.encoder_cell]
        self.layers = nn.ModuleList(cell(width + 1, width, bias=False) for _ in range(config.encoder_layers))

    def forward(self, embedded: Tensor, mask: Tensor) -> EncoderOutput:
        # A layer gives only the state after its last step, so the padding must come first and change nothing.
        # For that, the bias is the weight of an extra input, which is 1 on a token and 0 on padding.
        positions = torch.arange(mask.size(1), device=mask.device)
        lengths = mask.sum(1, keepdim=True)
        left_padded = (positions + lengths) % mask.size(1)
        is_token = mask.gather(1, left_padded)[..., None].to(embedded.dtype)
        states = self.dropout(gather_positions(embedded, left_padded))
        final_states = []
        for depth, layer in enumerate(self.layers):
            outputs, state = layer(torch.cat([states * is_token, is_token], dim=2))
            states = self.add_and_norm(depth, states, outputs)
            final_states.append(state)
        states = gather_positions(states, (positions - lengths) % mask.size(1))
        return EncoderOutput(states, states, mask, final_states)


class BidirectionalEncoder(RecurrentStack):
    """Bahdanau et al. 2015, section 3.2: each layer has a half-width cell for each direction."""

    states_per_input = 1

    def __init__(self, config: ModelConfig) -> None:
        width = config.source_width
        layers = config.encoder_layers
        super().__init__(width, layers, config.encoder_residual, config.encoder_norm)
        cell = CELLS[config.encoder_cell]
        self.rightward = nn.ModuleList(cell(self.states_per_input * width, width // 2) for _ in range(layers))
        self.leftward = nn.ModuleList(cell(self.states_per_input * width, width // 2) for _ in range(layers))
        self.shortcut_norm = nn.LayerNorm(width) if config.has_shortcut else None
        if self.shortcut_norm:
            nn.init.constant_(self.shortcut_norm.weight, 0.5**0.5)

    def forward(self, embedded: Tensor, mask: Tensor) -> EncoderOutput:
        states = self.dropout(embedded)
        final_states = []
        for depth in range(len(self.rightward)):
            outputs, state = self.both_directions(depth, states, mask)
            states = self.add_and_norm(depth, states, outputs)
            final_states.append(state)
        # Attention can then fetch the word itself, which the states need not carry (Gehring et al. 2017, equation 2).
        values = states + self.dropout(self.shortcut_norm(embedded)) if self.shortcut_norm else states
        return EncoderOutput(states, values, mask, final_states)

    def both_directions(self, depth: int, inputs: Tensor, mask: Tensor) -> tuple[Tensor, CellState]:
        positions = torch.arange(mask.size(1), device=mask.device)
        last_position = mask.sum(1, keepdim=True) - 1  # [B, 1]
        reverse = torch.where(mask, last_position - positions, positions)  # The padding stays last.
        forward, state = self.rightward[depth](inputs)
        backward, _ = self.leftward[depth](gather_positions(inputs, reverse))
        # The state has run on through the padding, so the last real outputs stand in for all of it.
        final = torch.cat([last_real_state(forward, mask), last_real_state(backward, mask)], dim=1)
        return torch.cat([forward, gather_positions(backward, reverse)], dim=2), [final.clone() for _ in state]


class PyramidalEncoder(BidirectionalEncoder):
    """Chan et al. 2016, the listener: each layer reads two neighbouring states at once, and so has half as many."""

    states_per_input = 2

    def forward(self, embedded: Tensor, mask: Tensor) -> EncoderOutput:
        states = self.dropout(embedded)
        final_states = []
        for depth in range(len(self.rightward)):
            padded = functional.pad(states * mask[..., None], (0, 0, 0, mask.size(1) % 2))
            first, second = padded[:, ::2], padded[:, 1::2]
            mask = mask[:, ::2]
            outputs, state = self.both_directions(depth, torch.cat([first, second], dim=2), mask)
            states = self.add_and_norm(depth, (first + second) / 2, outputs)
            final_states.append(state)
        return EncoderOutput(states, states, mask, final_states)


class NoEncoder(nn.Module):
    """It serves a source that another network has already encoded, such as an image's vector."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.dropout = Dropout()

    def forward(self, embedded: Tensor, mask: Tensor) -> EncoderOutput:
        states = self.dropout(embedded)
        return EncoderOutput(states, states, mask, [[last_real_state(states, mask)]])
