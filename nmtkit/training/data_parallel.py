"""Data parallelism: a batch is split among ranks, their worker threads and micro-batches, and the gradients summed."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nmtkit.backends.speedups import apply_speedups, replicate
from nmtkit.backends.workers import Workers
from nmtkit.errors import is_out_of_memory
from nmtkit.models.cells import Lstm
from nmtkit.models.kernels import Dropout
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.training.batches import Pair
from nmtkit.training.distributed import Ranks
from nmtkit.training.optimizers import Optimizer

log = logging.getLogger(__name__)

Gradients = dict[str, Tensor]


class Replica:
    """One worker's view of a network. It shares the weights, but has its own dropout and its own backward pass.

    Autograd would compute a recurrent weight's gradient anew for each time step, and add them all up. A replica only
    records each step's input and output, so that one large product serves all the steps.
    """

    def __init__(self, network: Seq2Seq) -> None:
        self.network = apply_speedups(replicate(network))
        self.network.sparse_gradients = network.output_bias.is_cpu
        self._weights = dict(network.named_parameters())
        self._dropouts = [module for module in self.network.modules() if isinstance(module, Dropout)]
        self._recorded: dict[Tensor, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for module in *self.network.encoder.modules(), *self.network.decoder.modules():
            if type(module) is nn.Linear:
                module.forward = partial(self._linear, weight=module.weight, bias=module.bias)  # type: ignore[method-assign]
            elif isinstance(module, Lstm):
                module.linear = self._linear  # type: ignore[method-assign]

    def begin(self, dropout: float, seed: int) -> Seq2Seq:
        """Give the network, ready for a forward pass whose dropout follows from `seed`."""
        self._recorded.clear()  # A pass that ran out of memory may have left some.
        generator = torch.Generator(self.network.output_bias.device).manual_seed(seed)
        for module in self._dropouts:
            module.rate = dropout
            module.generator = generator
        return self.network

    def backward(self, loss: Tensor) -> Gradients:
        """Give the gradient of each weight. That of an embedding table may be sparse."""
        outputs = [output for steps in self._recorded.values() for _, output in steps]
        # With `loss.backward`, the workers would race to add to the same `.grad`.
        found = iter(torch.autograd.grad(loss, [*self._weights.values(), *outputs], materialize_grads=True))
        gradients: dict[Tensor, Tensor] = {weight: next(found) for weight in self._weights.values()}
        for weight, steps in self._recorded.items():
            inputs = torch.cat([each.flatten(1) for each, _ in steps])
            d_outputs = torch.cat([next(found).flatten(1) for _ in steps])
            gradients[weight] = gradients[weight].addmm(d_outputs.T, inputs)
        self._recorded.clear()
        return dict(zip(self._weights, gradients.values(), strict=True))

    def _linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        is_one_step = inputs.shape[1:-1].numel() <= 1  # It is [N, I] or [N, 1, I].
        if not is_one_step or not torch.is_grad_enabled():
            return functional.linear(inputs, weight, bias)
        outputs = functional.linear(inputs, weight.detach(), bias).requires_grad_()
        self._recorded[weight].append((inputs.detach(), outputs))
        return outputs


ForwardBackward = Callable[[Replica, Sequence[Pair], int], tuple[Tensor, Gradients]]


@dataclass
class DataParallel:
    replicas: list[Replica]  # There is one for each worker.
    workers: Workers
    ranks: Ranks
    optimizers: list[Optimizer]
    min_micro_batches: int
    max_tokens: float  # This limits the source and target tokens of a micro-batch.

    def sum(self, work: ForwardBackward, share: Sequence[Pair], seed: Sequence[int]) -> tuple[Tensor, list[Tensor]]:
        """Run `work` on this rank's share. Give the whole batch's loss, and each optimizer's gradient, in fp32."""
        count = self.workers.count
        seeds = self.ranks.share(np.random.SeedSequence(seed).generate_state(self.ranks.count * count)).tolist()
        shards = [(replica, share[n::count], seeds[n]) for n, replica in enumerate(self.replicas[: len(share)])]
        results = self.workers.map(lambda shard: self._accumulate(work, *shard), shards)

        def add_up(optimizer: Optimizer) -> Tensor:
            # The order is fixed, so that the sum does not depend on which worker finished first.
            parts = [optimizer.join(gradients) for _, gradients in results]
            if optimizer.takes_sparse and self.ranks.count == 1 and all(part.is_sparse for part in parts):
                return sum(parts[1:], parts[0]).float().coalesce()
            is_fresh = parts and len(optimizer.shapes) > 1  # Autograd may give one tensor for two weights.
            total = parts.pop(0).float() if is_fresh else optimizer.zeros()
            for part in parts:
                total += part.float() if part.is_sparse else part
            return total

        gradients = self.workers.map(add_up, self.optimizers)
        loss = sum((loss for loss, _ in results), self.optimizers[0].weight.new_zeros(()))
        self.ranks.all_reduce([loss, *gradients])
        return loss, gradients

    def _accumulate(
        self, work: ForwardBackward, replica: Replica, pairs: Sequence[Pair], seed: int
    ) -> tuple[Tensor, Gradients]:
        """Take one worker's shard in as many micro-batches as the settings or the memory call for."""
        tokens = len(pairs) * sum(max(map(len, side)) + 1 for side in zip(*pairs, strict=True))
        while True:
            count = min(len(pairs), max(self.min_micro_batches, math.ceil(tokens / self.max_tokens)))
            try:
                loss, totals = work(replica, pairs[::count], seed)
                for index in range(1, count):
                    more, gradients = work(replica, pairs[index::count], seed + 2 * index)
                    loss = loss + more
                    totals = {name: totals[name].float() + gradients[name].float() for name in totals}
                return loss, totals
            except (MemoryError, RuntimeError) as error:
                if count == len(pairs) or not is_out_of_memory(error):
                    raise
                self.max_tokens = min(self.max_tokens, tokens / count / 2)
                log.info(f"out of memory: accumulating gradients over micro-batches of {self.max_tokens:,.0f} tokens")
