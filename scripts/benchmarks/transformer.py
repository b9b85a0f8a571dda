"""A Transformer (Vaswani et al. 2017) for CTranslate2 to run, as deep and as wide as a model of nmtkit's.

nmtkit's own training step trains it, with that model's settings. With plain Adam, an hour of a CPU is too little for it
to find Europarl's alignments. Its layers have the names of CTranslate2's `TransformerSpec`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nmtkit.backends.checkpoint import as_arrays
from nmtkit.backends.devices import Hardware
from nmtkit.config.settings import Config
from nmtkit.decoding.predictor import SourceBatch
from nmtkit.formats.lines import TextFile
from nmtkit.models.decoders import DecoderOutput
from nmtkit.models.kernels import Dropout
from nmtkit.storage.sequences import Sequences
from nmtkit.text.vocabulary import Vocabulary
from nmtkit.training.batches import EpochBatches
from nmtkit.training.loss import VocabularySampler
from nmtkit.training.schedule import Hyperparameters
from nmtkit.training.shortlist import ENTRIES, MIN_PROBABILITY
from nmtkit.training.step import TrainState, train_step

LAYERS, HEADS, MAX_POSITIONS = 2, 4, 1024
MAX_TRAINING_TOKENS = 100
MAPPED_PAIRS = 250_000


class Block(nn.Module):
    """A pre-norm residual block. Its last layer starts at zero."""

    def __init__(self, width: int, last: nn.Linear) -> None:
        super().__init__()
        self.layer_norm = nn.LayerNorm(width)
        self.dropout = Dropout()
        nn.init.zeros_(last.weight)


class Attention(Block):
    def __init__(self, width: int, *projections: int) -> None:
        """`projections` says how many of the queries, keys and values each product gives."""
        last = nn.Linear(width, width)
        super().__init__(width, last)
        self.linear = nn.ModuleList([*(nn.Linear(width, count * width) for count in projections), last])

    def forward(self, states: Tensor, mask: Tensor | None, *source: Tensor) -> Tensor:
        """`states` is [B, T, D], and `mask` is [B, S]. With no mask, attention is causal."""
        inputs = zip(self.linear, (self.layer_norm(states), *source), strict=False)
        projected = chain.from_iterable(linear(each).split(states.size(2), dim=2) for linear, each in inputs)
        heads = (each.unflatten(2, (HEADS, -1)).transpose(1, 2) for each in projected)
        allowed = None if mask is None else mask[:, None, None]
        contexts = functional.scaled_dot_product_attention(*heads, allowed, is_causal=mask is None)
        return states + self.dropout(self.linear[-1](contexts.transpose(1, 2).flatten(2)))


class FeedForward(Block):
    def __init__(self, width: int) -> None:
        last = nn.Linear(2 * width, width)
        super().__init__(width, last)
        self.linear_0 = nn.Linear(width, 2 * width)
        self.linear_1 = last

    def forward(self, states: Tensor) -> Tensor:
        return states + self.dropout(self.linear_1(self.linear_0(self.layer_norm(states)).relu()))


class Stack(nn.Module):
    positions: Tensor  # [MAX_POSITIONS, D]

    def __init__(self, width: int, is_decoder: bool) -> None:
        super().__init__()
        self.layer = nn.ModuleList(
            nn.ModuleDict(
                {"self_attention": Attention(width, 3), "ffn": FeedForward(width)}
                | ({"attention": Attention(width, 1, 2)} if is_decoder else {})
            )
            for _ in range(LAYERS)
        )
        self.layer_norm = nn.LayerNorm(width)
        self.dropout = Dropout()
        angles = torch.outer(torch.arange(MAX_POSITIONS), 1e-4 ** torch.linspace(0, 1, width // 2))
        self.register_buffer("positions", torch.cat([angles.sin(), angles.cos()], dim=1))

    def forward(self, embedded: Tensor, mask: Tensor, source: Tensor | None = None) -> Tensor:
        states = self.dropout(embedded * embedded.size(2) ** 0.5 + self.positions[: embedded.size(1)])
        for layer in self.layer:
            states = layer["self_attention"](states, mask if source is None else None)
            if source is not None:
                states = layer["attention"](states, mask, source)
            states = layer["ffn"](states)
        return self.layer_norm(states)


class Transformer(nn.Module):
    """It has as much of `Seq2Seq`'s interface as training uses."""

    def __init__(self, width: int, source_size: int, target_size: int) -> None:
        super().__init__()
        self.source_embeddings = nn.Parameter(torch.randn(source_size, width) * 0.5 * width**-0.5)
        self.target_embeddings = nn.Parameter(torch.randn(target_size, width) * 0.5 * width**-0.5)
        self.output_bias = nn.Parameter(torch.zeros(target_size))
        self.encoder = Stack(width, is_decoder=False)
        self.decoder = Stack(width, is_decoder=True)

    @property
    def output_weight(self) -> Tensor:
        return self.target_embeddings

    def embed(self, tokens: Tensor, table: Tensor) -> Tensor:
        return functional.embedding(tokens, table)

    def encode(self, source: SourceBatch) -> tuple[tuple[Tensor, Tensor], None]:
        return (source.mask, self.encoder(self.embed(source.inputs, self.source_embeddings), source.mask)), None

    def decode(self, tokens: Tensor, memory: tuple[Tensor, Tensor], state: None) -> DecoderOutput:
        return DecoderOutput(self.decoder(self.embed(tokens, self.target_embeddings), *memory), None, None)


def train_transformer(files: list[str], config: Config, steps: int, out: Path) -> None:
    """Learn from a source and a target file of subwords. `out` gets the weights and both vocabularies."""
    pairs = zip(*(map(str.split, TextFile(file)) for file in files), strict=True)
    sides = list(zip(*(pair for pair in pairs if max(map(len, pair)) <= MAX_TRAINING_TOKENS), strict=True))
    vocabularies = [Vocabulary.of_words(Counter(chain.from_iterable(side)), 100_000) for side in sides]
    source, target = (Sequences.of(map(each.lookup, side)) for each, side in zip(vocabularies, sides, strict=True))

    torch.manual_seed(config.seed)
    training = config.training
    network = Transformer(config.model.width, *map(len, vocabularies))
    sample = training.softmax_sample
    sampler = VocabularySampler(target.counts(len(vocabularies[1])), sample) if sample else None
    hardware = Hardware.choose()
    state = TrainState(network, training, hardware, hardware.workers(), sampler=sampler)
    epochs = EpochBatches(source.lengths, target.lengths, training.batch_size, training.batch_unit, [config.seed])
    for step, rows in enumerate(islice(epochs.from_step(0), steps)):
        hyperparameters = Hyperparameters.at(training, step, step / steps, step / epochs.per_epoch)
        train_step(state, [(source[row], target[row]) for row in rows], hyperparameters, step)
    weights = as_arrays(state.result.state_dict())
    np.savez(out, **weights, source=vocabularies[0].tokens, target=vocabularies[1].tokens, shape=[LAYERS, HEADS])


def vocabulary_map(files: list[str], common: int) -> Iterator[str]:
    """Give the lines of CTranslate2's shortlist: the `common` target tokens, then what each source token calls for."""
    pairs = list(islice(zip(*(map(str.split, TextFile(file)) for file in files), strict=True), MAPPED_PAIRS))
    sources, targets = (Counter(chain.from_iterable(side)) for side in zip(*pairs, strict=True))
    always = dict(targets.most_common(common))
    yield "\t" + " ".join(always)
    partners: dict[str, list[str]] = defaultdict(list)
    for source, target in pairs:
        rare = [token for token in target if token not in always]
        for token in source:
            partners[token] += rare
    for token, occurrences in sources.items():
        commonest = Counter(partners[token]).most_common(ENTRIES)
        likely = [each for each, count in commonest if count > MIN_PROBABILITY * occurrences]
        yield f"{token}\t{' '.join(likely + [token] * (token in targets))}"
