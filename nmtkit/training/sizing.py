"""Choosing what the user leaves open, from the corpus, the budget and the machine. Nothing here looks at a clock."""

import math

import torch

from nmtkit.config import Budget, Config
from nmtkit.corpus.sequences import Sequences
from nmtkit.hardware import Hardware

WIDTHS = 96, 128, 160, 192, 256, 320, 384, 512, 640, 768, 1024
REFERENCE_WIDTH, REFERENCE_TOKENS = 192, 7e6  # the best width for that much training; it grows as the cube root
USEFUL_EPOCHS = 40  # further passes over the same text do not pay for a wider network

# Nominal speeds are enough: twice the speed is worth only 15% more width.
OPERATIONS_PER_WIDTH_SQUARED = 220  # for each target token
CORE_FLOPS = {torch.float32: 50e9, torch.bfloat16: 120e9}
GPU_FLOPS = 3e12

BATCH_TOKENS = {"cpu": 2048, "cuda": 8192}
MIN_BATCH_TOKENS, MIN_STEPS = 512, 500
RATE_TIMES_WIDTH = 1.28

# Weights forget in 1 / (rate * decay) steps. If that is a few epochs, a small corpus cannot be learnt by heart.
MEMORY_EPOCHS, MEMORY_STEPS, MAX_WEIGHT_DECAY = 4, 1500, 0.6


def default_budget(target: Sequences) -> Budget:
    """Fewer passes over more text: 12 for half a million tokens, 3 for 16 million."""
    return Budget(epochs=min(40, max(2, round(12 * (500_000 / len(target.ids)) ** 0.4))))


def choose_settings(config: Config, target: Sequences, hardware: Hardware) -> dict[str, float]:
    """A value for each setting that may be `auto`."""
    budget, epoch_tokens = config.budget, len(target.ids) + len(target)
    flops = CORE_FLOPS[hardware.dtype] * hardware.cores if hardware.device.type == "cpu" else GPU_FLOPS
    usual_batch = BATCH_TOKENS[hardware.device.type]

    def tokens_seen(width: int) -> float:
        return min(
            (budget.seconds or math.inf) / config.ensemble * flops / (OPERATIONS_PER_WIDTH_SQUARED * width**2),
            (budget.epochs or math.inf) * epoch_tokens,
            (budget.steps or math.inf) * usual_batch,
        )

    def misfit(width: int) -> float:
        useful = min(tokens_seen(width), USEFUL_EPOCHS * epoch_tokens)
        return abs(math.log(useful / REFERENCE_TOKENS / (width / REFERENCE_WIDTH) ** 3))

    width = config.model.width
    if "model.width" in config.automatic:
        multiple = math.lcm(2, config.model.heads)
        width = multiple * math.ceil(min(WIDTHS, key=misfit) / multiple)
    # Muon's cost for each step grows with the width, and each core needs enough rows to be efficient.
    batch: float = max(usual_batch, 8 * width, min(256 * hardware.cores, 4 * usual_batch))
    if not budget.steps:
        batch = min(batch, max(MIN_BATCH_TOKENS, 256 * round(tokens_seen(width) / MIN_STEPS / 256)))
    rate = round(RATE_TIMES_WIDTH / width, 5)
    choices = {"model.width": width, "training.muon_learning_rate": rate}
    tokens_per_unit = epoch_tokens / len(target) if config.training.batch_unit == "sentences" else 1
    choices["training.batch_size"] = math.ceil(batch / tokens_per_unit)

    training = config.with_choices(config.flat() | choices).training
    batch = training.batch_size * tokens_per_unit
    steps = budget.steps or tokens_seen(width) / batch
    memory = min(MEMORY_EPOCHS * epoch_tokens / batch, max(MEMORY_STEPS, steps / 2))
    rate = training.muon_learning_rate if training.optimizer == "muon" else training.learning_rate
    return choices | {"training.weight_decay": round(min(MAX_WEIGHT_DECAY, 1 / (rate * memory)), 3)}
