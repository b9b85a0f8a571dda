"""Embeddings, an encoder, a decoder and an output layer, as a `Predictor`."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nmtkit.config import ModelConfig
from nmtkit.interface import Memory, State, Step
from nmtkit.models.decoders import DECODERS
from nmtkit.models.encoders import ENCODERS
from nmtkit.text.vocabulary import PAD


class Seq2Seq(nn.Module):
    def __init__(self, config: ModelConfig, source_size: int, target_size: int) -> None:
        """The vocabulary tables are left empty: call `initialize`, or load weights."""
        super().__init__()
        self.config = config
        self.source_embeddings = nn.Parameter(torch.empty(source_size, config.width))
        self.target_embeddings = nn.Parameter(torch.empty(target_size, config.width))
        self.output_embeddings = None if config.tie_output else nn.Parameter(torch.empty(target_size, config.width))
        self.output_bias = nn.Parameter(torch.zeros(target_size))
        self.encoder = ENCODERS[config.encoder](config)
        self.decoder = DECODERS[config.decoder](config)

    def initialize(self) -> None:
        for name, weight in self.named_parameters():
            if self.config.init_range:
                nn.init.uniform_(weight, -self.config.init_range, self.config.init_range)
            elif name.endswith("_embeddings"):
                # Small by default: in a residual sum they would drown the LSTMs, whose outputs are below 1.
                nn.init.normal_(weight, std=self.config.embedding_std or 0.5 * self.config.width**-0.5)

    @property
    def output_weight(self) -> Tensor:
        return self.target_embeddings if self.output_embeddings is None else self.output_embeddings

    def start(self, source: Tensor) -> tuple[Memory, State]:
        embedded = functional.embedding(source, self.source_embeddings)
        return self.decoder.start(self.encoder(embedded, source != PAD))

    def features(
        self, tokens: Tensor, memory: Memory, state: State, owners: Tensor | None = None
    ) -> tuple[Tensor, State]:
        """`advance` up to the output layer, which training computes together with its loss: [N, T, D]."""
        embedded = functional.embedding(tokens, self.target_embeddings)
        return self.decoder(embedded, memory, state, owners)

    def output_layer(self, features: Tensor) -> Tensor:
        return functional.linear(features, self.output_weight, self.output_bias)

    def advance(self, tokens: Tensor, memory: Memory, state: State, owners: Tensor | None = None) -> Step:
        features, state = self.features(tokens, memory, state, owners)
        return Step(self.output_layer(features).log_softmax(dim=2, dtype=torch.float32), state)
