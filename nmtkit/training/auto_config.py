"""Choosing what the user leaves open, from the corpus, the budget and the machine. Nothing here looks at a clock."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch

from nmtkit.backends.devices import Hardware
from nmtkit.config.settings import Budget, Config, TrainingConfig
from nmtkit.errors import NmtkitError
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.storage.sequences import Sequences
from nmtkit.training.optimizers import optimizer_type

WIDTHS = 96, 128, 160, 192, 256, 320, 384, 512, 640, 768, 1024
# That width is the best for that many training tokens. It grows as their cube root.
REFERENCE_WIDTH, REFERENCE_TOKENS = 192, 7e6
USEFUL_EPOCHS = 40  # Further passes over the same text do not pay for a wider network.

# Nominal speeds are enough: twice the speed is worth only 15% more width.
OPERATIONS_PER_WIDTH_SQUARED = 220  # This is the cost of one target token.
CORE_FLOPS = {torch.float32: 50e9, torch.bfloat16: 120e9}
MULTIPROCESSOR_FLOPS = 100e9  # A GPU's multiprocessor counts as about one core, since small kernels cannot fill it.

BATCH_TOKENS = {"cpu": 2048, "cuda": 8192}
ROWS_EACH = {"cpu": 256, "cuda": 96}  # A core or a multiprocessor needs this many tokens to be efficient.
MIN_BATCH_TOKENS = 512
MIN_STEPS = 500
RATE_TIMES_WIDTH = 1.28
FINE_TUNING_FACTOR = 0.5  # It multiplies that rate for a model that is already trained.

# A small sample of the vocabulary buys a short run more steps, but its noise holds a longer one back.
SMALL_SAMPLE, SHORT_RUN_TOKENS, SAMPLE_PER_WIDTH, WORTH_SAMPLING = 512, 5e6, 8, 2.5

# Weights forget in 1 / (rate * decay) steps. If that is a few epochs, a small corpus cannot be learnt by heart.
MEMORY_EPOCHS, MEMORY_STEPS, MAX_WEIGHT_DECAY = 4, 1500, 0.6


PROCESS_BYTES = 400e6  # Python and torch take this much.
NUMBERS_PER_UNIT = 40  # The backward pass keeps this many numbers for each token, layer and unit of width.
USABLE_FRACTION = 0.8
MIN_TOKENS = 400  # This is one long pair.


def default_budget(target: Sequences) -> Budget:
    """Choose fewer epochs for more text: 12 for half a million tokens, and 3 for 16 million."""
    return Budget(epochs=min(40, max(2, round(12 * (500_000 / len(target.ids)) ** 0.4))))


def choose_settings(
    config: Config, target: Sequences, vocabulary: int, hardware: Hardware, ranks: int = 1
) -> dict[str, float | None]:
    """Give a value for each setting that may be `auto`. Each fits those before it, whether chosen or given."""
    job = _Job(config, len(target.ids) + len(target), len(target), hardware, ranks)
    width = job.width() if "model.width" in config.automatic else config.model.width
    choices: dict[str, float | None] = {
        "training.softmax_sample": job.softmax_sample(width, vocabulary),
        "model.width": width,
        "model.encoder_layers": job.encoder_layers(width),
        "training.muon_learning_rate": round(
            RATE_TIMES_WIDTH / width * (FINE_TUNING_FACTOR if config.init_from else 1), 5
        ),
        "training.batch_size": math.ceil(job.batch_tokens(width) / job.tokens_per_unit),
    }
    training = config.with_choices(config.flat() | choices).training
    return choices | {"training.weight_decay": job.weight_decay(width, training)}


@dataclass(frozen=True)
class _Job:
    config: Config
    epoch_tokens: int
    pairs: int
    hardware: Hardware
    ranks: int

    @property
    def tokens_per_unit(self) -> float:
        return self.epoch_tokens / self.pairs if self.config.training.batch_unit == "sentences" else 1

    def tokens_in_time(self, width: int) -> float:
        hardware = self.hardware
        each = CORE_FLOPS[hardware.dtype] if hardware.device.type == "cpu" else MULTIPROCESSOR_FLOPS
        flops = each * hardware.processors * self.ranks
        seconds = (self.config.budget.seconds or math.inf) / self.config.ensemble
        return seconds * flops / (OPERATIONS_PER_WIDTH_SQUARED * width**2)

    def tokens_seen(self, width: int) -> float:
        budget = self.config.budget
        return min(
            self.tokens_in_time(width),
            (budget.epochs or math.inf) * self.epoch_tokens,
            (budget.steps or math.inf) * BATCH_TOKENS[self.hardware.device.type],
        )

    def width(self) -> int:
        def misfit(width: int) -> float:
            useful = min(self.tokens_seen(width), USEFUL_EPOCHS * self.epoch_tokens)
            return abs(math.log(useful / REFERENCE_TOKENS / (width / REFERENCE_WIDTH) ** 3))

        multiple = math.lcm(2, self.config.model.heads)
        return multiple * math.ceil(min(WIDTHS, key=misfit) / multiple)

    def encoder_layers(self, width: int) -> int:
        """A run that is short of time gains more from a quarter more text than from a second layer."""
        return 1 if self.tokens_in_time(width) < SHORT_RUN_TOKENS else 2

    def batch_tokens(self, width: int) -> int:
        # Muon's cost for each step grows with the width, and each core needs enough rows to be efficient.
        usual = BATCH_TOKENS[self.hardware.device.type]
        efficient = max(
            usual,
            8 * width,
            min(ROWS_EACH[self.hardware.device.type] * self.hardware.processors, 4 * usual) * self.ranks,
        )
        if self.config.budget.steps:
            return efficient
        return min(efficient, max(MIN_BATCH_TOKENS, 256 * round(self.tokens_seen(width) / MIN_STEPS / 256)))

    def softmax_sample(self, width: int, vocabulary: int) -> int | None:
        size = SMALL_SAMPLE if self.tokens_seen(width) < SHORT_RUN_TOKENS else SAMPLE_PER_WIDTH * width
        return size if vocabulary > WORTH_SAMPLING * size else None

    def weight_decay(self, width: int, training: TrainingConfig) -> float:
        if training.optimizer in ("adam", "adadelta"):  # Their decay passes through the gradient, and would swamp it.
            return 0
        batch = training.batch_size * self.tokens_per_unit
        steps = self.config.budget.steps or self.tokens_seen(width) / batch
        memory = min(MEMORY_EPOCHS * self.epoch_tokens / batch, max(MEMORY_STEPS, steps / 2))
        rate = training.muon_learning_rate if training.optimizer == "muon" else training.learning_rate
        return round(min(MAX_WEIGHT_DECAY, 1 / (rate * memory)), 3)


class MemoryEstimate(NamedTuple):
    """All are in bytes."""

    weights: int
    state: int  # This is the weights and the optimiser's memory.
    memory: float  # This is needed before any batch.
    per_token: int  # This is for one token of a source or a target.


def memory_estimate(network: Seq2Seq, config: Config, hardware: Hardware, workers: int) -> MemoryEstimate:
    """`network` may be on the meta device."""
    named = {name: weight.to("meta") for name, weight in network.named_parameters()}
    weights = sum(weight.nbytes for weight in named.values())
    optimizers = (
        optimizer_type(name, weight, config.training)({name: weight}, config.training, hardware.dtype)
        for name, weight in named.items()
    )
    state = weights * (1 + (config.training.average_from is not None))
    state += sum(tensor.nbytes for optimizer in optimizers for tensor in optimizer.state.values())
    on_cpu = hardware.device.type == "cpu"
    tables = sum(weight.nbytes for name, weight in named.items() if name.endswith("_embeddings"))
    output = 0 if config.training.softmax_sample else 2 * network.output_weight.nbytes
    gradients = (workers + 1) * (weights - tables * on_cpu + output)  # On a CPU, a table's holds only the rows in use.
    running = weights / 2 if on_cpu else weights * hardware.dtype.itemsize / 4
    saving = 2 * state * on_cpu
    model = config.model
    per_token = (
        4 * NUMBERS_PER_UNIT * max(model.encoder_layers * model.source_width, model.decoder_layers * model.width)
    )
    return MemoryEstimate(weights, state, PROCESS_BYTES + state + running + max(gradients, saving), per_token)


def check_memory(estimate: MemoryEstimate, hardware: Hardware, workers: int) -> None:
    """Refuse a run that cannot fit. A CPU gives no error to recover from when it runs out."""
    least = estimate.memory + workers * MIN_TOKENS * estimate.per_token
    if least > hardware.memory:
        raise NmtkitError(
            f"training {estimate.weights / 4e6:,.0f}M parameters needs about {least / 1e9:,.1f} GB, and there are "
            f"{hardware.memory / 1e9:,.1f} GB. Lower model.width, the layers, the vocabulary or --threads."
        )


def tokens_that_fit(network: Seq2Seq, config: Config, hardware: Hardware, workers: int) -> int:
    """Give the source and target tokens that one worker can take at once. It follows from the machine, not its load."""
    estimate = memory_estimate(network, config, hardware, workers)
    return max(MIN_TOKENS, int((USABLE_FRACTION * hardware.memory - estimate.memory) / workers / estimate.per_token))
