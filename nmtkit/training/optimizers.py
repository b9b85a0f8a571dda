"""Update rules. Each serves one weight, so that workers can update different weights side by side."""

from typing import Protocol

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from nmtkit.config import TrainingConfig


class Rule(Protocol):
    state: dict[str, Tensor]  # all that resuming needs

    def update(self, gradient: Tensor, rate_factor: float) -> None: ...


def rule_for(name: str, weight: Tensor, config: TrainingConfig) -> Rule:
    if config.optimizer == "sgd":
        return Sgd(weight, config)
    hidden_matrix = weight.dim() == 2 and not name.endswith("_embeddings")
    return Muon(weight, config) if config.optimizer == "muon" and hidden_matrix else AdamW(weight, config)


class Sgd:
    def __init__(self, weight: Tensor, config: TrainingConfig) -> None:
        self.weight, self.config = weight, config
        self.state: dict[str, Tensor] = {}

    def update(self, gradient: Tensor, rate_factor: float) -> None:
        _descend(self.weight, gradient, rate_factor * self.config.learning_rate, self.config.weight_decay)


class AdamW:
    def __init__(self, weight: Tensor, config: TrainingConfig) -> None:
        self.weight, self.config = weight, config
        self.state = {
            "mean": torch.zeros_like(weight),
            "square": torch.zeros_like(weight),
            "steps": weight.new_zeros(()),
        }

    def update(self, gradient: Tensor, rate_factor: float) -> None:
        adamw(
            [self.weight],
            [gradient],
            exp_avgs=[self.state["mean"]],
            exp_avg_sqs=[self.state["square"]],
            max_exp_avg_sqs=[],
            state_steps=[self.state["steps"]],
            lr=rate_factor * self.config.learning_rate,
            weight_decay=self.config.weight_decay if self.weight.dim() > 1 else 0.0,
            beta1=0.9,
            beta2=0.98,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
            fused=True,
        )


class Muon:
    """Nesterov momentum, made orthogonal so that a matrix learns in all its directions alike (Jordan et al. 2024).

    `torch.optim.Muon` always iterates in bf16, which is very slow on a CPU without it.
    """

    def __init__(self, weight: Tensor, config: TrainingConfig) -> None:
        self.weight, self.config = weight, config
        self.state = {"momentum": torch.zeros_like(weight)}

    def update(self, gradient: Tensor, rate_factor: float) -> None:
        beta = self.config.muon_momentum
        direction = orthogonalize(gradient.lerp_(self.state["momentum"].lerp_(gradient, 1 - beta), beta))
        direction *= 0.2 * max(self.weight.shape) ** 0.5  # elements the size of AdamW's, so that their rates compare
        _descend(self.weight, direction, rate_factor * self.config.muon_learning_rate, self.config.weight_decay)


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
    bound = square.norm().sqrt().clamp(min=1e-10)  # on the Gram matrix's greatest eigenvalue, and a tight one
    gram, square = gram / bound, square / bound**2
    product = None  # the result so far is matrix @ product / √bound, and `gram` is its Gram matrix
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
    weight.mul_(1 - rate * decay).sub_(direction, alpha=rate)
