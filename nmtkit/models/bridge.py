"""From what any encoder gives to what any decoder takes."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nmtkit.config.settings import ModelConfig
from nmtkit.models.cells import CELLS, CellState
from nmtkit.models.encoders import Encoded


class Source(NamedTuple):
    encoded: Encoded  # its states and values in the decoder's width
    first: list[CellState]  # the first state of each of the decoder's layers
    summary: Tensor  # [B, D] for every step, or [B, 0] if the decoder gets none


class Bridge(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config, self.vectors = config, CELLS[config.decoder_cell].vectors
        given, width = config.source_width, config.width
        self.resize = nn.Linear(given, width, bias=False) if given != width else nn.Identity()
        self.transform = nn.Linear(width, width) if config.summary == "transform" else None
        dense = config.summary_starts and not config.copies_states
        self.first = nn.Linear(width, config.decoder_layers * self.vectors * width) if dense else None

    def forward(self, encoded: Encoded) -> Source:
        states = self.resize(encoded.states)
        values = states if encoded.values is encoded.states else self.resize(encoded.values)
        encoded = encoded._replace(states=states, values=values)
        summary = self.summarize(encoded, self.config.summary)
        return Source(
            encoded, self._first(encoded, summary), summary if self.config.summary_repeats else summary[:, :0]
        )

    def summarize(self, encoded: Encoded, how: str) -> Tensor:
        """[B, D]: the whole sentence in one vector."""
        real = encoded.mask[..., None]
        if how == "mean":
            return (encoded.states * real).sum(dim=1) / real.sum(dim=1)
        if how == "max":
            return encoded.states.masked_fill(~real, -torch.inf).amax(dim=1)
        last = self.resize(encoded.last[-1][0])
        return self.transform(last).tanh() if self.transform else last

    def _first(self, encoded: Encoded, summary: Tensor) -> list[CellState]:
        layers = self.config.decoder_layers
        if self.first:
            vectors = self.first(summary).tanh().unflatten(1, (layers, self.vectors, -1))
            return [[vector.contiguous() for vector in layer.unbind(1)] for layer in vectors.unbind(1)]
        if self.config.summary_starts:
            return encoded.last
        return [[torch.zeros_like(summary) for _ in range(self.vectors)]] * layers
