"""The bridge fits the output of any encoder to any decoder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nmtkit.config.settings import ModelConfig
from nmtkit.models.cells import CELLS, CellState
from nmtkit.models.encoders import EncoderOutput


class BridgeOutput(NamedTuple):
    encoded: EncoderOutput  # Its states and values have the decoder's width.
    initial_states: list[CellState]  # There is one for each layer of the decoder.
    summary: Tensor  # It is [B, D] if the decoder gets it at every step, and otherwise [B, 0].


class Bridge(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.vectors = CELLS[config.decoder_cell].vectors
        width = config.width
        same_width = config.source_width == width
        self.resize = nn.Identity() if same_width else nn.Linear(config.source_width, width, bias=False)
        self.transform = nn.Linear(width, width) if config.summary == "transform" else None
        dense = config.summary_starts and not config.copies_states
        self.first = nn.Linear(width, config.decoder_layers * self.vectors * width) if dense else None

    def forward(self, encoded: EncoderOutput) -> BridgeOutput:
        states = self.resize(encoded.states)
        values = states if encoded.values is encoded.states else self.resize(encoded.values)
        encoded = encoded._replace(states=states, values=values)
        summary = self.summarize(encoded, self.config.summary)
        initial_states = self._initial_states(encoded, summary)
        return BridgeOutput(encoded, initial_states, summary if self.config.summary_repeats else summary[:, :0])

    def summarize(self, encoded: EncoderOutput, how: str) -> Tensor:
        """Give the whole sentence in one vector [B, D]. With `transform`, it is Cho et al.'s c = tanh(V h)."""
        mask = encoded.mask[..., None]
        if how == "mean":
            return (encoded.states * mask).sum(dim=1) / mask.sum(dim=1)
        if how == "max":
            return encoded.states.masked_fill(~mask, -torch.inf).amax(dim=1)
        last = self.resize(encoded.final_states[-1][0])
        return self.transform(last).tanh() if self.transform else last

    def _initial_states(self, encoded: EncoderOutput, summary: Tensor) -> list[CellState]:
        layers = self.config.decoder_layers
        if self.first:  # This is s = tanh(W c), as in Cho et al. and Bahdanau et al.
            vectors = self.first(summary).tanh().unflatten(1, (layers, self.vectors, -1))
            return [[vector.contiguous() for vector in layer.unbind(1)] for layer in vectors.unbind(1)]
        if self.config.summary_starts:  # The decoder goes on where the encoder stopped, as in Sutskever et al.
            return encoded.final_states
        return [[torch.zeros_like(summary) for _ in range(self.vectors)]] * layers
