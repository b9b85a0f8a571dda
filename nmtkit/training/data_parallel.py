"""Data parallelism: a batch is split among ranks, their worker threads and micro-batches, and the gradients summed."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from threading import Lock

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributed import Work
from torch.nn import functional

from nmtkit.backends.speedups import apply_speedups, replicate
from nmtkit.backends.workers import Workers
from nmtkit.errors import is_out_of_memory
from nmtkit.models.cells import Lstm
from nmtkit.models.kernels import Dropout
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.training.batches import Pair
from nmtkit.training.distributed import Ranks
from nmtkit.training.optimizers import Optimizer, on_source_side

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
        self._weights: dict[str, Tensor] = dict(self.network.named_parameters())
        self.on_gradient: Callable[[str, Tensor], None] | None = None  # It hears of gradients as each is finished.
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
        with ExitStack() as hooks:
            for name, weight in self._weights.items():
                if self.on_gradient and weight not in self._recorded:
                    hooks.enter_context(weight.register_hook(partial(self.on_gradient, name)))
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


class Buckets:
    """One step's gradients, summed over workers and then over ranks. Each optimizer's weights are a bucket.

    A bucket goes to the other ranks as soon as it is full, while the backward pass goes on (Li et al. 2020).
    """

    def __init__(self, optimizers: list[Optimizer], ranks: Ranks, shards: int) -> None:
        self._waiting = sorted(optimizers, key=_backward_order)
        self._ranks = ranks
        self._arrived: list[Gradients] = [{} for _ in range(shards)]
        self._totals: dict[Optimizer, Tensor] = {}
        self._pending: list[Work] = []
        self._lock = Lock()

    def arrive(self, shard: int, name: str, gradient: Tensor) -> None:
        with self._lock:
            self._arrived[shard][name] = gradient
            while self._waiting and all(self._waiting[0].shapes.keys() <= each.keys() for each in self._arrived):
                bucket = self._waiting.pop(0)
                self._totals[bucket] = self._add_up(bucket, self._arrived)
                self._pending += self._ranks.start_all_reduce([self._totals[bucket]])

    def finish(self, shards: list[Gradients], workers: Workers) -> dict[Optimizer, Tensor]:
        """Sum the buckets that are left, and wait for the other ranks."""
        totals = workers.map(lambda bucket: self._add_up(bucket, shards), self._waiting)
        self._ranks.wait(self._pending + self._ranks.start_all_reduce(totals))
        return self._totals | dict(zip(self._waiting, totals, strict=True))

    def _add_up(self, optimizer: Optimizer, shards: list[Gradients]) -> Tensor:
        # The order is fixed, so that the sum does not depend on which worker finished first.
        parts = list(map(optimizer.join, shards))
        if optimizer.takes_sparse and self._ranks.count == 1 and all(part.is_sparse for part in parts):
            return sum(parts[1:], parts[0]).float().coalesce()
        is_fresh = parts and len(optimizer.shapes) > 1  # Autograd may give one tensor for two weights.
        total = parts.pop(0).float() if is_fresh else optimizer.zeros()
        for part in parts:
            total += part.float() if part.is_sparse else part
        return total


def _backward_order(optimizer: Optimizer) -> tuple[bool, bool, bool]:
    name = next(iter(optimizer.shapes))
    return on_source_side(name), name != "output_embeddings", name == "source_embeddings"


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
        shards = min(count, len(share))
        buckets = Buckets(self.optimizers, self.ranks, shards)

        def run_shard(number: int) -> tuple[Tensor, Gradients]:
            replica = self.replicas[number]
            # With one rank there is nothing to send, and all the workers add up faster than the last one would.
            replica.on_gradient = partial(buckets.arrive, number) if self.ranks.count > 1 else None
            try:
                return self._accumulate(work, replica, share[number::count], seeds[number])
            finally:
                replica.on_gradient = None

        results = self.workers.map(run_shard, range(shards))
        totals = buckets.finish([gradients for _, gradients in results], self.workers)
        loss = sum((loss for loss, _ in results), self.optimizers[0].weight.new_zeros(()))
        self.ranks.all_reduce([loss])
        return loss, [totals[optimizer] for optimizer in self.optimizers]

    def _accumulate(
        self, work: ForwardBackward, replica: Replica, pairs: Sequence[Pair], seed: int
    ) -> tuple[Tensor, Gradients]:
        """Take one worker's shard in as many micro-batches as the settings or the memory call for."""
        tokens = len(pairs) * sum(max(map(len, side)) + 1 for side in zip(*pairs, strict=True))
        while True:
            count = min(len(pairs), max(self.min_micro_batches, math.ceil(tokens / self.max_tokens)))
            if count > 1:  # No gradient is whole until the last micro-batch.
                replica.on_gradient = None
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
