"""Scheduled sampling (Bengio et al. 2015): the decoder learns to go on from its own mistakes."""

import torch
from torch import Tensor

from nmtkit.decoding.predictor import Memory, State
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.text.vocabulary import PAD


@torch.no_grad()
def with_own_tokens(network: Seq2Seq, true: Tensor, memory: Memory, state: State, truth: float, seed: int) -> Tensor:
    """The decoder's inputs `true` [B, T], each kept with the chance `truth`, or else drawn from the network.

    No gradient passes through a draw. So only this pass goes step by step, and training still takes whole sequences.
    """
    generator = torch.Generator(true.device).manual_seed(seed)
    coins, draws = torch.rand(2, *true.shape, generator=generator, device=true.device)
    own = (coins >= truth) & (true != PAD)
    tokens, done = true.clone(), 0
    for position in own[:, 1:].any(dim=0).nonzero()[:, 0].add(1).tolist():
        features, state, _ = network.decode(tokens[:, done:position], memory, state)
        rows, done = own[:, position].nonzero()[:, 0], position
        below = network.output_layer(features[rows, -1]).softmax(dim=1, dtype=torch.float32).cumsum(dim=1)
        tokens[rows, position] = torch.searchsorted(below, draws[rows, position, None] * below[:, -1:])[:, 0]
    return tokens
