"""Embeddings, an encoder, a bridge, a decoder and an output layer, as a `Predictor`."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nmtkit.config.settings import ModelConfig
from nmtkit.decoding.predictor import Memory, State, Step, real_positions
from nmtkit.errors import NmtkitError
from nmtkit.models.attention import ATTENTIONS
from nmtkit.models.bridge import Bridge, Source
from nmtkit.models.cells import CELLS
from nmtkit.models.convolutional import ConvolutionalDecoder, ConvolutionalEncoder
from nmtkit.models.decoders import AttentiveDecoder, Decoded, PlainDecoder
from nmtkit.models.encoders import BidirectionalEncoder, ForwardEncoder, NoEncoder, PyramidalEncoder
from nmtkit.models.linear import lookup
from nmtkit.text.processor import TextProcessor

ENCODERS = {
    "forward": ForwardEncoder,
    "bidirectional": BidirectionalEncoder,
    "pyramidal": PyramidalEncoder,
    "convolutional": ConvolutionalEncoder,
    "none": NoEncoder,
}
DECODERS: dict[str, type[PlainDecoder | AttentiveDecoder | ConvolutionalDecoder]] = {
    "plain": PlainDecoder,
    "attentive": AttentiveDecoder,
    "convolutional": ConvolutionalDecoder,
}


def check_parts(config: ModelConfig) -> None:
    """The tables alone know their names, so that a new cell or attention is one class and one row."""
    for setting, names in ("encoder_cell", CELLS), ("decoder_cell", CELLS), ("attention", ["none", *ATTENTIONS]):
        if (name := getattr(config, setting)) not in names:
            raise NmtkitError(f"setting model.{setting}={name}: there is no such part. Choose from {', '.join(names)}.")


class Seq2Seq(nn.Module):
    def __init__(self, config: ModelConfig, source_size: int, target_size: int, arrays: bool = False) -> None:
        """With `arrays`, sources are vectors of `source_size`. Call `initialize`, or load weights."""
        super().__init__()
        check_parts(config)
        self.config = config
        if arrays:
            self.source_projection = nn.Linear(source_size, config.source_width)
        else:
            self.source_embeddings = nn.Parameter(torch.empty(source_size, config.source_width))
        self.target_embeddings = nn.Parameter(torch.empty(target_size, config.width))
        self.output_embeddings = None if config.tie_output else nn.Parameter(torch.empty(target_size, config.width))
        self.output_bias = nn.Parameter(torch.zeros(target_size))
        self.encoder = ENCODERS[config.encoder](config)
        self.bridge = Bridge(config)
        self.decoder = DECODERS[config.decoder](config)

    @classmethod
    def for_processor(cls, config: ModelConfig, processor: TextProcessor) -> "Seq2Seq":
        return cls(config, *processor.sizes, arrays=bool(processor.settings.source_features))

    @property
    def aligns(self) -> bool:
        """Whether it has attention, with a weight for each of the source's own positions."""
        return self.config.attention != "none" and self.config.encoder != "pyramidal"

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
        read = self._read(source)
        memory, state = self.decoder.start(read)
        if self.config.summary_to == "first_input":  # shown once, before the start token (Vinyals et al. 2015)
            state = self.decoder(
                self.bridge.summarize(read.encoded, self.config.summary)[:, None], memory, state, None
            ).state
        return memory, state

    def sentence_vectors(self, source: Tensor) -> Tensor:
        """[B, D]: the summary, or, where training never used one, the mean of the encoder's states."""
        encoded = self._read(source).encoded
        return self.bridge.summarize(encoded, "mean" if self.config.summary_to == "none" else self.config.summary)

    def _read(self, source: Tensor) -> Source:
        arrays = source.is_floating_point()
        vectors = (
            self.source_projection(source.nan_to_num().to(self.output_bias.dtype))
            if arrays
            else lookup(source, self.source_embeddings)
        )
        return self.bridge(self.encoder(vectors, real_positions(source)))

    def decode(self, tokens: Tensor, memory: Memory, state: State, owners: Tensor | None = None) -> Decoded:
        """`advance` up to the output layer, which training computes together with its loss."""
        embedded = lookup(tokens, self.target_embeddings)
        return self.decoder(embedded, memory, state, owners)

    def output_layer(self, features: Tensor) -> Tensor:
        return functional.linear(features, self.output_weight, self.output_bias)

    def advance(self, tokens: Tensor, memory: Memory, state: State, owners: Tensor | None = None) -> Step:
        features, state, attention = self.decode(tokens, memory, state, owners)
        return Step(
            self.output_layer(features).log_softmax(dim=2, dtype=torch.float32),
            state,
            attention if self.aligns else None,
        )
