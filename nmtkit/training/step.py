"""One training step, and the state that it changes."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from nmtkit.backends.devices import Hardware
from nmtkit.backends.speedups import ready_to_run
from nmtkit.backends.workers import Workers
from nmtkit.config.settings import TrainingConfig
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.training.batches import Pair, target_tokens
from nmtkit.training.data_parallel import DataParallel, Gradients, Replica
from nmtkit.training.distributed import Ranks
from nmtkit.training.loss import Criterion, VocabularySampler
from nmtkit.training.optimizers import Optimizer, optimizers_for
from nmtkit.training.schedule import Hyperparameters

SYNC_STEPS = 1000  # Unlike processors round differently, so the ranks' weights would drift apart.


def train_step(state: "TrainState", batch: Sequence[Pair], hyperparameters: Hyperparameters, step: int) -> Tensor:
    """Learn from a batch, of which each rank is given its own share, and give its summed loss.

    That is NaN if the gradient was not finite, and so was skipped.
    """
    config = state.config
    state.synchronize(step)

    def forward_backward(replica: Replica, pairs: Sequence[Pair], seed: int) -> tuple[Tensor, Gradients]:
        # 1. Compute the loss.
        network = replica.begin(hyperparameters.dropout, seed)
        loss = state.criterion(network, pairs, hyperparameters.teacher_forcing, seed)
        # 2. Compute its gradient.
        return loss.detach(), replica.backward(loss)

    loss, gradients = state.parallel.sum(forward_backward, batch, [*state.seed, step])

    # 3. Average the gradient over the batch, and clip its norm (Pascanu et al. 2013).
    batch_size = state.ranks.total(len(batch) if config.batch_unit == "sentences" else target_tokens(batch))
    norms = state.workers.map(lambda gradient: _values(gradient).norm(), gradients)
    norm = torch.stack(norms).norm() / batch_size
    scale = config.clip_norm / norm.clamp(min=config.clip_norm) / batch_size
    finite = (loss + norm).isfinite()

    # 4. Update the weights.
    def update(job: tuple[Optimizer, Tensor]) -> None:
        optimizer, gradient = job
        _values(gradient).mul_(scale)
        if not finite.is_cpu:  # To ask a GPU whether it is finite would be to wait for it.
            gradient = gradient.where(finite, 0)
        optimizer.update(gradient, hyperparameters.lr_factor)
        state.refresh(optimizer)

    if not finite.is_cpu or finite:
        state.workers.map(update, zip(state.optimizers, gradients, strict=True))
    state.update_average(hyperparameters.averaging)
    return loss.where(finite, torch.nan)


class TrainState:
    """A network's weights and its optimizers. Every rank has a copy, and takes the same steps."""

    def __init__(
        self,
        network: Seq2Seq,
        config: TrainingConfig,
        hardware: Hardware,
        workers: Workers,
        *,
        seed: Sequence[int] = (),
        sampler: VocabularySampler | None = None,
        ranks: Ranks | None = None,
        max_tokens: float = math.inf,
    ) -> None:
        self.config = config
        self.workers = workers
        self.seed = seed
        self.ranks = ranks or Ranks()
        self.criterion = Criterion(config.label_smoothing, hardware.device, sampler)

        # Updates are too small for bf16, so they go to fp32 master weights, of which the network that runs is a copy.
        master = network.to(hardware.device)
        self.network = ready_to_run(master, hardware.dtype)
        # This is what is validated and saved: the latest weights, or their average.
        self.result = master if config.average_from is None else copy.deepcopy(master)
        # Ranks sum their gradients group by group, the decoder's first. Their groups may not depend on their cores.
        alone = self.ranks.count == 1
        parts = workers.count if alone else 1
        self.optimizers = optimizers_for(dict(master.named_parameters()), config, hardware.dtype, parts, not alone)
        self.weights = {name: weight.detach() for name, weight in master.named_parameters()}
        self._running = {} if self.network is master else self.network.state_dict()
        averages = dict(self.result.named_parameters())
        self._averages = {} if self.result is master else {group: group.adopt(averages) for group in self.optimizers}
        self._averaged_steps = torch.zeros(())
        self._synchronized = False

        self.parallel = DataParallel(
            replicas=[Replica(self.network) for _ in range(workers.count)],
            workers=workers,
            ranks=self.ranks,
            optimizers=self.optimizers,
            min_micro_batches=config.accumulation,
            max_tokens=max_tokens,
        )

    def state_dict(self) -> dict[str, Tensor]:
        """Give all that resuming needs. These are the tensors themselves, not copies."""
        tensors = dict(self.weights)
        for optimizer in self.optimizers:
            for key, joined in optimizer.state.items():
                tensors |= {f"{name}/{key}": part for name, part in optimizer.split(joined).items()}
        if self.config.average_from is not None:
            tensors |= {f"{name}/average": weight for name, weight in self.result.state_dict().items()}
            tensors["averaged_steps"] = self._averaged_steps
        return tensors

    def load(self, saved: dict[str, Tensor], names: Sequence[str] | None = None) -> None:
        """Load all of the state, or the part with those `names`."""
        tensors = self.state_dict()
        for name in names or tensors:
            if tensors[name].shape != saved[name].shape:
                raise ValueError(f"{name} has another shape")
            tensors[name].copy_(saved[name])
        self.workers.map(self.refresh, self.optimizers)

    def synchronize(self, step: int) -> None:
        """Take rank 0's state, before the first step and now and then after it."""
        if not self._synchronized or step % SYNC_STEPS == 0:
            self.ranks.broadcast(self.state_dict().values())
            self.workers.map(self.refresh, self.optimizers)
            self._synchronized = True

    def refresh(self, optimizer: Optimizer) -> None:
        """Copy an optimizer's master weights to the network that runs, which keeps its own layout."""
        if self._running:
            parts = [self._running[name].view(-1) for name in optimizer.shapes]
            joined = optimizer.weight.view(-1).to(parts[0].dtype)
            torch.split_with_sizes_copy(joined, list(map(len, parts)), out=parts)

    def update_average(self, started: bool) -> None:
        """Make `result` the mean of the weights after each step since averaging `started`."""
        if self.config.average_from is not None:
            self._averaged_steps += started
            fraction = 1 / max(1.0, float(self._averaged_steps))
            self.workers.map(lambda group: self._averages[group].lerp_(group.weight, fraction), self.optimizers)


def _values(gradient: Tensor) -> Tensor:
    return gradient.values() if gradient.is_sparse else gradient
