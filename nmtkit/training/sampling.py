"""A sampled softmax: a step scores its own target tokens and a sample of the others, not the whole vocabulary."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtkit.storage.sequences import Integers

FLATTENING = 0.5  # a token's chance goes as this power of its count


class Sample(NamedTuple):
    tokens: Integers  # [C], in rising order
    stands_for: NDArray[np.floating]  # [C]: 1 / the chance of being drawn, so that sums over the sample are unbiased


class VocabularySampler:
    def __init__(self, counts: Integers, size: int) -> None:
        """`counts` [V] are the tokens' frequencies, and `size` is how many are drawn on average."""
        shares = (counts + 1.0) ** FLATTENING
        falling = np.sort(shares)[::-1]
        # If the commonest k tokens are certain, the others share size - k draws. The right k gives the greatest scale.
        scale = ((size - np.arange(len(shares))) / falling[::-1].cumsum()[::-1]).max()
        self.chances = np.minimum(1, scale * shares) if size < len(shares) else np.ones_like(shares)

    def draw(self, targets: Integers, seed: int) -> Sample:
        chances = self.chances.copy()
        chances[targets] = 1
        tokens = np.flatnonzero(np.random.default_rng(seed).random(len(chances)) < chances)
        return Sample(tokens, 1 / chances[tokens])
