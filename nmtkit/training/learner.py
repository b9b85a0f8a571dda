"""One training step, shared out among the workers."""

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
from nmtkit.precision import in_dtype
from nmtkit.text.vocabulary import PAD
from nmtkit.training.loss import chunked_cross_entropy
from nmtkit.training.optimizers import rule_for
from nmtkit.training.sampling import Sample, VocabularySampler

Pair = tuple[list[int], list[int]]


class Learner:
    def __init__(
        self,
        network: Seq2Seq,
        config: TrainingConfig,
        hardware: Hardware,
        workers: Workers,
        sampler: VocabularySampler | None = None,
    ) -> None:
        self.config, self.device, self.workers, self.sampler = config, hardware.device, workers, sampler
        # Updates are too small for bf16, so they go to fp32 weights, of which the network that runs is a copy.
        self.master = network.to(hardware.device)
        self.network = in_dtype(self.master, hardware.dtype)
        self.weights = {name: weight.detach() for name, weight in self.master.named_parameters()}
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
        work = partial(self._gradients, dropout=dropout)
        losses, parts = zip(*self.workers.map(work, shares), strict=True)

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
        source, target = (padded(side, torch.device("cpu")) for side in zip(*pairs, strict=True))
        real = (target.flatten() != PAD).nonzero()[:, 0]
        sample = self.sampler.draw(target.numpy(), seed) if self.sampler else None
        source, target, real = (each.to(self.device) for each in (source, target, real))
        with dropping(dropout, seed, self.device):
            features, _ = self.network.features(previous_tokens(target), *self.network.start(source))  # [B, T, D]
        loss = self._loss(features.flatten(0, 1).index_select(0, real), target.flatten()[real], sample)
        # Not `backward`, which would have the workers race to add to the same `.grad`.
        gradients = torch.autograd.grad(loss, list(self._running.values()), materialize_grads=True)
        return loss.detach(), dict(zip(self._running, gradients, strict=True))

    def _loss(self, features: Tensor, targets: Tensor, sample: Sample | None) -> Tensor:
        """Of `features` [M, D] for `targets` [M], over the whole vocabulary or a sample of it."""
        weight, bias, share = self.network.output_weight, self.network.output_bias, self.config.label_smoothing
        if sample is None:
            smoothing = torch.full(bias.shape, share / len(bias), device=self.device)
            return chunked_cross_entropy(features, weight, bias, targets, smoothing)
        # A sampled token takes the probability of all that it stands for, in the prediction and in the smoothing.
        tokens = torch.as_tensor(sample.tokens, device=self.device)
        stands_for = torch.as_tensor(sample.stands_for, dtype=torch.float32, device=self.device)
        boost, smoothing = stands_for.log(), share * stands_for / stands_for.sum()
        rows = weight.index_select(0, tokens), (bias[tokens] + boost).to(bias.dtype)
        loss = chunked_cross_entropy(features, *rows, torch.searchsorted(tokens, targets), smoothing)
        return loss + len(targets) * smoothing @ boost  # a constant, which keeps the loss on the full softmax's scale

    def _refresh(self, name: str) -> None:
        if self._running[name].dtype != torch.float32:
            self._running[name].detach().copy_(self.weights[name])
