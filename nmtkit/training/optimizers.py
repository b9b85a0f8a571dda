"""Optimizers. Each serves a group of weights as one tensor, and workers update different groups side by side."""

import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby

import torch
from torch import Tensor
from torch.optim.adadelta import adadelta
from torch.optim.adam import adam

from nmtkit.config.settings import TrainingConfig

LARGE_TABLE = 40_000  # This is more rows than any BPE vocabulary that is chosen by default.
MIN_HALVED = 128  # Muon takes a narrower matrix whole.
MAX_ROW_GAIN = 1000  # A row of Muon's update that needs more than this has next to no gradient.
BETA_1 = 0.9
BETA_2 = 0.98
EPSILON = 1e-8


class Optimizer:
    takes_sparse = False  # It says whether a table's gradient may be sparse.

    def __init__(self, weights: Mapping[str, Tensor], config: TrainingConfig, dtype: torch.dtype) -> None:
        """The `weights` move into one tensor. `dtype` is the hardware's fast one, for any products."""
        self.shapes = {name: weight.shape for name, weight in weights.items()}
        self.weight = self.adopt(weights)
        self.config = config
        self.dtype = dtype
        self.state = self.initial_state()  # This is all that resuming needs.

    def join(self, tensors: Mapping[str, Tensor]) -> Tensor:
        """Lay this group's part of `tensors` end to end. One that is a group of its own stays as it is."""
        own = [tensors[name] for name in self.shapes]
        return own[0] if len(own) == 1 else torch.cat([each.flatten() for each in own])

    def split(self, joined: Tensor) -> dict[str, Tensor]:
        """Undo `join`, with views. A count of steps belongs to all."""
        if len(self.shapes) == 1 or not joined.dim():
            return dict.fromkeys(self.shapes, joined)
        parts = joined.split([shape.numel() for shape in self.shapes.values()])
        return {name: part.view(shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)}

    @torch.no_grad()
    def adopt(self, weights: Mapping[str, Tensor]) -> Tensor:
        """Join this group's part of a network's `weights`, and make them views of the result."""
        joined = self.join(weights).detach()
        for name, view in self.split(joined).items():
            weights[name].data = view
        return joined

    def initial_state(self) -> dict[str, Tensor]:
        return {}

    def zeros(self) -> Tensor:
        return self.weight.new_zeros(self.weight.shape)  # `zeros_like` is slow to start on the meta device.

    def update(self, gradient: Tensor, lr_factor: float) -> None:
        raise NotImplementedError


def optimizer_type(name: str, weight: Tensor, config: TrainingConfig) -> type[Optimizer]:
    table = name.endswith("_embeddings")
    if config.optimizer == "muon" and weight.dim() == 2 and not table:
        return Muon
    if config.large_tables_by_row and config.optimizer in ("muon", "adamw") and table and len(weight) > LARGE_TABLE:
        return RowAdam
    return {"sgd": Sgd, "adadelta": Adadelta}.get(config.optimizer, Adam)


def on_source_side(name: str) -> bool:
    """Whether it is one of the weights that the backward pass reaches last."""
    return name.startswith(("source_", "encoder."))


def optimizers_for(
    weights: Mapping[str, Tensor],
    config: TrainingConfig,
    dtype: torch.dtype = torch.float32,
    workers: int = 1,
    by_side: bool = False,
) -> list[Optimizer]:
    """Group weights that are updated alike. The costliest groups come first, so that the workers finish together."""
    groups = defaultdict(list)
    for name, weight in sorted(weights.items(), key=lambda item: item[1].shape):
        kind = optimizer_type(name, weight, config)
        alike = name if name.endswith("_embeddings") else _block_side(weight) if kind is Muon else weight.dim() > 1
        groups[kind, alike, by_side and on_source_side(name)].append(name)
    optimizers = []
    for (kind, *_), names in groups.items():
        parts = min(len(names), workers if weights[names[0]].dim() > 1 else 1)
        optimizers += [kind({name: weights[name] for name in names[n::parts]}, config, dtype) for n in range(parts)]
    return sorted(optimizers, key=lambda each: (type(each) is not Muon, -each.weight.numel()))


class Sgd(Optimizer):
    takes_sparse = True

    def update(self, gradient: Tensor, lr_factor: float) -> None:
        _descend(self.weight, gradient, lr_factor * self.config.learning_rate, self.config.weight_decay)


class RowAdam(Optimizer):
    """Adam with no momentum or weight decay. A row with no gradient then stays as it is, and can be left untouched."""

    takes_sparse = True

    def initial_state(self) -> dict[str, Tensor]:
        weight = self.weight
        return {
            "square": self.zeros(),
            "touched": weight.new_zeros(len(weight), 1),
            "steps": torch.zeros(()),
        }

    def update(self, gradient: Tensor, lr_factor: float) -> None:
        rows, values = (gradient.indices()[0], gradient.values()) if gradient.is_sparse else (slice(None), gradient)
        step = float(self.state["steps"].add_(1))
        square = self.state["square"][rows] * BETA_2 ** (step - self.state["touched"][rows])
        self.state["square"][rows] = square.addcmul_(values, values, value=1 - BETA_2)
        self.state["touched"][rows] = step
        size = square.div_(1 - BETA_2**step).sqrt_().add_(EPSILON)
        self.weight[rows] -= lr_factor * self.config.learning_rate * values / size


class Adam(Optimizer):
    """Kingma and Ba 2015. As AdamW, its weight decay does not pass through the gradient."""

    def initial_state(self) -> dict[str, Tensor]:
        return {
            "mean": self.zeros(),
            "square": self.zeros(),
            "steps": self.weight.new_zeros(()),
        }

    def update(self, gradient: Tensor, lr_factor: float) -> None:
        adam(
            [self.weight],
            [gradient],
            exp_avgs=[self.state["mean"]],
            exp_avg_sqs=[self.state["square"]],
            max_exp_avg_sqs=[],
            state_steps=[self.state["steps"]],
            lr=lr_factor * self.config.learning_rate,
            weight_decay=self.config.weight_decay if any(len(shape) > 1 for shape in self.shapes.values()) else 0.0,
            decoupled_weight_decay=self.config.optimizer != "adam",
            beta1=BETA_1,
            beta2=BETA_2,
            eps=EPSILON,
            amsgrad=False,
            maximize=False,
            fused=True,
        )


class Adadelta(Optimizer):
    """Zeiler 2012, with the constants that Cho et al. and Bahdanau et al. used. Its usual learning rate is 1."""

    def initial_state(self) -> dict[str, Tensor]:
        return {
            "square": self.zeros(),
            "update_square": self.zeros(),
            "steps": torch.zeros(()),
        }

    def update(self, gradient: Tensor, lr_factor: float) -> None:
        adadelta(
            [self.weight],
            [gradient],
            square_avgs=[self.state["square"]],
            acc_deltas=[self.state["update_square"]],
            state_steps=[self.state["steps"]],
            lr=lr_factor * self.config.learning_rate,
            weight_decay=self.config.weight_decay,
            rho=0.95,
            eps=1e-6,
            maximize=False,
        )


class Muon(Optimizer):
    """Nesterov momentum, made orthogonal so that a matrix learns in all its directions alike (Jordan et al. 2024).

    `torch.optim.Muon` always iterates in bf16, which is very slow on a CPU without it.
    """

    def initial_state(self) -> dict[str, Tensor]:
        return {"momentum": self.zeros()}

    def update(self, gradient: Tensor, lr_factor: float) -> None:
        beta = self.config.muon_momentum
        direction = gradient.lerp_(self.state["momentum"].lerp_(gradient, 1 - beta), beta)
        runs = [(len(list(alike)), *shape) for shape, alike in groupby(self.shapes.values())]
        parts = direction.view(-1).split([count * rows * columns for count, rows, columns in runs])
        stacks = [part.view(run) for part, run in zip(parts, runs, strict=True)]  # Each is [matrices, rows, columns].
        blocks = [block for stack in stacks for block in _blocks(stack)]
        for block, orthogonal in zip(blocks, orthogonalize(blocks, self.dtype), strict=True):
            torch.mul(orthogonal, MAX_ROW_GAIN, out=block)
        # A tall matrix's rows are still uneven, so each neuron's is cut to one length (as in NorMuon, Li et al. 2025).
        # Its elements get the size of AdamW's, so that their learning rates compare.
        for stack in stacks:
            stack.flatten(0, 1).renorm_(p=2, dim=0, maxnorm=0.2 * stack.size(2) ** 0.5)
        _descend(self.weight, direction, lr_factor * self.config.muon_learning_rate, self.config.weight_decay)


def _block_side(matrices: Tensor) -> int:
    shorter = min(matrices.shape[-2:])
    return shorter if shorter < MIN_HALVED else math.ceil(shorter / 2)


def _blocks(stack: Tensor) -> list[Tensor]:
    """Give views that halve the shorter side. Muon learns as well on each half alone, for a third of the arithmetic.

    If that side is odd, the halves overlap by one.
    """
    shorter = 2 if stack.size(1) >= stack.size(2) else 1
    side = _block_side(stack)
    return [stack.narrow(shorter, start, side) for start in sorted({0, stack.size(shorter) - side})]


# Each (a, b, c) takes a singular value s to as + bs³ + cs⁵, and is the minimax fit to 1 over what the one before
# it leaves. Together they take [0.01, 1] into [0.72, 1.28].
_POLYNOMIALS = ((7.9424, -22.2873, 15.8239), (3.6168, -2.6555, 0.5127), (2.6681, -1.9508, 0.4363))


def orthogonalize(stacks: list[Tensor], dtype: torch.dtype = torch.float32) -> list[Tensor]:
    """Bring the singular values near to 1, by Newton-Schulz steps on the Gram matrices, which are smaller.

    Each stack is [matrices, rows, columns]. All have the same shorter side D, so the Gram matrices form one batch.
    """
    tall = [(stack if stack.size(1) >= stack.size(2) else stack.mT).to(dtype) for stack in stacks]
    gram = torch.cat([stack.mT @ stack for stack in tall])  # [G, D, D]
    trace = gram.diagonal(dim1=1, dim2=2).sum(dim=1).clamp(min=1e-36)[:, None, None]
    gram = gram / trace
    bound = torch.linalg.matrix_norm(gram @ gram, keepdim=True).sqrt().clamp(min=1e-2 / gram.size(1))
    gram = gram / bound  # The bound on its greatest eigenvalue is a tight one.
    product = None  # The result so far is matrix @ product / √(trace bound), and `gram` is its Gram matrix.
    for step, (a, b, c) in enumerate(_POLYNOMIALS, 1):
        factor = gram.baddbmm(gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        product = factor if product is None else product @ factor
        if step < len(_POLYNOMIALS):
            gram = factor @ gram @ factor
    assert product is not None
    products = (product / (trace.sqrt() * bound.sqrt())).split([len(stack) for stack in stacks])
    results = (stack @ factors for stack, factors in zip(tall, products, strict=True))
    return [result if result.shape == stack.shape else result.mT for result, stack in zip(results, stacks, strict=True)]


def _descend(weight: Tensor, direction: Tensor, rate: float, decay: float) -> None:
    if decay:
        weight.mul_(1 - rate * decay)
    weight.add_(direction, alpha=-rate)
