"""One LSTM layer, run over a whole sequence by a fused kernel (oneDNN's or cuDNN's)."""

from typing import NamedTuple

from torch import Tensor, nn


class LstmState(NamedTuple):
    hidden: Tensor  # [N, D]
    cell: Tensor  # [N, D]


class Lstm(nn.Module):
    def __init__(self, inputs: int, width: int, bias: bool = True) -> None:
        super().__init__()
        self.kernel = nn.LSTM(inputs, width, bias=bias, batch_first=True)

    def forward(self, inputs: Tensor, state: LstmState | None = None) -> tuple[Tensor, LstmState]:
        """From `inputs` [N, T, I], the outputs [N, T, D] and the last state. With no state, it starts from zero."""
        outputs, (hidden, cell) = self.kernel(inputs, (state.hidden[None], state.cell[None]) if state else None)
        return outputs, LstmState(hidden[0], cell[0])
