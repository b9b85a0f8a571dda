"""The output layer, cross-entropy and their gradients in one pass over chunks of tokens.

The scores of all tokens against the whole vocabulary are the largest thing in a step. Here they never exist at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nmtkit.config.settings import TrainingConfig
from nmtkit.decoding.predictor import Memory, State, padded, previous_tokens
from nmtkit.models.dropout import dropping
from nmtkit.models.linear import gradients, lookup, noting_steps
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.storage.sequences import Integers
from nmtkit.text.vocabulary import PAD
from nmtkit.training.batches import Pair
from nmtkit.training.schedule import Rates

CHUNK_TOKENS = {"cpu": 256, "cuda": 8192}


FLATTENING = 0.5  # a token's chance goes as this power of its count


def chunked_cross_entropy(
    features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: Tensor, chunk: int | None = None
) -> Tensor:
    """`cross_entropy(features @ weight.T + bias, targets)`, summed: features [M, D], weight [V, D], targets [M].

    `smoothing` [V] is the probability that label smoothing moves from the target to each token.
    """
    return _ChunkedCrossEntropy.apply(
        features, weight, bias, targets, smoothing, chunk or CHUNK_TOKENS[features.device.type]
    )


class _ChunkedCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: Tensor, chunk: int
    ) -> Tensor:
        loss, kept = smoothing.new_zeros(()), 1 - smoothing.sum()
        d_features, d_weight, d_bias = torch.empty_like(features), torch.zeros_like(weight), torch.zeros_like(bias)
        for inputs, wanted, d_inputs in zip(
            features.split(chunk), targets[:, None].split(chunk), d_features.split(chunk), strict=True
        ):
            scores = torch.addmm(bias, inputs, weight.T).to(smoothing.dtype)  # [chunk, V]
            probabilities = scores.softmax(dim=1)
            # Read off the likeliest token, which saves a second pass of exponentials.
            log_partition = scores.amax(dim=1) - probabilities.amax(dim=1).log()
            loss += log_partition.sum() - kept * scores.gather(1, wanted).sum() - scores.sum(dim=0) @ smoothing
            # The gradient at the scores: the predicted distribution minus the wanted one.
            d_scores = probabilities.sub_(smoothing).scatter_add_(1, wanted, -kept.expand(wanted.shape))
            d_scores = d_scores.to(features.dtype)
            torch.mm(d_scores, weight, out=d_inputs)
            d_weight.addmm_(d_scores.T, inputs)
            d_bias += d_scores.sum(dim=0)
        ctx.save_for_backward(d_features, d_weight, d_bias)
        return loss

    @staticmethod
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * d_loss for gradient in ctx.saved_tensors), None, None, None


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


@dataclass(frozen=True)
class Objective:
    network: Seq2Seq
    config: TrainingConfig
    device: torch.device
    sampler: VocabularySampler | None

    def gradients(self, pairs: Sequence[Pair], rates: Rates, seed: int) -> tuple[Tensor, dict[str, Tensor]]:
        """The summed loss, and its gradient for each weight. That of a vocabulary table may be sparse."""
        source, target = (padded(side, torch.device("cpu")) for side in zip(*pairs, strict=True))
        real = (target.flatten() != PAD).nonzero()[:, 0]
        sample = self.sampler.draw(target.numpy(), seed) if self.sampler else None
        source, target, real = map(self._to_device, (source, target, real))
        with dropping(rates.dropout, seed, self.device), noting_steps() as steps:
            given, (memory, state) = previous_tokens(target), self.network.start(source)
            if rates.truth < 1:
                given = with_own_tokens(self.network, given, memory, state, rates.truth, seed + 1)
            features = self.network.decode(given, memory, state).features  # [B, T, D]
            loss = self._loss(features.flatten(0, 1).index_select(0, real), target.flatten()[real], sample)
        names, weights = zip(*self.network.named_parameters(), strict=True)
        return loss.detach(), dict(zip(names, gradients(loss, weights, steps), strict=True))

    def _loss(self, features: Tensor, targets: Tensor, sample: Sample | None) -> Tensor:
        """Of `features` [M, D] for `targets` [M], over the whole vocabulary or a sample of it."""
        weight, bias, share = self.network.output_weight, self.network.output_bias, self.config.label_smoothing
        if sample is None:
            smoothing = torch.full(bias.shape, share / len(bias), device=self.device)
            return chunked_cross_entropy(features, weight, bias, targets, smoothing)
        # A sampled token takes the probability of all that it stands for, in the prediction and in the smoothing.
        tokens = self._to_device(torch.from_numpy(sample.tokens))
        stands_for = self._to_device(torch.from_numpy(sample.stands_for).float())
        boost, smoothing = stands_for.log(), share * stands_for / stands_for.sum()
        rows = lookup(tokens, weight), (bias.index_select(0, tokens) + boost).to(bias.dtype)
        loss = chunked_cross_entropy(features, *rows, torch.searchsorted(tokens, targets), smoothing)
        return loss + len(targets) * smoothing @ boost  # a constant, which keeps the loss on the full softmax's scale

    def _to_device(self, tensor: Tensor) -> Tensor:
        """From pinned memory, a GPU fetches a batch by itself, so the CPU can run ahead and make the next ones."""
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor
