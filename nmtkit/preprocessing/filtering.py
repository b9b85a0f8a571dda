"""Filtering a corpus' pairs, and holding some out for validation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nmtkit.config.options import PreprocessOptions
from nmtkit.preprocessing.shards import Shard, Shards, hash_of
from nmtkit.storage.sequences import Integers
from nmtkit.text.processor import Task, TextSettings

Segmenter = Callable[[str], Sequence[str]]

MAX_HELD_OUT = 1000
HELD_OUT_FRACTION = 0.03


Mask = NDArray[np.bool_]

RATIO_SLACK = 2  # These tokens are added to the shorter side, since "Thanks" may well be "Je vous en remercie".


@dataclass(frozen=True)
class Selection:
    # [pairs, 2]. They are in subwords, which are what the model sees and are comparable in any script.
    lengths: Integers
    keep: Mask
    held_out: Mask
    dropped: dict[str, int]
    leaked: int  # It counts the pairs whose source is a validation line.

    @classmethod
    def of(
        cls,
        shards: Shards,
        segmenters: Sequence[Segmenter],
        options: PreprocessOptions,
        settings: TextSettings,
        validation: Sequence[Sequence[str]],
        groups: Integers | None,
    ) -> "Selection":
        """`validation` has the words of each validation source. With none, some pairs are held out.

        `groups` [pairs] tells which arrays are the same source. Text is told by its words.
        """

        def measure(shard: Shard) -> Integers:
            sides = (side.split(segment) for side, segment in zip(shard.sides, segmenters, strict=True))
            return np.stack([side.lines.lengths for side in sides], axis=1).astype(np.int32)

        lengths = np.concatenate(list(shards.map("measuring", measure)))
        comparable = settings.task != Task.GENERATE and not settings.characters
        text_lengths = lengths[:, 1:] if settings.source_features else lengths
        faults = length_faults(text_lengths, settings.max_length, options.max_ratio if comparable else math.inf)
        if not options.keep_duplicates and not settings.source_features:
            faults["duplicate"] = repeats(shards.hashes)
        leaks = np.isin(
            shards.hashes[:, 0], [hash_of(words) for words in validation if words and not settings.source_features]
        )
        if 0 < leaks.sum() <= len(leaks) / 2:  # More than that is no leak, but a wish to validate on training text.
            faults["also in validation"] = leaks
        keep, dropped = clean(faults)
        held_out = np.zeros_like(keep)
        if not validation and keep.any():
            held_out[keep] = _hold_out((shards.hashes[:, 0] if groups is None else groups)[keep], options.seed)
        return cls(lengths, keep & ~held_out, held_out, dropped, int(leaks.sum()))


def _hold_out(sources: Integers, seed: int) -> Mask:
    """Give a seeded sample of the pairs.

    It takes every pair of a source or none, or validation would be of seen text.
    """
    size = min(MAX_HELD_OUT, max(1, round(HELD_OUT_FRACTION * len(sources))))
    # Hashes differ from one process to the next, so a source is known by its first row.
    _, firsts, counts = np.unique(sources, return_index=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(np.argsort(firsts))
    order = order[counts[order] <= max(size, counts.min())]
    taken = order[: max(1, int(counts[order].cumsum().searchsorted(size, "right")))]
    return np.isin(sources, sources[firsts[taken]])


def length_faults(lengths: Integers, max_length: int, max_ratio: float) -> dict[str, Mask]:
    """Find the pairs whose `lengths` [pairs, 2] rule them out."""
    shorter = lengths.min(axis=1)
    longer = lengths.max(axis=1)
    return {
        "empty": shorter == 0,
        "overlong": longer > max_length,
        "ill-proportioned": longer > max_ratio * (shorter + RATIO_SLACK),
    }


def repeats(hashes: Integers) -> Mask:
    """Find the rows of `hashes` [pairs, 2] that equal an earlier one."""
    repeated = np.ones(len(hashes), bool)
    repeated[np.unique(hashes[:, 0] * 1_000_003 + hashes[:, 1], return_index=True)[1]] = False
    return repeated


def clean(faults: dict[str, Mask]) -> tuple[Mask, dict[str, int]]:
    """Give the pairs to keep, and how many were dropped for each reason. A pair counts for its first."""
    keep = np.ones_like(next(iter(faults.values())))
    dropped = {}
    for reason, faulty in faults.items():
        dropped[reason] = int((keep & faulty).sum())
        keep &= ~faulty
    return keep, dropped
