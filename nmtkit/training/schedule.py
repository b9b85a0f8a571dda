"""How the learning rate, dropout and teacher forcing move over a run."""

import math
from typing import NamedTuple

from nmtkit.config.settings import TrainingConfig

HALVINGS = 5
SIGMOID_DELAY = 100  # This is k of Bengio et al., whose inverse sigmoid starts at k / (k + 1).


def lr_factor(config: TrainingConfig, step: int, progress: float) -> float:
    """Give the fraction of the full learning rate at `step` (from 0), with `progress` (0 to 1) of the budget spent."""
    warmup = min(1.0, (step + 1) / (config.warmup_steps + 1))
    decayed = (progress - config.decay_from) / (1 - config.decay_from)
    if decayed < 0 or config.schedule == "constant":
        return warmup
    if config.schedule == "halving":
        return warmup * 0.5 ** (1 + math.floor(HALVINGS * decayed + 1e-9))
    return warmup * (1 - decayed)


def dropout_rate(config: TrainingConfig, epochs_done: float) -> float:
    """Dropout may come in gradually: it slows learning, and text seen only once or twice cannot be overfitted."""
    epochs_done += config.dropout_start_epochs
    return config.dropout * (min(1.0, epochs_done / config.dropout_ramp_epochs) if config.dropout_ramp_epochs else 1)


def teacher_forcing_ratio(config: TrainingConfig, progress: float) -> float:
    """Give the probability that the decoder reads the gold previous token, not its own (Bengio et al. 2015)."""
    final = config.final_teacher_forcing
    k = SIGMOID_DELAY
    return {
        "always": 1.0,
        "linear": 1 - (1 - final) * progress,
        "exponential": final**progress,
        "inverse_sigmoid": k / (k + (k * (1 - final) / final) ** progress),
        "never": 0.0,
    }[config.teacher_forcing]


class Hyperparameters(NamedTuple):
    """The values that change from step to step."""

    lr_factor: float  # It multiplies the full learning rate.
    dropout: float = 0
    teacher_forcing: float = 1
    averaging: bool = False

    @classmethod
    def at(cls, config: TrainingConfig, step: int, progress: float, epochs_done: float) -> "Hyperparameters":
        return cls(
            lr_factor=lr_factor(config, step, progress),
            dropout=dropout_rate(config, epochs_done),
            teacher_forcing=teacher_forcing_ratio(config, progress),
            averaging=config.average_from is not None and progress >= config.average_from,
        )
