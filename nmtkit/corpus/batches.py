"""Batches of like length, which waste little on padding."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from nmtkit.corpus.sequences import Integers

SHARD_PAIRS = 1_000_000


def cut_batches(order: Integers, costs: Integers, limit: int) -> list[Integers]:
    """Cut rows in order of rising cost into batches, each of which fits `limit` when padded to its costliest row."""
    sorted_costs = costs[order]
    batches, start = [], 0
    while start < len(order):
        candidates = sorted_costs[start : start + max(1, limit // sorted_costs[start])]
        size = max(1, int((candidates * np.arange(1, len(candidates) + 1) <= limit).sum()))
        batches.append(order[start : start + size])
        start += size
    return batches


class TrainingBatches:
    """Every epoch's batches. They follow from the seed alone, so a step's number is its position in the data."""

    def __init__(
        self, source_lengths: Integers, target_lengths: Integers, size: int, unit: str, seed: list[int]
    ) -> None:
        self._lengths = source_lengths, target_lengths
        # The end token counts. So does half of the source, which bounds a batch of long sources with short targets.
        tokens = np.maximum(target_lengths, source_lengths // 2) + 1
        self._costs = tokens if unit == "tokens" else np.ones_like(tokens)
        self._size = size
        self._seed = seed
        # A large corpus is sorted a shard at a time, so that training starts at once. Each is spread all over it.
        shards = -(-len(tokens) // SHARD_PAIRS)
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
        # The noise breaks ties, and lets sentences whose sources nearly match meet in other batches each epoch.
        order = np.lexsort((source + 2 * random.random(len(source)), target, costs))
        batches = cut_batches(order, costs, self._size)
        return [shard + len(self._shards) * batches[index] for index in random.permutation(len(batches))]


def _count_batches(costs: Integers, limit: int) -> int:
    """`len(cut_batches(...))`, from how many rows have each cost."""
    batches = waiting = 0  # the rows of an unfinished batch
    for cost, rows in enumerate(np.bincount(costs).tolist()):
        if rows:
            size = max(1, limit // cost)
            if waiting >= size:
                batches, waiting = batches + 1, 0
            full, waiting = divmod(waiting + rows, size)
            batches += full
    return batches + bool(waiting)
