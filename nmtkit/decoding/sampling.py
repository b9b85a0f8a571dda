"""Sampling, as a logits processor that leaves each hypothesis the one token that was drawn."""

from collections.abc import Callable, Sequence

import numpy as np

from nmtkit.config.options import SearchOptions
from nmtkit.decoding.beam_search import BeamState
from nmtkit.decoding.log_probs import Array, Floats, Indices, LogProbs


class Sampler:
    """It needs a beam of one."""

    def __init__(self, seeds: Sequence[Sequence[int]], options: SearchOptions) -> None:
        self.options = options
        # Each sentence has its own generator, so that its sample does not depend on the rest of the batch.
        self.generators = list(map(np.random.default_rng, seeds))

    def __call__(self, log_probs: LogProbs, beams: BeamState) -> None:
        def uniform(rows: Indices) -> Floats:
            generators = (self.generators[sentence] for sentence in beams.sentences[rows].tolist())
            return np.array([generator.random(dtype=np.float32) for generator in generators], np.float32)

        tokens = sample_tokens(log_probs, uniform, self.options)
        log_probs.keep_only(np.arange(len(tokens)), tokens)


def sample_tokens(log_probs: LogProbs, uniform: Callable[[Indices], Floats], options: SearchOptions) -> Indices:
    """Draw [N] tokens from the whole vocabulary. The temperature applies first, then `top_k`, then `top_p`.

    `uniform` gives a random number from 0 to 1 for each of the rows that it is given.
    """
    values = log_probs.values  # [N, V]
    weights = log_probs.xp.exp((values - log_probs.xp.amax(values, 1)[:, None]) / options.temperature)
    if options.top_k:
        weights *= values >= log_probs.kth_greatest(min(options.top_k, values.shape[1]))

    def draw(weights: Array, rows: Indices) -> Indices:
        cdf = weights.cumsum(1)
        point = log_probs.to_device(1 - uniform(rows)) * cdf[:, -1]  # It is never 0, so no banned token wins.
        return log_probs.to_host((cdf < point[:, None]).sum(1))

    rows: Indices = np.arange(len(weights))
    tokens = draw(weights, rows)
    nucleus_mass = options.top_p * log_probs.to_host(weights.sum(1))
    # This is nucleus sampling (Holtzman et al. 2020) by rejection, since a sort would cost more than the network.
    # A token lies outside the nucleus if the likelier ones fill it, and then the draw is repeated among those.
    while options.top_p < 1 and len(rows):
        likelier = weights * (weights > weights[np.arange(len(rows)), tokens[rows]][:, None])
        (outside,) = (log_probs.to_host(likelier.sum(1)) >= nucleus_mass[rows]).nonzero()
        rows = rows[outside]
        weights = likelier[outside]
        tokens[rows] = draw(weights, rows)
    return tokens
