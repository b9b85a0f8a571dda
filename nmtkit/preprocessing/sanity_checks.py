"""Signs of a mistake that would waste a training run. Each could be innocent, so they are only warnings."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from nmtkit.storage.sequences import Integers

STRETCH, MIN_STRETCH, MAX_SHIFT = 200, 30, 10  # All three count pairs.
_SUBWORD_MARK = re.compile(r"\w(?:@@|￭) | ▁\w|\w ##\w")


def sanity_checks(name: str, lengths: Integers, hashes: Integers, sample: Sequence[Sequence[str]]) -> Iterator[str]:
    """Give warnings about the text `name`, from its `lengths` and `hashes` [pairs, 2] and a sample of its pairs."""
    identical = np.mean((hashes[:, 0] == hashes[:, 1]) & (lengths[:, 0] > 0))
    if identical > 0.5:
        yield f"{name}: the sides are identical in {identical:.0%} of the pairs. Check that one is not given twice."
    elif shifted := first_shift(lengths):
        row, shift = shifted
        yield (
            f"{name}: the sides seem shifted by {abs(shift)} from about pair {row + 1:,}. The "
            f"{'target' if shift > 0 else 'source'} has extra lines before that, or the other lacks some. Realign them."
        )
    for side, lines in zip(("source", "target"), zip(*sample, strict=True), strict=False):
        if sum(bool(_SUBWORD_MARK.search(line)) for line in lines) > len(lines) / 10:
            yield f"{name}: the {side} seems to be BPE-segmented already. Give the raw text: nmtkit segments it."


def first_shift(lengths: Integers) -> tuple[int, int] | None:
    """Give the first stretch whose source lengths fit the targets some lines away far better, and how far."""
    size = min(STRETCH, len(lengths) - 2 * MAX_SHIFT)
    if size < MIN_STRETCH:
        return None
    shifts = np.arange(-MAX_SHIFT, MAX_SHIFT + 1)
    last = len(lengths) - size - MAX_SHIFT
    starts = np.append(np.arange(MAX_SHIFT, last, size), last)
    for some in np.array_split(starts, 1 + len(starts) // 200):
        rows = some[:, None] + np.arange(size)  # [stretches, size]
        source = _standardised(lengths[rows, 0])
        targets = _standardised(lengths[rows + shifts[:, None, None], 1])
        correlations = (source * targets).sum(axis=2)  # [shifts, stretches]
        best = correlations.max(axis=0)
        if len(found := np.flatnonzero((best > 0.65) & (best > correlations[MAX_SHIFT] + 0.4))):
            start = int(some[found[0]])
            return start if start > MAX_SHIFT else 0, int(shifts[correlations[:, found[0]].argmax()])
    return None


def _standardised(lengths: Integers) -> NDArray[np.floating]:
    values = np.log1p(lengths, dtype=np.float32)  # The logarithm keeps one very long line from deciding.
    values -= values.mean(axis=-1, keepdims=True)
    return values / np.linalg.norm(values, axis=-1, keepdims=True).clip(min=1e-3)
