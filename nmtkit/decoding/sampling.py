"""Taking the choice of a token away from the search: by a given prefix, or by chance."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from nmtkit.config.options import SearchOptions


class Steer:
    """A `Steering`. With `sampling`, each sentence has one hypothesis."""

    def __init__(
        self, prefixes: Sequence[Sequence[int]], seeds: Sequence[Sequence[int]], sampling: SearchOptions | None
    ) -> None:
        self.prefixes, self.sampling = prefixes, sampling
        # A generator for each sentence, so that its sample does not depend on its batch mates.
        self.generators = list(map(np.random.default_rng, seeds)) if sampling else []

    def __call__(self, log_probs: Tensor, sentences: Tensor, position: int) -> Tensor:
        given = [prefix[position] if position < len(prefix) else -1 for prefix in self.prefixes]
        forced = sentences.new_tensor(given)[sentences]
        if not self.sampling:
            return forced

        def draw(rows: Tensor) -> Tensor:
            return log_probs.new_tensor(
                [self.generators[each].random(dtype=np.float32) for each in sentences[rows].tolist()]
            )

        return forced.where(forced >= 0, sample(log_probs, draw, self.sampling))


def sample(log_probs: Tensor, draw: Callable[[Tensor], Tensor], options: SearchOptions) -> Tensor:
    """[N] tokens from `log_probs` [N, V]: the temperature applies first, then `top_k`, then `top_p`.

    `draw` gives a uniform number from 0 to 1 for each of some rows.
    """
    chances, tokens = (log_probs / options.temperature).softmax(dim=1), None
    if options.top_k:
        chances, tokens = chances.topk(min(options.top_k, chances.size(1)))
    rows, nucleus = torch.arange(len(chances), device=chances.device), options.top_p * chances.sum(dim=1)
    places = _pick(chances, draw(rows))
    # Sorting the vocabulary would cost more than the network. A token lies outside the nucleus if the likelier ones
    # fill it, and then the draw is made again among those.
    while options.top_p < 1 and len(rows):
        likelier = chances * (chances > chances.gather(1, places[rows]))
        outside = likelier.sum(dim=1) >= nucleus[rows]
        rows, chances = rows[outside], likelier[outside]
        places[rows] = _pick(chances, draw(rows))
    return (places if tokens is None else tokens.gather(1, places))[:, 0]


def _pick(chances: Tensor, draws: Tensor) -> Tensor:
    below = chances.cumsum(dim=1)
    return torch.searchsorted(below, (1 - draws[:, None]) * below[:, -1:])  # never at 0, so never a token ruled out
