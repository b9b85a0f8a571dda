"""Which pairs are worth training on."""

import numpy as np
from numpy.typing import NDArray

from nmtkit.storage.sequences import Integers

Mask = NDArray[np.bool_]

RATIO_SLACK = 2  # tokens added to the shorter side: "Thanks" may well be "Je vous en remercie"


def length_faults(lengths: Integers, max_length: int, max_ratio: float) -> dict[str, Mask]:
    """From `lengths` [pairs, 2]."""
    shorter, longer = lengths.min(axis=1), lengths.max(axis=1)
    return {
        "empty": shorter == 0,
        "overlong": longer > max_length,
        "ill-proportioned": longer > max_ratio * (shorter + RATIO_SLACK),
    }


def repeats(hashes: Integers) -> Mask:
    """Which rows of `hashes` [pairs, 2] are like an earlier one."""
    repeated = np.ones(len(hashes), bool)
    repeated[np.unique(hashes[:, 0] * 1_000_003 + hashes[:, 1], return_index=True)[1]] = False
    return repeated


def clean(faults: dict[str, Mask]) -> tuple[Mask, dict[str, int]]:
    """The pairs to keep, and how many were dropped for each reason. A pair counts for its first."""
    keep = np.ones_like(next(iter(faults.values())))
    dropped = {}
    for reason, faulty in faults.items():
        dropped[reason] = int((keep & faulty).sum())
        keep &= ~faulty
    return keep, dropped
