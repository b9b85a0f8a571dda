"""Batches of similar length, which waste little on padding."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from nmtkit.storage.sequences import Integers, batch_by_size

SHARD_PAIRS = 1_000_000


Pair = tuple[list[int], list[int]]


def target_tokens(batch: Sequence[Pair]) -> int:
    """Count the tokens that a batch predicts, EOS included."""
    return sum(len(target) + 1 for _, target in batch)


class EpochBatches:
    """Every epoch's batches. They follow from the seed alone, so a step's number is its position in the data."""

    def __init__(
        self, source_lengths: Integers, target_lengths: Integers, size: int, unit: str, seed: list[int]
    ) -> None:
        self._lengths = source_lengths, target_lengths
        self._costs = _costs(source_lengths, target_lengths, unit)
        self._size = size
        self._seed = seed
        # A large corpus is sorted a shard at a time, so that training starts at once. Each is spread all over it.
        shards = -(-len(self._costs) // SHARD_PAIRS)
        self._shards = [slice(first, None, shards) for first in range(shards)]
        self._counts = [_count_batches(self._costs[shard], size) for shard in self._shards]
        self.per_epoch = sum(self._counts)

    def from_step(self, step: int) -> Iterator[Integers]:
        first_epoch, skipped = divmod(step, self.per_epoch)
        for epoch in count(first_epoch):
            for shard, batches in enumerate(self._counts):
                if skipped < batches:
                    yield from self._batches(epoch, shard)[skipped:]
                skipped = max(0, skipped - batches)

    def _batches(self, epoch: int, shard: int) -> list[Integers]:
        random = np.random.default_rng([*self._seed, epoch, shard])
        source, target, costs = (each[self._shards[shard]] for each in (*self._lengths, self._costs))
        batches = batch_by_size(_by_length(source, target, costs, random), costs, self._size)
        return [shard + len(self._shards) * batches[index] for index in random.permutation(len(batches))]


def batch_into(
    count: int, source: Integers, target: Integers, unit: str, random: np.random.Generator
) -> list[Integers]:
    """Give `count` batches of like length and cost, in random order, from at least as many pairs of these lengths."""
    costs = _costs(source, target, unit)
    limits = range(1, int(costs.max()) * len(costs) + 1)
    limit = limits[bisect_left(limits, True, key=lambda limit: _count_batches(costs, limit) <= count)]
    batches = batch_by_size(_by_length(source, target, costs, random), costs, limit)
    while len(batches) < count:
        batches += np.array_split(batches.pop(int(np.argmax([len(batch) for batch in batches]))), 2)
    return [batches[index] for index in random.permutation(count)]


def _costs(source: Integers, target: Integers, unit: str) -> Integers:
    # The end token counts. So does half of the source, which bounds a batch of long sources with short targets.
    tokens = np.maximum(target, source // 2) + 1
    return tokens if unit == "tokens" else np.ones_like(tokens)


def _by_length(source: Integers, target: Integers, costs: Integers, random: np.random.Generator) -> Integers:
    # The noise breaks ties, and lets sentences whose sources nearly match meet in other batches each epoch.
    return np.lexsort((source + 2 * random.random(len(source)), target, costs))


def _count_batches(costs: Integers, limit: int) -> int:
    """Give `len(batch_by_size(...))`, from how many rows have each cost."""
    batches = waiting = 0  # `waiting` counts the rows of an unfinished batch.
    for cost, rows in enumerate(np.bincount(costs).tolist()):
        if rows:
            size = max(1, limit // cost)
            if waiting >= size:
                batches = batches + 1
                waiting = 0
            full, waiting = divmod(waiting + rows, size)
            batches += full
    return batches + bool(waiting)
