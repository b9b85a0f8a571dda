"""Decoders. No layer reads the output of a higher one, so each takes a whole sequence in one fused call."""

import torch
from torch import Tensor, nn

from nmtkit.config import ModelConfig
from nmtkit.interface import Memory
from nmtkit.models.attention import Attention
from nmtkit.models.dropout import dropout
from nmtkit.models.encoders import Encoded
from nmtkit.models.lstm import Lstm, LstmState

States = list[LstmState]  # one for each layer


class PlainDecoder(nn.Module):
    """Sutskever et al. 2014: each layer starts from its encoder layer's last state, and sees no more of the source."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Lstm(config.width, config.width) for _ in range(config.decoder_layers))

    def start(self, source: Encoded) -> tuple[Memory, States]:
        return [], source.summary

    def forward(self, embedded: Tensor, memory: Memory, state: States, owners: Tensor | None) -> tuple[Tensor, States]:
        outputs, next_state = embedded, []  # [N, T, D]
        for lstm, before in zip(self.layers, state, strict=True):
            outputs, after = lstm(dropout(outputs), before)
            next_state.append(after)
        return dropout(outputs), next_state


class AttentiveDecoder(nn.Module):
    """LSTM, attention, LSTM and so on, each added to a running sum that it reads through a layer norm."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, layers = config.width, config.decoder_layers
        self.layers = nn.ModuleList(Lstm(width, width) for _ in range(layers))
        self.layer_norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers))
        self.attentions = nn.ModuleList(Attention(width, config.heads) for _ in range(layers - 1))
        self.attention_norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers - 1))
        self.final_norm = nn.LayerNorm(width)

    def start(self, source: Encoded) -> tuple[Memory, States]:
        memory = [attention.remember(source) for attention in self.attentions]  # type: ignore[operator]
        zeros = torch.zeros_like(source.summary[0].hidden)
        return memory, [LstmState(zeros, zeros.clone())] * len(self.layers)

    def forward(self, embedded: Tensor, memory: Memory, state: States, owners: Tensor | None) -> tuple[Tensor, States]:
        total, next_state = dropout(embedded), []  # [N, T, D]
        for depth, lstm in enumerate(self.layers):
            outputs, after = lstm(self.layer_norms[depth](total), state[depth])
            next_state.append(after)
            total = total + dropout(outputs)
            if depth < len(self.attentions):
                context = self.attentions[depth](self.attention_norms[depth](total), memory[depth], owners)
                total = total + dropout(context)
        return self.final_norm(total), next_state


DECODERS: dict[str, type[PlainDecoder | AttentiveDecoder]] = {"plain": PlainDecoder, "attentive": AttentiveDecoder}
