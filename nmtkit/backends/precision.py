"""Trained networks in lower precision, for search and scoring. It is applied from outside: models know nothing of it.

In int8, the decoder's layers and the output layer use weights that are packed once for oneDNN's kernels. The encoder,
which runs for each sentence and not for each hypothesis, stays in fp32, as does attention.
"""

import copy

import torch
from torch import Tensor, nn

from nmtkit.backends.devices import Hardware
from nmtkit.backends.speedups import apply_speedups, replicate
from nmtkit.models.cells import CellState, Lstm
from nmtkit.models.convolutional import NormalizedLinear
from nmtkit.models.seq2seq import Seq2Seq

# Without VNNI, a CPU adds two products in 16 bits, which 2 * 255 * 63 just fits.
WEIGHT_LIMIT, INPUT_LIMIT, INPUT_ZERO = 63, 127, 128
ROW_MULTIPLE = 8  # oneDNN compiles a kernel for each number of rows that it meets.

_UNSCALED = 1.0, 0  # These are a scale and a zero point.
_PLAIN_OUTPUT = *_UNSCALED, torch.float32, "none", (), ""  # No operation is fused after the product.


def in_dtype(network: Seq2Seq, dtype: torch.dtype) -> Seq2Seq:
    return network if dtype == torch.float32 else copy.deepcopy(network).to(dtype)


@torch.no_grad()
def for_inference(network: Seq2Seq, hardware: Hardware) -> Seq2Seq:
    """Convert an fp32 network to the hardware's precision.

    The original is left alone, and what stays in fp32 is shared.
    """
    result = replicate(network)
    for name, module in network.decoder.named_modules():
        if hardware.int8 and isinstance(module, Lstm):
            result.decoder.set_submodule(name, Int8Lstm(module.kernel))
        elif hardware.int8 and isinstance(module, nn.Linear | NormalizedLinear) and not name.startswith("attention"):
            result.decoder.set_submodule(name, Int8Linear(module.weight, module.bias))
        elif isinstance(module, NormalizedLinear):  # It would normalise its weights again at every step.
            result.decoder.set_submodule(name, _fixed(module))
    if not hardware.int8:
        return apply_speedups(in_dtype(result, hardware.dtype))
    result.output_layer = Int8Linear(network.output_weight, network.output_bias).forward  # type: ignore[assignment]
    return apply_speedups(result)


def _fixed(module: NormalizedLinear) -> nn.Linear:
    fixed = nn.Linear(1, 1, device="meta")
    fixed.weight = nn.Parameter(module.weight, requires_grad=False)
    fixed.bias = module.bias
    return fixed


class Int8Linear(nn.Module):
    """Every output has its own scale, and so has every input row, so a row's result does not depend on the others."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.scales = weight.abs().amax(dim=1).clamp_(min=1e-20) / WEIGHT_LIMIT
        integers = (weight / self.scales[:, None]).round_()
        self.packed = torch.ops.onednn.qlinear_prepack(integers.to(torch.int8), None)
        self.zero_points = torch.zeros(len(weight), dtype=torch.int32)
        self.offsets = -INPUT_ZERO * integers.sum(dim=1) * self.scales  # Inputs are unsigned.
        self.bias = torch.zeros(len(weight)) if bias is None else bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)  # [M, I]
        scales = rows.abs().amax(dim=1, keepdim=True).clamp_(min=1e-20).div_(INPUT_LIMIT)
        integers = torch.empty(len(rows) + -len(rows) % ROW_MULTIPLE, rows.size(1), dtype=torch.uint8)
        integers[: len(rows)] = (rows / scales).add_(INPUT_ZERO + 0.5).int()
        products = torch.ops.onednn.qlinear_pointwise.default(
            integers, *_UNSCALED, self.packed, self.scales, self.zero_points, self.offsets, *_PLAIN_OUTPUT
        )[: len(rows)]
        return torch.addcmul(self.bias, products, scales, out=products).unflatten(0, inputs.shape[:-1])


class Int8Lstm(nn.Module):
    """This is `Lstm`, a step at a time, with one product for all the gates."""

    def __init__(self, kernel: nn.LSTM) -> None:
        super().__init__()
        from_input, from_hidden, *biases = kernel.all_weights[0]
        # tanh(x) = 2 sigmoid(2x) - 1, so that one fast sigmoid serves all four.
        doubling = torch.tensor([1.0, 1, 2, 1]).repeat_interleave(kernel.hidden_size)
        self.gates = Int8Linear(torch.cat([from_input, from_hidden], 1) * doubling[:, None], sum(biases) * doubling)

    def forward(self, inputs: Tensor, state: CellState) -> tuple[Tensor, CellState]:
        hidden, cell = state
        outputs = []
        for step in inputs.unbind(1):
            gates = self.gates(torch.cat([step, hidden], dim=1)).sigmoid_()
            input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
            cell = (forget_gate * cell).addcmul_(input_gate, candidate, value=2).sub_(input_gate)
            hidden = output_gate * cell.tanh()
            outputs.append(hidden)
        return torch.stack(outputs, dim=1), [hidden, cell]
