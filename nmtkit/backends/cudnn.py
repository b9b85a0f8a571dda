"""LSTMs and GRUs as cuDNN wants them. Nothing here changes what a network computes.

cuDNN reads a layer's two matrices and two biases from the start of one buffer. If they are not there, torch copies
them at every call. Its `flatten_parameters` would put them there, but passes over bf16.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from nmtkit.models.cells import CellState, Gru, Lstm
from nmtkit.models.seq2seq import Seq2Seq

ALIGNMENT = 8  # Tensor cores need a matrix's rows to be multiples of this.


@torch.no_grad()
def fuse_cells(network: Seq2Seq) -> None:
    """Move each LSTM's and GRU's weights into a buffer of its own, and run whole sequences in one kernel."""
    for cell in network.modules():
        if type(cell) is Lstm or type(cell) is Gru:
            weights = _weights(cell)
            packed = _packed(weights)
            for weight, view in zip(weights, packed, strict=False):
                weight.data = view
            for number, zeros in enumerate(packed[len(weights) :]):
                cell.register_buffer(f"missing_bias_{number}", zeros, persistent=False)
            cell.forward = partial(_forward, cell)  # type: ignore[method-assign]


def _weights(cell: Lstm | Gru) -> list[Tensor]:
    """Give the matrices for the input and for the hidden state, then those of their biases that the cell has."""
    if isinstance(cell, Lstm):
        return [*cell.kernel.parameters()]
    weights = cell.from_input.weight, cell.from_hidden.weight, cell.from_input.bias
    return [weight for weight in weights if weight is not None]


def _packed(weights: list[Tensor]) -> list[Tensor]:
    """Give two matrices and two biases that are views of one new buffer. A missing bias is zero."""
    whole = weights + [weights[0].new_zeros(len(weights[0]))] * (4 - len(weights))
    parts = torch.cat([each.flatten() for each in whole]).split([each.numel() for each in whole])
    return [part.view_as(each) for part, each in zip(parts, whole, strict=True)]


def _forward(cell: Lstm | Gru, inputs: Tensor, state: CellState | None = None) -> tuple[Tensor, CellState]:
    if state and inputs.size(1) == 1:  # The kernel takes longer to set up than one step does to run.
        return type(cell).forward(cell, inputs, state)  # type: ignore[arg-type]
    weights = [*_weights(cell), *cell.buffers()]
    if spare := -inputs.size(2) % ALIGNMENT:  # A one-way encoder has one input more than its width.
        inputs = functional.pad(inputs, (0, spare))
        weights = _packed([functional.pad(weights[0], (0, spare)), *weights[1:]])
    first = [each[None].contiguous() for each in state or [inputs.new_zeros(len(inputs), cell.width)] * cell.vectors]
    options = {
        "has_biases": True,
        "num_layers": 1,
        "dropout": 0.0,
        "train": torch.is_grad_enabled(),
        "bidirectional": False,
        "batch_first": True,
    }
    kernel: Any = torch.lstm if isinstance(cell, Lstm) else torch.gru
    outputs, *last = kernel(inputs, first if isinstance(cell, Lstm) else first[0], weights, **options)
    return outputs, [each[0] for each in last]
