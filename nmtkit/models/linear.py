"""Matrix products and table lookups whose gradients are cheap.

Autograd would find a weight's gradient anew for each step of a sequence, and add them all up. Here the steps are only
noted, and one large product serves them all.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn
from torch.nn import functional

Steps = dict[Tensor, list[tuple[Tensor, Tensor]]]  # for each weight, the inputs and outputs of its products

_steps: ContextVar[Steps | None] = ContextVar("steps", default=None)


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return product(inputs, self.weight, self.bias)


def random_weights(variance: float, *shape: int) -> Tensor:
    """Uniform. On the meta device, where a network is built to be loaded, `randn` would import torch's compiler."""
    return torch.empty(shape).uniform_(-((3 * variance) ** 0.5), (3 * variance) ** 0.5)


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`, of one step ([N, I] or [N, 1, I]) or of a whole sequence."""
    steps = _steps.get()
    if steps is None or inputs.shape[1:-1].numel() > 1 or not torch.is_grad_enabled():
        return functional.linear(inputs, weight, bias)
    outputs = functional.linear(inputs, weight.detach(), bias).requires_grad_()
    steps[weight].append((inputs.detach(), outputs))
    return outputs


def lookup(tokens: Tensor, table: Tensor) -> Tensor:
    """`functional.embedding`. On a CPU, its gradient holds only the rows that were used."""
    return functional.embedding(tokens, table, sparse=_steps.get() is not None and table.is_cpu)


@contextmanager
def noting_steps() -> Iterator[Steps]:
    """What this thread computes within must be differentiated by `gradients`."""
    steps: Steps = defaultdict(list)
    token = _steps.set(steps)
    try:
        yield steps
    finally:
        _steps.reset(token)


def gradients(loss: Tensor, weights: Sequence[Tensor], steps: Steps) -> list[Tensor]:
    outputs = [output for products in steps.values() for _, output in products]
    # Not `backward`, which would have the workers race to add to the same `.grad`.
    found = iter(torch.autograd.grad(loss, [*weights, *outputs], materialize_grads=True))
    totals = {weight: next(found) for weight in weights}
    for weight, products in steps.items():
        inputs = torch.cat([each.flatten(1) for each, _ in products])
        d_outputs = torch.cat([next(found).flatten(1) for _ in products])
        totals[weight] = totals[weight].addmm(d_outputs.T, inputs)
    return list(totals.values())
