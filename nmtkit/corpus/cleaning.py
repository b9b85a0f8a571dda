"""Which pairs are worth training on."""

import numpy as np

from nmtkit.corpus.sequences import Integers

RATIO_SLACK = 2  # tokens added to the shorter side: "Thanks" may well be "Je vous en remercie"


def clean(source: Integers, target: Integers, max_length: int, max_ratio: float) -> tuple[Integers, dict[str, int]]:
    """From each pair's two lengths, the rows to keep, and how many were dropped for each reason."""
    shorter, longer = np.minimum(source, target), np.maximum(source, target)
    faults = {
        "empty": shorter == 0,
        "overlong": longer > max_length,
        "ill-proportioned": longer > max_ratio * (shorter + RATIO_SLACK),
    }
    keep = np.ones(len(source), bool)
    dropped = {}
    for reason, faulty in faults.items():
        dropped[reason] = int((keep & faulty).sum())
        keep &= ~faulty
    return np.flatnonzero(keep), dropped
