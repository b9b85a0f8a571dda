"""One training step, and the state that it changes."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from nmtkit.backends.devices import Hardware
from nmtkit.backends.speedups import in_dtype
from nmtkit.backends.workers import Workers
from nmtkit.config.settings import TrainingConfig
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.training.batches import Pair, target_tokens
from nmtkit.training.data_parallel import DataParallel, Gradients, Replica
from nmtkit.training.distributed import Ranks
from nmtkit.training.loss import Criterion, VocabularySampler
from nmtkit.training.optimizers import optimizer_for
from nmtkit.training.schedule import Hyperparameters

SYNC_STEPS = 1000  # Unlike processors round differently, so the ranks' weights would drift apart.


def train_step(state: "TrainState", batch: Sequence[Pair], hyperparameters: Hyperparameters, step: int) -> Tensor:
    """Learn from a batch, and give its summed loss. That is NaN if the gradient was not finite, and so was skipped."""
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
    batch_size = len(batch) if config.batch_unit == "sentences" else target_tokens(batch)
    norms = state.workers.map(lambda gradient: _values(gradient).norm(), gradients.values())
    norm = torch.stack(norms).norm() / batch_size
    scale = config.clip_norm / norm.clamp(min=config.clip_norm) / batch_size
    finite = (loss + norm).isfinite()

    # 4. Update the weights.
    def update(name: str) -> None:
        gradient = gradients[name]
        _values(gradient).mul_(scale)
        if not finite.is_cpu:  # To ask a GPU whether it is finite would be to wait for it.
            gradient = gradient.where(finite, 0)
        state.optimizers[name].update(gradient, hyperparameters.lr_factor)
        state.refresh(name)

    if not finite.is_cpu or finite:
        state.workers.map(update, gradients)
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
        self.network = in_dtype(master, hardware.dtype)
        self.weights = {name: weight.detach() for name, weight in master.named_parameters()}
        self.optimizers = {name: optimizer_for(name, weight, config) for name, weight in self.weights.items()}
        self._running_weights = dict(self.network.named_parameters())
        # This is what is validated and saved: the latest weights, or their average.
        self.result = master if config.average_from is None else copy.deepcopy(master)
        self._averaged_steps = torch.zeros(())
        self._synchronized = False

        # With the costliest weights first, the workers finish together.
        by_cost = sorted(self.weights.items(), key=lambda item: (item[0].endswith("_embeddings"), -item[1].numel()))
        self.parallel = DataParallel(
            replicas=[Replica(self.network) for _ in range(workers.count)],
            workers=workers,
            ranks=self.ranks,
            weights=dict(by_cost),
            may_stay_sparse={name for name, optimizer in self.optimizers.items() if optimizer.takes_sparse},
            min_micro_batches=config.accumulation,
            max_tokens=max_tokens,
        )

    def state_dict(self) -> dict[str, Tensor]:
        """Give all that resuming needs. These are the tensors themselves, not copies."""
        tensors = dict(self.weights)
        for name, optimizer in self.optimizers.items():
            tensors |= {f"{name}/{key}": value for key, value in optimizer.state.items()}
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
        self.workers.map(self.refresh, self.weights)

    def synchronize(self, step: int) -> None:
        """Take rank 0's state, before the first step and now and then after it."""
        if not self._synchronized or step % SYNC_STEPS == 0:
            self.ranks.broadcast(self.state_dict().values())
            self.workers.map(self.refresh, self.weights)
            self._synchronized = True

    def refresh(self, name: str) -> None:
        """Copy a master weight to the network that runs."""
        if self._running_weights[name].dtype != torch.float32:
            self._running_weights[name].detach().copy_(self.weights[name])

    def update_average(self, started: bool) -> None:
        """Make `result` the mean of the weights after each step since averaging `started`."""
        if self.config.average_from is not None:
            self._averaged_steps += started
            fraction = 1 / max(1.0, float(self._averaged_steps))
            pairs = zip(self.result.parameters(), self.weights.values(), strict=True)
            self.workers.map(lambda pair: pair[0].detach().lerp_(pair[1], fraction), pairs)


def _values(gradient: Tensor) -> Tensor:
    return gradient.values() if gradient.is_sparse else gradient
