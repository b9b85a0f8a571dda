"""Recurrent decoders."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nmtkit.config.settings import ModelConfig
from nmtkit.decoding.predictor import Memory, State
from nmtkit.models.attention import ATTENTIONS
from nmtkit.models.bridge import Source
from nmtkit.models.cells import CELLS, CellState
from nmtkit.models.dropout import dropout
from nmtkit.models.encoders import Stack
from nmtkit.models.linear import Linear


class Decoded(NamedTuple):
    features: Tensor  # [N, T, D]: what the output layer reads
    state: State
    attention: Tensor | None  # [N, T, S]


class PlainState(NamedTuple):
    layers: list[CellState]
    summary: Tensor  # [N, D], or [N, 0] if there is none
    fed: Tensor  # the last features [N, D] with input feeding, or else [N, 0]


class PlainDecoder(Stack):
    """A stack of cells, with any attention outside it: before it (Bahdanau et al.) or after it (Luong et al.)."""

    def __init__(self, config: ModelConfig) -> None:
        width, layers = config.width, config.decoder_layers
        super().__init__(width, layers, config.decoder_residual, config.decoder_norm)
        self.config = config
        self.attention = None if config.attention == "none" else ATTENTIONS[config.attention](config)
        self.looks_first = config.attend_from == "previous"
        inputs = width * (1 + config.summary_repeats + config.input_feeding + self.looks_first)
        self.layers = nn.ModuleList(CELLS[config.decoder_cell](width if n else inputs, width) for n in range(layers))
        contexts = config.summary_repeats + bool(self.attention)
        if config.readout == "tanh":
            self.readout = Linear((1 + contexts) * width, width, bias=False)
        elif config.readout == "maxout":
            self.readout = Linear((2 + contexts) * width, 2 * width)

    def start(self, source: Source) -> tuple[Memory, PlainState]:
        memory = self.attention.remember(source.encoded) if self.attention else []
        fed = source.summary.new_zeros(len(source.summary), self.config.width * self.config.input_feeding)
        return memory, PlainState(source.first, source.summary, fed)

    def forward(self, embedded: Tensor, memory: Memory, state: PlainState, owners: Tensor | None) -> Decoded:
        # Where a step needs the one before it to have passed through every layer, no layer can take a whole sequence.
        stepwise, embedded = self.looks_first or self.config.input_feeding, dropout(embedded)
        if not stepwise or embedded.size(1) == 1:
            return self._read(embedded, memory, state, owners)
        features, weights = [], []
        for token in embedded.split(1, dim=1):
            outputs, state, attention = self._read(token, memory, state, owners)
            features.append(outputs)
            weights += [] if attention is None else [attention]
        return Decoded(torch.cat(features, dim=1), state, torch.cat(weights, dim=1) if weights else None)

    def _read(self, embedded: Tensor, memory: Memory, state: PlainState, owners: Tensor | None) -> Decoded:
        contexts, weights = [state.summary[:, None].expand(-1, embedded.size(1), -1)], None
        if self.attention and self.looks_first:
            context, weights = self.attention(state.layers[-1][0][:, None], memory, owners)
            contexts.append(context)
        inputs = torch.cat([embedded, *contexts, state.fed[:, None].expand(-1, embedded.size(1), -1)], dim=2)
        hidden, layers = embedded, []  # [N, T, D]
        for depth, layer in enumerate(self.layers):
            outputs, after = layer(inputs, state.layers[depth])
            inputs = hidden = self.join(depth, hidden, outputs)
            layers.append(after)
        if self.attention and not self.looks_first:
            context, weights = self.attention(hidden, memory, owners)
            contexts.append(context)
        features = self._read_out(hidden, contexts, embedded)
        fed = features[:, -1] if self.config.input_feeding else state.fed
        return Decoded(features, PlainState(layers, state.summary, fed), weights)

    def _read_out(self, hidden: Tensor, contexts: list[Tensor], embedded: Tensor) -> Tensor:
        if self.config.readout == "tanh":
            return dropout(self.readout(torch.cat([hidden, *contexts], dim=2)).tanh())
        if self.config.readout == "maxout":
            first, second = self.readout(torch.cat([hidden, *contexts, embedded], dim=2)).chunk(2, dim=2)
            return dropout(first + (second - first).relu())  # the greater of the two, with a cheaper gradient
        return hidden


class AttentiveDecoder(nn.Module):
    """Cell, attention, cell and so on, each added to a running sum that it reads through a layer norm.

    No layer reads the output of a higher one, so each takes a whole sequence in one call.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, layers = config.width, config.decoder_layers
        self.layers = nn.ModuleList(CELLS[config.decoder_cell](width, width) for _ in range(layers))
        self.layer_norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers))
        self.attentions = nn.ModuleList(ATTENTIONS[config.attention](config) for _ in range(layers - 1))
        self.attention_norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers - 1))
        self.final_norm = nn.LayerNorm(width)

    def start(self, source: Source) -> tuple[Memory, State]:
        memory = [attention.remember(source.encoded) for attention in self.attentions]  # type: ignore[operator]
        return memory, [source.summary, *source.first]

    def forward(self, embedded: Tensor, memory: Memory, state: State, owners: Tensor | None) -> Decoded:
        summary, *layers = state
        total, next_state, weights = dropout(with_summary(embedded, summary)), [summary], None  # [N, T, D]
        for depth, layer in enumerate(self.layers):
            outputs, after = layer(self.layer_norms[depth](total), layers[depth])
            next_state.append(after)
            total = total + dropout(outputs)
            if depth < len(self.attentions):
                context, weights = self.attentions[depth](self.attention_norms[depth](total), memory[depth], owners)
                total = total + dropout(context)
        return Decoded(self.final_norm(total), next_state, weights)


def with_summary(embedded: Tensor, summary: Tensor) -> Tensor:
    return embedded + summary[:, None] if summary.size(1) else embedded
