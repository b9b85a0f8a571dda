"""Gehring et al. 2017, "Convolutional Sequence to Sequence Learning"."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from nmtkit.config.settings import ModelConfig
from nmtkit.decoding.predictor import Memory
from nmtkit.models.attention import ATTENTIONS
from nmtkit.models.bridge import Source
from nmtkit.models.decoders import Decoded, with_summary
from nmtkit.models.dropout import dropout
from nmtkit.models.encoders import Encoded, at_end
from nmtkit.models.linear import random_weights

POSITIONS = 512  # later ones share the last embedding
ROOT_HALF = 0.5**0.5  # keeps the variance of a sum of two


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
        return torch._weight_norm(self.direction, self.length[:, None], 0)

    def forward(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.weight, self.bias)


class GatedConvolution(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.kernel = kernel
        self.product = NormalizedLinear(kernel * width, 2 * width, variance=4)  # the gate lets a quarter through

    def forward(self, inputs: Tensor) -> Tensor:
        """[N, T, D] from `inputs` [N, T + kernel - 1, D]."""
        length = inputs.size(1) - self.kernel + 1
        windows = torch.cat([inputs[:, start : start + length] for start in range(self.kernel)], dim=2)
        return functional.glu(self.product(windows))


class ConvolutionalEncoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, self.kernel = config.source_width, config.kernel_width
        self.position_embeddings = nn.Parameter(torch.empty(POSITIONS, width))
        self.layers = nn.ModuleList(GatedConvolution(width, self.kernel) for _ in range(config.encoder_layers))

    def forward(self, embedded: Tensor, mask: Tensor) -> Encoded:
        positions = torch.arange(mask.size(1), device=mask.device).clamp(max=POSITIONS - 1)
        states = embedded = dropout(embedded + self.position_embeddings[positions])
        margins = 0, 0, self.kernel // 2, (self.kernel - 1) // 2
        for layer in self.layers:
            states = (states + layer(functional.pad(dropout(states) * mask[..., None], margins))) * ROOT_HALF
        return Encoded(states, (states + embedded) * ROOT_HALF, mask, [[at_end(states, mask)]])


class ConvolutionalState(NamedTuple):
    windows: list[Tensor]  # [N, kernel - 1, D]: each layer's last inputs, which are all that a step needs of the past
    position: Tensor  # [N, 1]
    summary: Tensor  # [N, D], or [N, 0] if there is none
    context_scale: Tensor  # [N, 1, 1]: m √(1 / m) for m source tokens, as an average of m has 1 / m of their variance


class ConvolutionalDecoder(nn.Module):
    """Causal convolutions, each followed by attention."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, layers, self.kernel = config.width, range(config.decoder_layers), config.kernel_width
        self.position_embeddings = nn.Parameter(torch.empty(POSITIONS, width))
        self.layers = nn.ModuleList(GatedConvolution(width, self.kernel) for _ in layers)
        self.queries = nn.ModuleList(NormalizedLinear(width, width) for _ in layers)
        self.attentions = nn.ModuleList(ATTENTIONS[config.attention](config) for _ in layers)
        self.contexts = nn.ModuleList(NormalizedLinear(width, width) for _ in layers)

    def start(self, source: Source) -> tuple[Memory, ConvolutionalState]:
        states, lengths = source.encoded.states, source.encoded.mask.sum(1, keepdim=True)
        memory = [attention.remember(source.encoded) for attention in self.attentions]  # type: ignore[operator]
        windows = [states.new_zeros(len(states), self.kernel - 1, states.size(2))] * len(self.layers)
        scale = lengths[..., None].sqrt().to(states.dtype)
        return memory, ConvolutionalState(windows, torch.zeros_like(lengths), source.summary, scale)

    def forward(self, embedded: Tensor, memory: Memory, state: ConvolutionalState, owners: Tensor | None) -> Decoded:
        length = embedded.size(1)
        positions = (state.position + torch.arange(length, device=embedded.device)).clamp(max=POSITIONS - 1)
        embedded = with_summary(embedded, state.summary) + functional.embedding(positions, self.position_embeddings)
        states = embedded = dropout(embedded)  # [N, T, D]
        windows, weights = [], []
        for depth, layer in enumerate(self.layers):
            inputs = torch.cat([state.windows[depth], dropout(states)], dim=1)
            windows.append(inputs[:, length:])
            hidden = layer(inputs)
            query = (self.queries[depth](hidden) + embedded) * ROOT_HALF
            context, attention = self.attentions[depth](query, memory[depth], owners)
            weights.append(attention)
            hidden = (hidden + self.contexts[depth](context * state.context_scale)) * ROOT_HALF
            states = (states + hidden) * ROOT_HALF
        state = state._replace(windows=windows, position=state.position + length)
        return Decoded(dropout(states), state, torch.stack(weights).mean(dim=0))
