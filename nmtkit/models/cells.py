"""Recurrent layers. Each reads `inputs` [N, T, I] from a state, and gives its outputs [N, T, D] and its last state."""

import torch
from torch import Tensor, nn

from nmtkit.models.linear import Linear, product

CellState = list[Tensor]  # [N, D] each; the first is the output


class Cell(nn.Module):
    """A subclass says how many gates and state vectors it has, and takes a step.

    With no bias, zeros in must leave zeros: that is how a one-way encoder passes over padding.
    """

    gates = 1
    vectors = 1

    def __init__(self, inputs: int, width: int, bias: bool = True) -> None:
        super().__init__()
        self.width = width
        self.from_input = Linear(inputs, self.gates * width, bias)
        self.from_hidden = Linear(width, self.gates * width, bias=False)

    def step(self, news: Tensor, state: CellState) -> CellState:
        """`news` [N, gates * D] is `from_input` of this step's input."""
        raise NotImplementedError

    def forward(self, inputs: Tensor, state: CellState | None = None) -> tuple[Tensor, CellState]:
        state = state or [inputs.new_zeros(len(inputs), self.width)] * self.vectors
        outputs = []
        for news in self.from_input(inputs).unbind(1):
            state = self.step(news, state)
            outputs.append(state[0])
        return torch.stack(outputs, dim=1), state


class SimpleRnn(Cell):
    """Elman 1990."""

    def step(self, news: Tensor, state: CellState) -> CellState:
        return [(news + self.from_hidden(state[0])).tanh()]


class Gru(Cell):
    """Cho et al. 2014, with the reset gate after the product, as in their decoder."""

    gates = 3

    def step(self, news: Tensor, state: CellState) -> CellState:
        (hidden,), sizes = state, (2 * self.width, self.width)
        gate_news, content = news.split(sizes, dim=1)
        gate_past, past = self.from_hidden(hidden).split(sizes, dim=1)
        reset, keep = (gate_news + gate_past).sigmoid().chunk(2, dim=1)
        return [content.addcmul(reset, past).tanh().lerp(hidden, keep)]


class PeepholeLstm(Cell):
    """Gers and Schmidhuber 2000: each gate also sees its own cell."""

    gates, vectors = 4, 2

    def __init__(self, inputs: int, width: int, bias: bool = True) -> None:
        super().__init__(inputs, width, bias)
        self.write_peephole, self.keep_peephole, self.show_peephole = (
            nn.Parameter(torch.zeros(width)) for _ in range(3)
        )

    def step(self, news: Tensor, state: CellState) -> CellState:
        hidden, cell = state
        write, keep, content, show = (news + self.from_hidden(hidden)).chunk(4, dim=1)
        write, keep = write.addcmul(self.write_peephole, cell), keep.addcmul(self.keep_peephole, cell)
        cell = (keep.sigmoid() * cell).addcmul(write.sigmoid(), content.tanh())
        return [show.addcmul(self.show_peephole, cell).sigmoid() * cell.tanh(), cell]


class Lstm(nn.Module):
    """Hochreiter and Schmidhuber 1997, with a forget gate. oneDNN's or cuDNN's fused kernel takes whole sequences."""

    vectors = 2

    def __init__(self, inputs: int, width: int, bias: bool = True) -> None:
        super().__init__()
        self.kernel = nn.LSTM(inputs, width, bias=bias, batch_first=True)

    def forward(self, inputs: Tensor, state: CellState | None = None) -> tuple[Tensor, CellState]:
        if state and inputs.size(1) == 1:  # the kernel would repack its weights for every step
            return self._step(inputs[:, 0], *state)
        outputs, (hidden, cell) = self.kernel(inputs, (state[0][None], state[1][None]) if state else None)
        return outputs, [hidden[0], cell[0]]

    def _step(self, inputs: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, CellState]:
        from_input, from_hidden, *biases = self.kernel.all_weights[0]
        gates = product(inputs, from_input, *biases[:1]) + product(hidden, from_hidden, *biases[1:])
        write, keep, content, show = gates.chunk(4, dim=1)
        cell = (keep.sigmoid() * cell).addcmul(write.sigmoid(), content.tanh())
        hidden = show.sigmoid() * cell.tanh()
        return hidden[:, None], [hidden, cell]


CELLS: dict[str, type[Cell | Lstm]] = {"rnn": SimpleRnn, "gru": Gru, "lstm": Lstm, "peephole": PeepholeLstm}
