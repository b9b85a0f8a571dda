"""How the learning rate and dropout move over a run, and how long a run is when the user does not say."""

import math

from nmtkit.config import Budget, TrainingConfig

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


def default_budget(target_tokens: int) -> Budget:
    """Fewer passes over more text: 12 for half a million tokens, 3 for 16 million."""
    return Budget(epochs=min(40, max(2, round(12 * (500_000 / target_tokens) ** 0.4))))
