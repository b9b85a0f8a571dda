"""Taking the choice of a token away from the search: by a given prefix, or by chance."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from nmtkit.decoding.options import Options

FIRST_GUESS = 64  # at how many tokens hold `top_p`; sorting the whole vocabulary would cost more than the network


class Steer:
    """A `Steering`. With `sampling`, each sentence has one hypothesis."""

    def __init__(
        self, prefixes: Sequence[Sequence[int]], seeds: Sequence[Sequence[int]], sampling: Options | None
    ) -> None:
        self.prefixes, self.sampling = prefixes, sampling
        # A generator for each sentence, so that its sample does not depend on its batch mates.
        self.generators = list(map(np.random.default_rng, seeds)) if sampling else []

    def __call__(self, log_probs: Tensor, sentences: Tensor, position: int) -> Tensor:
        given = [prefix[position] if position < len(prefix) else -1 for prefix in self.prefixes]
        forced = sentences.new_tensor(given)[sentences]
        if not self.sampling:
            return forced
        draws = log_probs.new_tensor(
            [self.generators[sentence].random(dtype=np.float32) for sentence in sentences.tolist()]
        )
        return forced.where(forced >= 0, sample(log_probs, draws, self.sampling))


def sample(log_probs: Tensor, draws: Tensor, options: Options) -> Tensor:
    """[N] tokens from `log_probs` [N, V]: the temperature applies first, then `top_k`, then `top_p`."""
    chances, tokens = (log_probs / options.temperature).softmax(dim=1), None
    if options.top_k:
        chances, tokens = chances.topk(min(options.top_k, chances.size(1)))
    if options.top_p < 1:
        wanted = options.top_p * chances.sum(dim=1, keepdim=True)
        best = chances.topk(min(FIRST_GUESS, chances.size(1)))
        while best.values.size(1) < chances.size(1) and (best.values.sum(dim=1, keepdim=True) < wanted).any():
            best = chances.topk(min(8 * best.values.size(1), chances.size(1)))
        chances = best.values * (best.values.cumsum(dim=1) - best.values < wanted)
        tokens = best.indices if tokens is None else tokens.gather(1, best.indices)
    below = chances.cumsum(dim=1)
    places = torch.searchsorted(below, (1 - draws[:, None]) * below[:, -1:])  # never 0, so never a token ruled out
    return (places if tokens is None else tokens.gather(1, places))[:, 0]
