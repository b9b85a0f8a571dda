"""Recurrent layers. Each reads `inputs` [N, T, I] from a state, and gives its outputs [N, T, D] and its final state."""

import torch
from torch import Tensor, nn
from torch.nn import functional

CellState = list[Tensor]  # Each is [N, D], and the first is the hidden state.


class Cell(nn.Module):
    """A subclass says how many gates and state vectors it has, and implements `step`.

    With no bias, zero inputs must leave a zero state: that is how a one-way encoder passes over padding.
    """

    gates = 1
    vectors = 1

    def __init__(self, inputs: int, width: int, bias: bool = True) -> None:
        super().__init__()
        self.width = width
        self.from_input = nn.Linear(inputs, self.gates * width, bias)
        self.from_hidden = nn.Linear(width, self.gates * width, bias=False)

    def step(self, input_projection: Tensor, state: CellState) -> CellState:
        """Give the next state. `input_projection` [N, gates * D] is W x + b for this step's input x."""
        raise NotImplementedError

    def forward(self, inputs: Tensor, state: CellState | None = None) -> tuple[Tensor, CellState]:
        state = state or [inputs.new_zeros(inputs.size(0), self.width)] * self.vectors
        outputs = []
        for input_projection in self.from_input(inputs).unbind(1):
            state = self.step(input_projection, state)
            outputs.append(state[0])
        return torch.stack(outputs, dim=1), state


class SimpleRnn(Cell):
    """Elman 1990: h' = tanh(W x + U h)."""

    def step(self, input_projection: Tensor, state: CellState) -> CellState:
        return [(input_projection + self.from_hidden(state[0])).tanh()]


class Gru(Cell):
    """Cho et al. 2014, section 2.3. The reset gate applies after the product, as in their decoder.

    r, z = sigmoid(W x + U h)
    n = tanh(W x + r * U h)
    h' = z * h + (1 - z) * n
    """

    gates = 3

    def step(self, input_projection: Tensor, state: CellState) -> CellState:
        (hidden,) = state
        sizes = 2 * self.width, self.width
        gates_from_input, candidate_from_input = input_projection.split(sizes, dim=1)
        gates_from_hidden, candidate_from_hidden = self.from_hidden(hidden).split(sizes, dim=1)
        reset, update = (gates_from_input + gates_from_hidden).sigmoid().chunk(2, dim=1)
        candidate = candidate_from_input.addcmul(reset, candidate_from_hidden).tanh()
        return [torch.lerp(candidate, hidden, update)]


class Lstm(nn.Module):
    """Hochreiter and Schmidhuber 1997, with the forget gate of Gers et al. 2000.

    i, f, g, o = W x + U h + b
    c' = sigmoid(f) * c + sigmoid(i) * tanh(g)
    h' = sigmoid(o) * tanh(c')

    oneDNN's or cuDNN's fused kernel computes the same for a whole sequence.
    """

    vectors = 2

    def __init__(self, inputs: int, width: int, bias: bool = True) -> None:
        super().__init__()
        self.width = width
        self.kernel = nn.LSTM(inputs, width, bias=bias, batch_first=True)

    def step(self, inputs: Tensor, state: CellState) -> CellState:
        hidden, cell = state
        input_gate, forget_gate, candidate, output_gate = self.gates(inputs, hidden).split(self.width, dim=1)
        cell = (forget_gate.sigmoid() * cell).addcmul(input_gate.sigmoid(), candidate.tanh())
        return [output_gate.sigmoid() * cell.tanh(), cell]

    def gates(self, inputs: Tensor, hidden: Tensor) -> Tensor:
        input_weight, hidden_weight, *biases = self.kernel.all_weights[0]
        return self.linear(inputs, input_weight, *biases[:1]) + self.linear(hidden, hidden_weight, *biases[1:])

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return functional.linear(inputs, weight, bias)

    def forward(self, inputs: Tensor, state: CellState | None = None) -> tuple[Tensor, CellState]:
        if state and inputs.size(1) == 1:  # The kernel would repack its weights for every step.
            state = self.step(inputs[:, 0], state)
            return state[0][:, None], state
        outputs, (hidden, cell) = self.kernel(inputs, (state[0][None], state[1][None]) if state else None)
        return outputs, [hidden[0], cell[0]]


class PeepholeLstm(Cell):
    """Gers and Schmidhuber 2000: an LSTM in which each gate also sees its own cell."""

    gates = 4
    vectors = 2

    def __init__(self, inputs: int, width: int, bias: bool = True) -> None:
        super().__init__(inputs, width, bias)
        # Stored models hold the input, forget and output gates' peepholes under these names.
        self.write_peephole = nn.Parameter(torch.zeros(width))
        self.keep_peephole = nn.Parameter(torch.zeros(width))
        self.show_peephole = nn.Parameter(torch.zeros(width))

    def step(self, input_projection: Tensor, state: CellState) -> CellState:
        hidden, cell = state
        input_gate, forget_gate, candidate, output_gate = (input_projection + self.from_hidden(hidden)).chunk(4, dim=1)
        input_gate = input_gate.addcmul(self.write_peephole, cell)
        forget_gate = forget_gate.addcmul(self.keep_peephole, cell)
        cell = (forget_gate.sigmoid() * cell).addcmul(input_gate.sigmoid(), candidate.tanh())
        output_gate = output_gate.addcmul(self.show_peephole, cell)
        return [output_gate.sigmoid() * cell.tanh(), cell]


CELLS: dict[str, type[Cell | Lstm]] = {"rnn": SimpleRnn, "gru": Gru, "lstm": Lstm, "peephole": PeepholeLstm}
