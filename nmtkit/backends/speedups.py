"""Faster forms of some layers, which are applied to a replica. They equal the equations but for rounding."""

import copy
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from nmtkit.backends.cudnn import fuse_cells
from nmtkit.models.attention import AdditiveAttention
from nmtkit.models.convolutional import NormalizedLinear
from nmtkit.models.decoders import Maxout
from nmtkit.models.seq2seq import Seq2Seq


def replicate(network: Seq2Seq) -> Seq2Seq:
    """Copy a network's modules and parameters, so that they can be changed or hooked, but share their memory."""
    shared = {id(weight): nn.Parameter(weight.detach(), weight.requires_grad) for weight in network.parameters()}
    return copy.deepcopy(network, shared | {id(buffer): buffer for buffer in network.buffers()})


def ready_to_run(network: Seq2Seq, dtype: torch.dtype) -> Seq2Seq:
    """Give a copy in `dtype`, laid out for its device. In fp32, a CPU runs the network itself."""
    if dtype == torch.float32 and network.output_bias.is_cpu:
        return network
    result = copy.deepcopy(network).to(dtype)
    if result.output_bias.is_cuda:
        fuse_cells(result)
    return result


def apply_speedups(replica: Seq2Seq) -> Seq2Seq:
    for module in replica.modules():
        if type(module) is AdditiveAttention:
            module.match = partial(_additive_match, module)  # type: ignore[method-assign]
        elif type(module) is Maxout:
            module.forward = _maxout  # type: ignore[method-assign]
        elif type(module) is NormalizedLinear:
            module.forward = partial(_normalized_linear, module)  # type: ignore[method-assign]
    return replica


def _additive_match(attention: AdditiveAttention, queries: Tensor, keys: Tensor) -> Tensor:
    """Use tanh(x) = 2 sigmoid(2x) - 1, whose constant the softmax ignores. The sigmoid is several times faster."""
    return (2 * queries[:, :, :, None]).add(keys[:, :, None], alpha=2).sigmoid_() @ (2 * attention.vector)


def _maxout(inputs: Tensor) -> Tensor:
    """Use max(a, b) = a + relu(b - a), whose gradient is cheaper."""
    first, second = inputs.chunk(2, dim=-1)
    return first + (second - first).relu()


def _normalized_linear(layer: NormalizedLinear, inputs: Tensor) -> Tensor:
    """Use the fused kernel behind `torch.nn.utils.weight_norm`, which would store the weights under other names."""
    return functional.linear(inputs, torch._weight_norm(layer.direction, layer.length[:, None], 0), layer.bias)
