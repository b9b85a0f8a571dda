"""One training step, shared out among the workers."""

import copy
import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from nmtkit.config import TrainingConfig
from nmtkit.hardware import Hardware, Workers
from nmtkit.interface import padded, previous_tokens
from nmtkit.models.dropout import dropping
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.text.vocabulary import PAD
from nmtkit.training.loss import chunked_cross_entropy
from nmtkit.training.optimizers import rule_for

Pair = tuple[list[int], list[int]]


class Learner:
    def __init__(self, network: Seq2Seq, config: TrainingConfig, hardware: Hardware, workers: Workers) -> None:
        self.config, self.device, self.workers = config, hardware.device, workers
        # Updates are too small for bf16, so they go to fp32 weights, of which the network that runs is a copy.
        master = network.to(hardware.device)
        self.network = master if hardware.dtype == torch.float32 else copy.deepcopy(master).to(hardware.dtype)
        self.weights = {name: weight.detach() for name, weight in master.named_parameters()}
        self._running = dict(self.network.named_parameters())
        self._rules = {name: rule_for(name, weight, config) for name, weight in self.weights.items()}
        self._costliest_first = sorted(
            self.weights, key=lambda name: (name.endswith("_embeddings"), -self.weights[name].numel())
        )

    def step(self, pairs: Sequence[Pair], rate_factor: float, dropout: float, seed: Sequence[int]) -> float | None:
        """Learn from a batch, and give its summed loss. A non-finite gradient changes nothing, and gives None."""
        count = min(self.workers.count, len(pairs))
        seeds = np.random.SeedSequence(seed).generate_state(count).tolist()
        shares = [(pairs[worker::count], seeds[worker]) for worker in range(count)]
        losses, parts = zip(*self.workers.map(partial(self._gradients, dropout=dropout), shares), strict=True)

        def add_up(name: str) -> tuple[Tensor, Tensor]:
            # In a fixed order, so that the sum does not depend on which worker finished first.
            total = parts[0][name].to(torch.float32, memory_format=torch.contiguous_format, copy=True)
            for part in parts[1:]:
                total += part[name]
            return total, total.norm()

        gradients, norms = zip(*self.workers.map(add_up, self._costliest_first), strict=True)
        units = len(pairs) if self.config.batch_unit == "sentences" else sum(len(target) + 1 for _, target in pairs)
        loss, norm = float(sum(losses)), float(torch.stack(norms).norm()) / units
        if not math.isfinite(loss + norm):
            return None
        scale = self.config.clip_norm / max(norm, self.config.clip_norm) / units

        def update(job: tuple[str, Tensor]) -> None:
            name, gradient = job
            self._rules[name].update(gradient.mul_(scale), rate_factor)
            self._refresh(name)

        self.workers.map(update, zip(self._costliest_first, gradients, strict=True))
        return loss

    def state(self) -> dict[str, Tensor]:
        """The weights and the optimiser's memory: the tensors themselves, not copies."""
        memory = {f"{name}/{key}": value for name, rule in self._rules.items() for key, value in rule.state.items()}
        return self.weights | memory

    def restore(self, saved: dict[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(saved[name])
        for name in self.weights:
            self._refresh(name)

    def _gradients(self, share: tuple[Sequence[Pair], int], dropout: float) -> tuple[Tensor, dict[str, Tensor]]:
        pairs, seed = share
        source, target = (padded(side, self.device) for side in zip(*pairs, strict=True))
        network = self.network
        with dropping(dropout, seed, self.device):
            features, _ = network.features(previous_tokens(target), *network.start(source))  # [B, T, D]
        real = (target.flatten() != PAD).nonzero()[:, 0]
        loss = chunked_cross_entropy(
            features.flatten(0, 1).index_select(0, real),
            network.output_weight,
            network.output_bias,
            target.flatten()[real],
            self.config.label_smoothing,
        )
        # Not `backward`, which would have the workers race to add to the same `.grad`.
        gradients = torch.autograd.grad(loss, list(self._running.values()), materialize_grads=True)
        return loss.detach(), dict(zip(self._running, gradients, strict=True))

    def _refresh(self, name: str) -> None:
        if self._running[name].dtype != torch.float32:
            self._running[name].detach().copy_(self.weights[name])
