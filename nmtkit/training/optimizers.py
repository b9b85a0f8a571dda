"""Optimizers. Each serves one weight, so that workers can update different weights side by side."""

import torch
from torch import Tensor
from torch.optim.adadelta import adadelta
from torch.optim.adam import adam

from nmtkit.config.settings import TrainingConfig

LARGE_TABLE = 40_000  # This is more rows than any BPE vocabulary that is chosen by default.
BETA_1 = 0.9
BETA_2 = 0.98
EPSILON = 1e-8


class Optimizer:
    takes_sparse = False  # It says whether a gradient may be sparse.

    def __init__(self, weight: Tensor, config: TrainingConfig) -> None:
        self.weight = weight
        self.config = config
        self.state = self.initial_state()  # This is all that resuming needs.

    def initial_state(self) -> dict[str, Tensor]:
        return {}

    def zeros(self) -> Tensor:
        return self.weight.new_zeros(self.weight.shape)  # `zeros_like` is slow to start on the meta device.

    def update(self, gradient: Tensor, lr_factor: float) -> None:
        raise NotImplementedError


def optimizer_for(name: str, weight: Tensor, config: TrainingConfig) -> Optimizer:
    table = name.endswith("_embeddings")
    if config.optimizer == "muon" and weight.dim() == 2 and not table:
        return Muon(weight, config)
    if config.large_tables_by_row and config.optimizer in ("muon", "adamw") and table and len(weight) > LARGE_TABLE:
        return RowAdam(weight, config)
    return {"sgd": Sgd, "adadelta": Adadelta}.get(config.optimizer, Adam)(weight, config)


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
            weight_decay=self.config.weight_decay if self.weight.dim() > 1 else 0.0,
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
        direction = orthogonalize(gradient.lerp_(self.state["momentum"].lerp_(gradient, 1 - beta), beta))
        # Its elements get the size of AdamW's, so that their learning rates compare.
        direction *= 0.2 * max(self.weight.shape) ** 0.5
        _descend(self.weight, direction, lr_factor * self.config.muon_learning_rate, self.config.weight_decay)


# Each (a, b, c) takes a singular value s to as + bs³ + cs⁵, and is the minimax fit to 1 over what the one before
# it leaves. Together they take [0.01, 1] into [0.72, 1.28].
_POLYNOMIALS = ((7.9424, -22.2873, 15.8239), (3.6168, -2.6555, 0.5127), (2.6681, -1.9508, 0.4363))


def orthogonalize(matrix: Tensor) -> Tensor:
    """Bring the singular values near to 1, by Newton-Schulz steps on the Gram matrix, which is smaller."""
    if matrix.size(0) < matrix.size(1):
        return orthogonalize(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-20)
    gram = matrix.T @ matrix
    square = gram @ gram
    bound = square.norm().sqrt().clamp(min=1e-10)  # It is a tight bound on the Gram matrix's greatest eigenvalue.
    gram = gram / bound
    square = square / bound**2
    product = None  # The result so far is matrix @ product / √bound, and `gram` is its Gram matrix.
    for step, (a, b, c) in enumerate(_POLYNOMIALS, 1):
        factor = b * gram + c * square
        factor.diagonal().add_(a)
        product = factor if product is None else product @ factor
        if step < len(_POLYNOMIALS):
            gram = factor @ gram @ factor
            square = gram @ gram
    assert product is not None
    return matrix @ (product / bound.sqrt())


def _descend(weight: Tensor, direction: Tensor, rate: float, decay: float) -> None:
    if decay:
        weight.mul_(1 - rate * decay)
    weight.add_(direction, alpha=-rate)
