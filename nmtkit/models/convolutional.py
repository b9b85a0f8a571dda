"""Gehring et al. 2017, "Convolutional Sequence to Sequence Learning"."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from nmtkit.config.settings import ModelConfig
from nmtkit.decoding.predictor import Grid, Memory
from nmtkit.models.attention import ATTENTIONS
from nmtkit.models.bridge import BridgeOutput
from nmtkit.models.decoders import DecoderOutput, add_summary
from nmtkit.models.encoders import EncoderOutput
from nmtkit.models.kernels import Dropout, last_real_state, random_weights

POSITIONS = 512  # Later positions share the last embedding.
ROOT_HALF = 0.5**0.5  # It keeps the variance of a sum of two (section 3.4).


class NormalizedLinear(nn.Module):
    """Weight normalisation (Salimans and Kingma 2016): each output's weights are a direction and a length."""

    def __init__(self, inputs: int, outputs: int, variance: float = 1) -> None:
        """At first it multiplies its input's variance by `variance`."""
        super().__init__()
        self.direction = nn.Parameter(random_weights(variance / inputs, outputs, inputs))
        self.length = nn.Parameter(torch.full((outputs,), variance**0.5))
        self.bias = nn.Parameter(torch.zeros(outputs))

    @property
    def weight(self) -> Tensor:
        return self.direction * (self.length / self.direction.norm(dim=1))[:, None]

    def forward(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.weight, self.bias)


class GatedConvolution(nn.Module):
    """Section 3.2: a convolution to twice the width, then a gated linear unit."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.kernel = kernel
        self.product = NormalizedLinear(kernel * width, 2 * width, variance=4)  # The gate passes a quarter.

    def forward(self, inputs: Tensor) -> Tensor:
        """Give [N, T, D] from `inputs` [N, T + kernel - 1, D]."""
        length = inputs.size(1) - self.kernel + 1
        windows = torch.cat([inputs[:, start : start + length] for start in range(self.kernel)], dim=2)
        return functional.glu(self.product(windows))


class ConvolutionalEncoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.source_width
        self.kernel = config.kernel_width
        self.dropout = Dropout()
        self.position_embeddings = nn.Parameter(torch.empty(POSITIONS, width))
        self.layers = nn.ModuleList(GatedConvolution(width, self.kernel) for _ in range(config.encoder_layers))

    def forward(self, embedded: Tensor, mask: Tensor) -> EncoderOutput:
        positions = torch.arange(mask.size(1), device=mask.device).clamp(max=POSITIONS - 1)
        states = embedded = self.dropout(embedded + self.position_embeddings[positions])
        padding = 0, 0, self.kernel // 2, (self.kernel - 1) // 2
        for layer in self.layers:
            states = (states + layer(functional.pad(self.dropout(states) * mask[..., None], padding))) * ROOT_HALF
        return EncoderOutput(states, (states + embedded) * ROOT_HALF, mask, [[last_real_state(states, mask)]])


class ConvolutionalState(NamedTuple):
    windows: list[Tensor]  # [N, kernel - 1, D]. A step needs only each layer's last inputs.
    position: Tensor  # [N, 1]
    summary: Tensor  # It is [N, D], or [N, 0] if the decoder gets none.
    context_scale: Tensor  # [N, 1, 1]. It is m √(1 / m) for m source tokens, which restores the context's variance.


class ConvolutionalDecoder(nn.Module):
    """Causal convolutions, each followed by attention: the multi-step attention of section 3.3."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.width
        layers = range(config.decoder_layers)
        self.kernel = config.kernel_width
        self.dropout = Dropout()
        self.position_embeddings = nn.Parameter(torch.empty(POSITIONS, width))
        self.layers = nn.ModuleList(GatedConvolution(width, self.kernel) for _ in layers)
        self.queries = nn.ModuleList(NormalizedLinear(width, width) for _ in layers)
        self.attentions = nn.ModuleList(ATTENTIONS[config.attention](config) for _ in layers)
        self.contexts = nn.ModuleList(NormalizedLinear(width, width) for _ in layers)

    def initial_state(self, source: BridgeOutput) -> tuple[Memory, ConvolutionalState]:
        states = source.encoded.states
        lengths = source.encoded.mask.sum(1, keepdim=True)
        memory = [attention.project_memory(source.encoded) for attention in self.attentions]  # type: ignore[operator]
        windows = [states.new_zeros(states.size(0), self.kernel - 1, states.size(2))] * len(self.layers)
        scale = lengths[..., None].sqrt().to(states.dtype)
        return memory, ConvolutionalState(windows, torch.zeros_like(lengths), source.summary, scale)

    def forward(self, embedded: Tensor, memory: Memory, state: ConvolutionalState, grid: Grid | None) -> DecoderOutput:
        length = embedded.size(1)
        positions = (state.position + torch.arange(length, device=embedded.device)).clamp(max=POSITIONS - 1)
        embedded = add_summary(embedded, state.summary) + functional.embedding(positions, self.position_embeddings)
        states = embedded = self.dropout(embedded)  # [N, T, D]
        windows = []
        weights = []
        for depth, layer in enumerate(self.layers):
            inputs = torch.cat([state.windows[depth], self.dropout(states)], dim=1)
            windows.append(inputs[:, length:])
            hidden = layer(inputs)
            query = (self.queries[depth](hidden) + embedded) * ROOT_HALF
            context, attention = self.attentions[depth](query, memory[depth], grid)
            weights.append(attention)
            hidden = (hidden + self.contexts[depth](context * state.context_scale)) * ROOT_HALF
            states = (states + hidden) * ROOT_HALF
        state = state._replace(windows=windows, position=state.position + length)
        return DecoderOutput(self.dropout(states), state, torch.stack(weights).mean(dim=0))
