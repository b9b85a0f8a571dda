"""Recurrent decoders."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nmtkit.config.settings import ModelConfig
from nmtkit.decoding.predictor import Grid, Memory, State
from nmtkit.models.attention import ATTENTIONS
from nmtkit.models.bridge import BridgeOutput
from nmtkit.models.cells import CELLS, CellState
from nmtkit.models.encoders import RecurrentStack
from nmtkit.models.kernels import Dropout


class DecoderOutput(NamedTuple):
    features: Tensor  # [N, T, D]. The output layer reads these.
    state: State
    attention: Tensor | None  # [N, T, S]


class AttentiveDecoder(nn.Module):
    """The default decoder. Cells and attention alternate, as pre-norm residual blocks: x' = x + block(norm(x)).

    No layer reads the output of a higher one, so each takes a whole sequence in one call.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.width
        layers = config.decoder_layers
        self.dropout = Dropout()
        self.layers = nn.ModuleList(CELLS[config.decoder_cell](width, width) for _ in range(layers))
        self.layer_norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers))
        self.attentions = nn.ModuleList(ATTENTIONS[config.attention](config) for _ in range(layers - 1))
        self.attention_norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers - 1))
        self.final_norm = nn.LayerNorm(width)

    def initial_state(self, source: BridgeOutput) -> tuple[Memory, State]:
        memory = [attention.project_memory(source.encoded) for attention in self.attentions]  # type: ignore[operator]
        return memory, [source.summary, *source.initial_states]

    def forward(self, embedded: Tensor, memory: Memory, state: State, grid: Grid | None) -> DecoderOutput:
        summary, *cell_states = state
        hidden = self.dropout(add_summary(embedded, summary))  # [N, T, D]
        next_state = [summary]
        weights = None
        for depth, layer in enumerate(self.layers):
            outputs, cell_state = layer(self.layer_norms[depth](hidden), cell_states[depth])
            next_state.append(cell_state)
            hidden = hidden + self.dropout(outputs)
            if depth < len(self.attentions):
                queries = self.attention_norms[depth](hidden)
                context, weights = self.attentions[depth](queries, memory[depth], grid)
                hidden = hidden + self.dropout(context)
        return DecoderOutput(self.final_norm(hidden), next_state, weights)


class PlainState(NamedTuple):
    layers: list[CellState]
    summary: Tensor  # It is [N, D], or [N, 0] if the decoder gets none.
    input_feed: Tensor  # It holds the last features [N, D] with input feeding, and is otherwise [N, 0].


class PlainDecoder(RecurrentStack):
    """A stack of cells, as in Sutskever et al. 2014 and Cho et al. 2014.

    Any attention comes before the stack (Bahdanau et al. 2015) or after it (Luong et al. 2015).
    """

    def __init__(self, config: ModelConfig) -> None:
        width = config.width
        super().__init__(width, config.decoder_layers, config.decoder_residual, config.decoder_norm)
        self.config = config
        self.attention = None if config.attention == "none" else ATTENTIONS[config.attention](config)
        self.attends_first = config.attend_from == "previous"
        inputs = width * (1 + config.summary_repeats + config.input_feeding + self.attends_first)
        cell = CELLS[config.decoder_cell]
        self.layers = nn.ModuleList(cell(width if depth else inputs, width) for depth in range(config.decoder_layers))
        contexts = config.summary_repeats + bool(self.attention)
        if config.readout == "tanh":
            self.readout = nn.Linear((1 + contexts) * width, width, bias=False)
        elif config.readout == "maxout":
            self.readout = nn.Linear((2 + contexts) * width, 2 * width)
            self.maxout = Maxout()

    def initial_state(self, source: BridgeOutput) -> tuple[Memory, PlainState]:
        memory = self.attention.project_memory(source.encoded) if self.attention else []
        input_feed = source.summary.new_zeros(source.summary.size(0), self.config.width * self.config.input_feeding)
        return memory, PlainState(source.initial_states, source.summary, input_feed)

    def forward(self, embedded: Tensor, memory: Memory, state: PlainState, grid: Grid | None) -> DecoderOutput:
        embedded = self.dropout(embedded)
        # Where a step needs the one before it to have passed through every layer, no layer can take a whole sequence.
        step_by_step = self.attends_first or self.config.input_feeding
        if not step_by_step or embedded.size(1) == 1:
            return self._decode(embedded, memory, state, grid)
        features = []
        weights = []
        for token in embedded.split(1, dim=1):
            outputs, state, attention = self._decode(token, memory, state, grid)
            features.append(outputs)
            if attention is not None:
                weights.append(attention)
        return DecoderOutput(torch.cat(features, dim=1), state, torch.cat(weights, dim=1) if weights else None)

    def _decode(self, embedded: Tensor, memory: Memory, state: PlainState, grid: Grid | None) -> DecoderOutput:
        length = embedded.size(1)
        contexts = [state.summary[:, None].expand(-1, length, -1)]
        weights = None
        if self.attention and self.attends_first:  # Bahdanau et al. attend from the previous state.
            context, weights = self.attention(state.layers[-1][0][:, None], memory, grid)
            contexts.append(context)
        inputs = torch.cat([embedded, *contexts, state.input_feed[:, None].expand(-1, length, -1)], dim=2)
        hidden = embedded  # [N, T, D]
        cell_states = []
        for depth, layer in enumerate(self.layers):
            outputs, cell_state = layer(inputs, state.layers[depth])
            inputs = hidden = self.add_and_norm(depth, hidden, outputs)
            cell_states.append(cell_state)
        if self.attention and not self.attends_first:  # Luong et al. attend from the current state.
            context, weights = self.attention(hidden, memory, grid)
            contexts.append(context)
        features = self._read_out(hidden, contexts, embedded)
        input_feed = features[:, -1] if self.config.input_feeding else state.input_feed
        return DecoderOutput(features, PlainState(cell_states, state.summary, input_feed), weights)

    def _read_out(self, hidden: Tensor, contexts: list[Tensor], embedded: Tensor) -> Tensor:
        if self.config.readout == "tanh":  # This is equation 5 of Luong et al.
            return self.dropout(self.readout(torch.cat([hidden, *contexts], dim=2)).tanh())
        if self.config.readout == "maxout":  # This is the deep output of Bahdanau et al., appendix A.2.2.
            return self.dropout(self.maxout(self.readout(torch.cat([hidden, *contexts, embedded], dim=2))))
        return hidden


class Maxout(nn.Module):
    """Goodfellow et al. 2013, with two pieces."""

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.maximum(*inputs.chunk(2, dim=-1))


def add_summary(embedded: Tensor, summary: Tensor) -> Tensor:
    return embedded + summary[:, None] if summary.size(1) else embedded
