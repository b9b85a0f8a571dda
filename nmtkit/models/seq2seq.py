"""Embeddings, an encoder, a bridge, a decoder and an output layer."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nmtkit.config.settings import ModelConfig
from nmtkit.decoding.predictor import Grid, Memory, SourceBatch, State
from nmtkit.errors import NmtkitError
from nmtkit.models.attention import ATTENTIONS
from nmtkit.models.bridge import Bridge, BridgeOutput
from nmtkit.models.cells import CELLS
from nmtkit.models.convolutional import ConvolutionalDecoder, ConvolutionalEncoder
from nmtkit.models.decoders import AttentiveDecoder, DecoderOutput, PlainDecoder
from nmtkit.models.encoders import BidirectionalEncoder, ForwardEncoder, NoEncoder, PyramidalEncoder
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
    """Check the parts' names against the tables, so that a new cell or attention is one class and one row."""
    for setting, names in ("encoder_cell", CELLS), ("decoder_cell", CELLS), ("attention", ["none", *ATTENTIONS]):
        if (name := getattr(config, setting)) not in names:
            raise NmtkitError(f"setting model.{setting}={name}: there is no such part. Choose from {', '.join(names)}.")


class Seq2Seq(nn.Module):
    sparse_gradients = False  # This is `sparse` of `nn.Embedding`. Training turns it on where it pays.

    def __init__(self, config: ModelConfig, source_size: int, target_size: int, arrays: bool = False) -> None:
        """With `arrays`, sources are vectors of `source_size`. Call `initialize`, or load weights."""
        super().__init__()
        check_parts(config)
        self.config = config
        self.arrays = arrays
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

    def initialize(self) -> None:
        for name, weight in self.named_parameters():
            if self.config.init_range:
                nn.init.uniform_(weight, -self.config.init_range, self.config.init_range)
            elif name.endswith("_embeddings"):
                # They are small by default: in a residual sum they would drown the LSTMs, whose outputs are below 1.
                nn.init.normal_(weight, std=self.config.embedding_std or 0.5 * self.config.width**-0.5)

    @property
    def output_weight(self) -> Tensor:
        return self.target_embeddings if self.output_embeddings is None else self.output_embeddings

    def embed(self, tokens: Tensor, table: Tensor) -> Tensor:
        return functional.embedding(tokens, table, sparse=self.sparse_gradients)

    def encode(self, source: SourceBatch) -> tuple[Memory, State]:
        return self.start_decoder(self.run_encoder(source))

    def run_encoder(self, source: SourceBatch) -> BridgeOutput:
        if self.arrays:
            embedded = self.source_projection(source.inputs.to(self.source_projection.weight.dtype))
        else:
            embedded = self.embed(source.inputs, self.source_embeddings)
        return self.bridge(self.encoder(embedded, source.mask))

    def start_decoder(self, bridged: BridgeOutput) -> tuple[Memory, State]:
        memory, state = self.decoder.initial_state(bridged)
        if self.config.summary_to == "first_input":  # Vinyals et al. 2015 feed the summary once, before BOS.
            summary = self.bridge.summarize(bridged.encoded, self.config.summary)
            state = self.decoder(summary[:, None], memory, state, None).state
        return memory, state

    def decode(self, tokens: Tensor, memory: Memory, state: State, grid: Grid | None = None) -> DecoderOutput:
        """Run the decoder up to the output layer, which training computes together with its loss."""
        return self.decoder(self.embed(tokens, self.target_embeddings), memory, state, grid)

    def output_layer(self, features: Tensor) -> Tensor:
        return functional.linear(features, self.output_weight, self.output_bias)

    def log_probs(self, features: Tensor) -> Tensor:
        """Give [..., V] in fp32, from the decoder's `features` [..., D]."""
        return self.output_layer(features).float().log_softmax(dim=-1)

    def summarize(self, bridged: BridgeOutput) -> Tensor:
        """Give the sentence vectors [B, D]: the summary, or the mean of the states if training never used one."""
        how = "mean" if self.config.summary_to == "none" else self.config.summary
        return self.bridge.summarize(bridged.encoded, how)
