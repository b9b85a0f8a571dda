"""One training step, shared out among the ranks and their workers."""

import copy
import logging
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from nmtkit.backends.devices import Hardware, Workers
from nmtkit.backends.precision import in_dtype
from nmtkit.config.settings import TrainingConfig
from nmtkit.errors import is_out_of_memory
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.training.batches import Pair
from nmtkit.training.distributed import Ranks
from nmtkit.training.loss import Objective, VocabularySampler
from nmtkit.training.optimizers import rule_for
from nmtkit.training.schedule import Rates

log = logging.getLogger(__name__)

Gradients = dict[str, Tensor]


class Learner:
    def __init__(
        self,
        network: Seq2Seq,
        config: TrainingConfig,
        hardware: Hardware,
        workers: Workers,
        sampler: VocabularySampler | None = None,
        ranks: Ranks | None = None,
        token_limit: float = math.inf,
    ) -> None:
        """A worker takes its share of a batch in parts of at most `token_limit` source and target tokens."""
        self.config, self.workers, self.ranks, self.token_limit = config, workers, ranks or Ranks(), token_limit
        # Updates are too small for bf16, so they go to fp32 weights, of which the network that runs is a copy.
        self.master = network.to(hardware.device)
        self.network = in_dtype(self.master, hardware.dtype)
        # What is validated and saved: the latest weights, or their average.
        self.result = self.master if config.average_from is None else copy.deepcopy(self.master)
        self.weights = {name: weight.detach() for name, weight in self.master.named_parameters()}
        self._averaged_steps = torch.zeros(())
        self._objective = Objective(self.network, config, hardware.device, sampler)
        self._running = dict(self.network.named_parameters())
        self._rules = {name: rule_for(name, weight, config) for name, weight in self.weights.items()}
        self._costliest_first = sorted(
            self.weights, key=lambda name: (name.endswith("_embeddings"), -self.weights[name].numel())
        )

    def step(self, pairs: Sequence[Pair], rates: Rates, seed: Sequence[int]) -> Tensor:
        """Learn from a batch, and give its summed loss: NaN if the gradient was not finite, and so was left out."""
        loss, totals = self._gradients(pairs, rates, seed)
        units = len(pairs) if self.config.batch_unit == "sentences" else sum(len(target) + 1 for _, target in pairs)
        norms = self.workers.map(lambda total: _numbers(total).norm(), totals.values())
        norm = torch.stack(norms).norm() / units
        finite = (loss + norm).isfinite()
        scale = self.config.clip_norm / norm.clamp(min=self.config.clip_norm) / units

        def update(name: str) -> None:
            gradient = totals[name]
            _numbers(gradient).mul_(scale)
            # To ask a GPU whether it is finite would be to wait for it, so there a bad gradient counts as zero.
            self._rules[name].update(gradient if finite.is_cpu else gradient.where(finite, 0), rates.learning)
            self._refresh(name)

        if not finite.is_cpu or finite:
            self.workers.map(update, self._costliest_first)
        if self.result is not self.master:
            self._average(rates.averaging)
        return loss.where(finite, torch.nan)

    def state(self) -> dict[str, Tensor]:
        """The weights and the optimiser's memory: the tensors themselves, not copies."""
        memory = {f"{name}/{key}": value for name, rule in self._rules.items() for key, value in rule.state.items()}
        if self.result is not self.master:
            memory |= {f"{name}/average": weight for name, weight in self.result.state_dict().items()}
            memory["averaged_steps"] = self._averaged_steps
        return self.weights | memory

    def restore(self, saved: dict[str, Tensor], names: Sequence[str] | None = None) -> None:
        """All of the state, or the part with those `names`."""
        state = self.state()
        for name in names or state:
            if state[name].shape != saved[name].shape:
                raise ValueError(f"{name} has another shape")
            state[name].copy_(saved[name])
        self.workers.map(self._refresh, self.weights)

    def align(self) -> None:
        """Take the leading rank's state."""
        self.ranks.copy_leaders(self.state().values())
        self.workers.map(self._refresh, self.weights)

    def _gradients(self, pairs: Sequence[Pair], rates: Rates, seed: Sequence[int]) -> tuple[Tensor, Gradients]:
        ranks, count = self.ranks, self.ranks.count * self.workers.count
        seeds = np.random.SeedSequence(seed).generate_state(count).tolist()
        shares = [(pairs[share::count], seeds[share]) for share in range(ranks.rank, count, ranks.count)]
        parts = self.workers.map(lambda share: self._accumulate(*share, rates), (s for s in shares if s[0]))

        def add_up(name: str) -> Tensor:
            # In a fixed order, so that the sum does not depend on which worker finished first.
            found = [gradients[name] for _, gradients in parts]
            if self._rules[name].takes_rows and ranks.count == 1 and all(each.is_sparse for each in found):
                return sum(found[1:], found[0]).float().coalesce()
            total = torch.zeros_like(self.weights[name])
            for gradient in found:
                total += gradient.float() if gradient.is_sparse else gradient
            return total

        totals = dict(zip(self._costliest_first, self.workers.map(add_up, self._costliest_first), strict=True))
        loss = sum((loss for loss, _ in parts), self.master.output_bias.new_zeros(()))
        ranks.add_up([loss, *totals.values()])
        return loss, totals

    def _accumulate(self, pairs: Sequence[Pair], seed: int, rates: Rates) -> tuple[Tensor, Gradients]:
        """One worker's share, in as many parts as the settings or the memory call for."""
        tokens = len(pairs) * sum(max(map(len, side)) + 1 for side in zip(*pairs, strict=True))
        while True:
            count = min(len(pairs), max(self.config.accumulation, math.ceil(tokens / self.token_limit)))
            try:
                loss, totals = self._objective.gradients(pairs[::count], rates, seed)
                for part in range(1, count):
                    more, gradients = self._objective.gradients(pairs[part::count], rates, seed + 2 * part)
                    loss, totals = (
                        loss + more,
                        {name: totals[name].float() + gradients[name].float() for name in totals},
                    )
                return loss, totals
            except (MemoryError, RuntimeError) as error:
                if count == len(pairs) or not is_out_of_memory(error):
                    raise
                self.token_limit = min(self.token_limit, tokens / count / 2)
                log.info(f"out of memory: taking batches in parts of {self.token_limit:,.0f} tokens")

    def _average(self, started: bool) -> None:
        """Make `result` the mean of the weights after each step since averaging `started`."""
        self._averaged_steps += started
        share = 1 / max(1.0, float(self._averaged_steps))
        pairs = zip(self.result.parameters(), self.weights.values(), strict=True)
        self.workers.map(lambda pair: pair[0].detach().lerp_(pair[1], share), pairs)

    def _refresh(self, name: str) -> None:
        if self._running[name].dtype != torch.float32:
            self._running[name].detach().copy_(self.weights[name])


def _numbers(gradient: Tensor) -> Tensor:
    return gradient.values() if gradient.is_sparse else gradient
