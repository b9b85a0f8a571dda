"""How the learning rate and dropout move over a run."""

import math

from nmtkit.config import TrainingConfig

HALVINGS = 5


def rate_factor(config: TrainingConfig, step: int, progress: float) -> float:
    """The share of the full learning rate at `step` (from 0), when `progress` (0 to 1) of the budget is spent."""
    warmup = min(1.0, (step + 1) / (config.warmup_steps + 1))
    decayed = (progress - config.decay_from) / (1 - config.decay_from)
    if decayed < 0:
        return warmup
    if config.schedule == "halving":
        return warmup * 0.5 ** (1 + math.floor(HALVINGS * decayed + 1e-9))
    return warmup * (1 - decayed)


def dropout_rate(config: TrainingConfig, epochs_done: float) -> float:
    """Dropout may come in gradually: it slows learning, and text seen only once or twice cannot be overfitted."""
    return config.dropout * (min(1.0, epochs_done / config.dropout_ramp_epochs) if config.dropout_ramp_epochs else 1)
