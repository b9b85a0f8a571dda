"""A network in int8, for export. It is applied from outside, so the models know nothing of it.

Each output of a layer has its own scale. So has each row of its input, so that a sentence owes nothing to its batch.
"""

from typing import Any

import torch
from onnx import TensorProto
from torch import Tensor, nn
from torch.nn import functional

from nmtkit.backends.speedups import replicate
from nmtkit.decoding.predictor import Grid
from nmtkit.models.cells import Lstm
from nmtkit.models.convolutional import NormalizedLinear
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.text.vocabulary import PAD

# Without VNNI, a CPU adds two products in 16 bits, which 2 * 255 * 63 just fits.
WEIGHT_LIMIT, INPUT_LIMIT, INPUT_ZERO = 63, 127, 128
TINY = 1e-20


@torch.no_grad()
def quantize(network: Seq2Seq) -> Seq2Seq:
    """Give a replica whose matrix products are in int8, and whose embeddings are stored in fp16."""
    result = replicate(network)
    for name, module in network.named_modules():
        if isinstance(module, Lstm):
            result.set_submodule(name, Int8Lstm(module))
        elif isinstance(module, nn.Linear | NormalizedLinear) and name.startswith(("encoder", "decoder")):
            result.set_submodule(name, Int8Linear(module.weight, module.bias))
    result.output = Int8OutputLayer(network.output_weight, network.output_bias)
    result.output_layer = result.output.forward  # type: ignore[assignment]
    result.output_embeddings = None
    for name, table in list(result.named_parameters(recurse=False)):
        if name.endswith("_embeddings"):
            setattr(result, name, nn.Parameter(table.half(), requires_grad=False))
    result.embed = lambda tokens, table: functional.embedding(tokens, table).float()  # type: ignore[method-assign]
    return result


class Int8Product(torch.autograd.Function):
    """Give `inputs @ weights * scales`, for `inputs` from -1 to 1 that are first rounded to 8 bits.

    With no `scales`, it gives the bare sums of products, with `INPUT_ZERO` still added to the inputs. For those, and
    only those, ONNX Runtime has a kernel that need not repack the weights.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor, *scales: Tensor) -> Tensor:
        integers = (inputs * INPUT_LIMIT).round()
        if scales:
            return integers @ weights.float() * (scales[0] / INPUT_LIMIT)
        return (integers + INPUT_ZERO) @ weights.float()

    @staticmethod
    def symbolic(graph: Any, inputs: Any, weights: Any, *scales: Any) -> Any:
        step = graph.op("Constant", value_t=torch.tensor(1 / INPUT_LIMIT))
        zero = graph.op("Constant", value_t=torch.tensor(INPUT_ZERO, dtype=torch.uint8))
        integers = graph.op("QuantizeLinear", inputs, step, zero)
        if scales:
            product = graph.op("com.microsoft::MatMulIntegerToFloat", integers, weights, step, *scales, zero)
        else:
            product = graph.op("Cast", graph.op("MatMulInteger", integers, weights), to_i=TensorProto.FLOAT)
        return product.setType(inputs.type().with_sizes([None] * inputs.type().dim()))


class Int8Linear(nn.Module):
    integers: Tensor  # [outputs, inputs]
    scales: Tensor  # [outputs]

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        scales = weight.abs().amax(dim=1).clamp(min=TINY) / WEIGHT_LIMIT
        self.register_buffer("integers", (weight / scales[:, None]).round().to(torch.int8))
        self.register_buffer("scales", scales)
        self.bias = None if bias is None else nn.Parameter(bias.detach().clone(), requires_grad=False)

    def forward(self, inputs: Tensor) -> Tensor:
        peaks = _peaks(inputs)
        outputs = Int8Product.apply(inputs / peaks, self.integers.t(), self.scales) * peaks
        return outputs if self.bias is None else outputs + self.bias


class Int8OutputLayer(Int8Linear):
    bias: nn.Parameter
    offsets: Tensor  # [V]. It is what `INPUT_ZERO` adds to each sum.

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__(weight, bias)
        self.register_buffer("offsets", INPUT_ZERO * self.integers.sum(dim=1).float())

    def select(self, shortlist: Tensor) -> list[Tensor]:
        """Give the weights [B, D, L] of the tokens `shortlist` [B, L], then their offsets, scales and biases [B, L]."""
        bias = self.bias[shortlist].masked_fill(shortlist == PAD, -torch.inf)
        scales = self.scales[shortlist] / INPUT_LIMIT
        return [self.integers[shortlist].transpose(1, 2), self.offsets[shortlist], scales, bias]

    def shortlisted(self, features: Tensor, common: int, rare: list[Tensor], grid: Grid) -> Tensor:
        """Give the logits [N, common + L] of `features` [N, D]. `rare` is what `select` gave."""
        sentence_index = grid.cells // grid.rows.size(1)
        offsets, scales, bias = (each[sentence_index] for each in rare[1:])
        peaks = _peaks(features)
        inputs = features / peaks
        first = Int8Product.apply(inputs, self.integers[:common].t(), self.scales[:common]) * peaks + self.bias[:common]
        sums = Int8Product.apply(inputs[grid.rows], rare[0]).flatten(0, 1)[grid.cells]
        return torch.cat([first, (sums - offsets) * scales * peaks + bias], dim=1)


class Int8Lstm(Lstm):
    """It takes one step at a time, with one product for all the gates."""

    def __init__(self, original: Lstm) -> None:
        nn.Module.__init__(self)
        self.width = original.width
        from_input, from_hidden, *biases = original.kernel.all_weights[0]
        self.product = Int8Linear(
            torch.cat([from_input, from_hidden], dim=1), biases[0] + biases[1] if biases else None
        )

    def gates(self, inputs: Tensor, hidden: Tensor) -> Tensor:
        return self.product(torch.cat([inputs, hidden], dim=1))


def _peaks(inputs: Tensor) -> Tensor:
    return inputs.abs().amax(dim=inputs.dim() - 1, keepdim=True) + TINY
