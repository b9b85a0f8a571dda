"""A network in int8, for export. It is applied from outside, so the models know nothing of it.

Each output of a layer has its own scale. An input's scale is fixed or its row's own, so that a sentence owes nothing to
its batch. A fixed one is faster, since the product's kernel can then apply the scales and the bias.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor, nn
from torch.nn import functional

from nmtkit.backends.speedups import replicate
from nmtkit.decoding.predictor import Grid, SourceBatch, pad_sources, pad_tokens, shift_right
from nmtkit.models.cells import Lstm
from nmtkit.models.convolutional import NormalizedLinear
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.text.vocabulary import PAD, UNK

# Without VNNI, a CPU adds two products in 16 bits, which 2 * 255 * 63 just fits.
WEIGHT_LIMIT, INPUT_LIMIT, INPUT_ZERO = 63, 127, 128
TINY = 1e-20
CALIBRATION_SHAPE = 24, 12  # These are sentences and tokens.
HEADROOM = 1.25  # Real text reaches this much further than the calibration does.


@torch.no_grad()
def quantize(network: Seq2Seq) -> Seq2Seq:
    """Give a replica whose matrix products are in int8, and whose embeddings are stored in fp16."""
    result = replicate(network)
    limits = input_limits(network)
    for name, module in network.named_modules():
        if isinstance(module, Lstm):
            result.set_submodule(name, Int8Lstm(module, limits.get(name)))
        elif isinstance(module, nn.Linear | NormalizedLinear) and name.startswith(("encoder", "decoder")):
            result.set_submodule(name, Int8Linear(module.weight, module.bias, limits.get(name)))
    result.output = Int8OutputLayer(network.output_weight, network.output_bias, limits.get("output"))
    result.output_layer = result.output.forward  # type: ignore[assignment]
    result.output_embeddings = None
    for name, table in list(result.named_parameters(recurse=False)):
        if name.endswith("_embeddings"):
            setattr(result, name, nn.Parameter(table.half(), requires_grad=False))
    result.embed = lambda tokens, table: functional.embedding(tokens, table).float()  # type: ignore[method-assign]
    return result


def input_limits(network: Seq2Seq) -> Mapping[str, Tensor]:
    """Give the greatest input that each layer with a fixed scale must allow for.

    Only the default decoder has such layers. It normalises their inputs, so random sentences show their range as well
    as text does. An encoder's states do not suit one scale: that of EOS can be six times as large as the others.
    """
    if network.config.decoder != "attentive" or network.arrays:
        return {}
    random = np.random.default_rng(0)
    # A vocabulary has its commonest tokens first, so these follow Zipf's law.
    sources, targets = (
        (UNK + (len(table) - UNK) ** random.random(CALIBRATION_SHAPE)).astype(int).clip(max=len(table) - 1).tolist()
        for table in (network.source_embeddings, network.target_embeddings)
    )
    replica = replicate(network)
    peaks: dict[str, Tensor] = {}

    def note(name: str, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        peaks[name] = inputs[0].abs().amax().clamp(min=peaks.get(name, 1.0))  # A hidden state may reach 1.

    memory, state = replica.encode(SourceBatch(*map(torch.from_numpy, pad_sources(sources))))
    for name, module in replica.decoder.named_modules(prefix="decoder"):
        module.register_forward_pre_hook(partial(note, name))
    features = replica.decode(torch.from_numpy(shift_right(pad_tokens(targets))), memory, state).features
    note("output", replica, (features,))
    return {name: HEADROOM * peak for name, peak in peaks.items()}


class Int8Product(torch.autograd.Function):
    """Give `inputs @ weights * scales + bias`, where `inputs` are first rounded to 8 bits, in units of `step`.

    With no `scales`, it gives the bare sums of products, with `INPUT_ZERO` still added to the inputs. For those, and
    only those, ONNX Runtime has a kernel that need not repack the weights.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, step: Tensor, weights: Tensor, *scales_and_bias: Tensor) -> Tensor:
        integers = (inputs / step).round().clamp(-INPUT_ZERO, INPUT_LIMIT)
        if scales_and_bias:
            scales, *bias = scales_and_bias
            return integers @ weights.float() * (step * scales) + sum(bias)
        return (integers + INPUT_ZERO) @ weights.float()

    @staticmethod
    def symbolic(graph: Any, inputs: Any, step: Any, weights: Any, *scales_and_bias: Any) -> Any:
        zero = graph.op("Constant", value_t=torch.tensor(INPUT_ZERO, dtype=torch.uint8))
        integers = graph.op("QuantizeLinear", inputs, step, zero)
        if scales_and_bias:
            scales, *bias = scales_and_bias
            zeros = zero, graph.op("Constant", value_t=torch.tensor(0, dtype=torch.int8))
            product = graph.op("com.microsoft::MatMulIntegerToFloat", integers, weights, step, scales, *zeros, *bias)
        else:
            product = graph.op("Cast", graph.op("MatMulInteger", integers, weights), to_i=TensorProto.FLOAT)
        return product.setType(inputs.type().with_sizes([None] * inputs.type().dim()))


class Int8Linear(nn.Module):
    integers: Tensor  # [outputs, inputs]
    scales: Tensor  # [outputs]
    step: Tensor  # Inputs are rounded to multiples of this.

    def __init__(self, weight: Tensor, bias: Tensor | None, limit: Tensor | None = None) -> None:
        """Inputs are cut off at `limit`. Without one, each row is divided by its own peak."""
        super().__init__()
        scales = weight.abs().amax(dim=1).clamp(min=TINY) / WEIGHT_LIMIT
        self.by_row = limit is None
        self.register_buffer("integers", (weight / scales[:, None]).round().to(torch.int8))
        self.register_buffer("scales", scales)
        self.register_buffer("step", (torch.ones(()) if limit is None else limit) / INPUT_LIMIT)
        self.bias = None if bias is None else nn.Parameter(bias.detach().clone(), requires_grad=False)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.product(inputs, self.integers, self.scales, *([] if self.bias is None else [self.bias]))

    def product(self, inputs: Tensor, integers: Tensor, scales: Tensor, *bias: Tensor) -> Tensor:
        if not self.by_row:
            return Int8Product.apply(inputs, self.step, integers.t(), scales, *bias)
        peaks = _peaks(inputs)
        return sum(bias, Int8Product.apply(inputs / peaks, self.step, integers.t(), scales) * peaks)


class Int8OutputLayer(Int8Linear):
    bias: nn.Parameter
    offsets: Tensor  # [V]. It is what `INPUT_ZERO` adds to each sum.

    def __init__(self, weight: Tensor, bias: Tensor, limit: Tensor | None) -> None:
        super().__init__(weight, bias, limit)
        self.register_buffer("offsets", INPUT_ZERO * self.integers.sum(dim=1).float())

    def select(self, shortlist: Tensor) -> list[Tensor]:
        """Give the weights [B, D, L] of the tokens `shortlist` [B, L], then their offsets, scales and biases [B, L]."""
        bias = self.bias[shortlist].masked_fill(shortlist == PAD, -torch.inf)
        scales = self.scales[shortlist] * self.step
        return [self.integers[shortlist].transpose(1, 2), self.offsets[shortlist], scales, bias]

    def shortlisted(self, features: Tensor, common: int, rare: list[Tensor], grid: Grid) -> Tensor:
        """Give the logits [N, common + L] of `features` [N, D]. `rare` is what `select` gave."""
        sentence_index = grid.cells // grid.rows.size(1)
        offsets, scales, bias = (each[sentence_index] for each in rare[1:])
        first = self.product(features, self.integers[:common], self.scales[:common], self.bias[:common])
        if self.by_row:
            peaks = _peaks(features)
            features, scales = features / peaks, scales * peaks
        sums = Int8Product.apply(features[grid.rows], self.step, rare[0]).flatten(0, 1)[grid.cells]
        return torch.cat([first, (sums - offsets) * scales + bias], dim=1)


class Int8Lstm(Lstm):
    """It takes one step at a time, with one product for all the gates."""

    def __init__(self, original: Lstm, limit: Tensor | None) -> None:
        nn.Module.__init__(self)
        self.width = original.width
        from_input, from_hidden, *biases = original.kernel.all_weights[0]
        bias = biases[0] + biases[1] if biases else None
        self.product = Int8Linear(torch.cat([from_input, from_hidden], dim=1), bias, limit)

    def gates(self, inputs: Tensor, hidden: Tensor) -> Tensor:
        return self.product(torch.cat([inputs, hidden], dim=1))


def _peaks(inputs: Tensor) -> Tensor:
    return inputs.abs().amax(dim=inputs.dim() - 1, keepdim=True) + TINY
