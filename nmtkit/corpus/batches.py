"""Batches of like length, which waste little on padding."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from nmtkit.corpus.sequences import Integers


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
        self.per_epoch = len(cut_batches(np.argsort(self._costs), self._costs, size))

    def from_step(self, step: int) -> Iterator[Integers]:
        first_epoch, skipped = divmod(step, self.per_epoch)
        for epoch in count(first_epoch):
            yield from self._epoch(epoch)[skipped:]
            skipped = 0

    def _epoch(self, epoch: int) -> list[Integers]:
        random = np.random.default_rng([*self._seed, epoch])
        source, target = self._lengths
        # The noise breaks ties, and lets sentences whose sources nearly match meet in other batches each epoch.
        order = np.lexsort((source + 2 * random.random(len(source)), target, self._costs))
        batches = cut_batches(order, self._costs, self._size)
        return [batches[index] for index in random.permutation(len(batches))]
