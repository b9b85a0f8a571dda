"""Sampling, as a logits processor that leaves each hypothesis the one token that was drawn."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from nmtkit.config.options import SearchOptions
from nmtkit.decoding.beam_search import BeamState


class Sampler:
    """It needs a beam of one."""

    def __init__(self, seeds: Sequence[Sequence[int]], options: SearchOptions) -> None:
        self.options = options
        # Each sentence has its own generator, so that its sample does not depend on the rest of the batch.
        self.generators = list(map(np.random.default_rng, seeds))

    def __call__(self, log_probs: Tensor, beams: BeamState) -> None:
        sentences = beams.sentences()

        def uniform(rows: Tensor) -> Tensor:
            generators = (self.generators[sentence] for sentence in sentences[rows].tolist())
            return log_probs.new_tensor([generator.random(dtype=np.float32) for generator in generators])

        tokens = sample_tokens(log_probs, uniform, self.options)[:, None]
        kept = log_probs.gather(1, tokens)
        log_probs.fill_(-torch.inf).scatter_(1, tokens, kept)


def sample_tokens(log_probs: Tensor, uniform: Callable[[Tensor], Tensor], options: SearchOptions) -> Tensor:
    """Draw [N] tokens from `log_probs` [N, V]. The temperature applies first, then `top_k`, then `top_p`.

    `uniform` gives a random number from 0 to 1 for each of the rows that it is given.
    """
    probabilities = (log_probs / options.temperature).softmax(dim=1)
    tokens = None
    if options.top_k:
        probabilities, tokens = probabilities.topk(min(options.top_k, probabilities.size(1)))
    rows = torch.arange(len(probabilities), device=probabilities.device)
    nucleus_mass = options.top_p * probabilities.sum(dim=1)
    places = _invert_cdf(probabilities, uniform(rows))
    # This is nucleus sampling (Holtzman et al. 2020) by rejection, since a sort would cost more than the network.
    # A token lies outside the nucleus if the likelier ones fill it, and then the draw is repeated among those.
    while options.top_p < 1 and len(rows):
        likelier = probabilities * (probabilities > probabilities.gather(1, places[rows]))
        outside = likelier.sum(dim=1) >= nucleus_mass[rows]
        rows = rows[outside]
        probabilities = likelier[outside]
        places[rows] = _invert_cdf(probabilities, uniform(rows))
    return (places if tokens is None else tokens.gather(1, places))[:, 0]


def _invert_cdf(probabilities: Tensor, uniform: Tensor) -> Tensor:
    cdf = probabilities.cumsum(dim=1)
    return torch.searchsorted(cdf, (1 - uniform[:, None]) * cdf[:, -1:])  # It is never 0, so no banned token wins.
