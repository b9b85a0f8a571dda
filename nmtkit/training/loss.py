"""The training criterion: label-smoothed cross-entropy, over the whole vocabulary or a sample of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from nmtkit.backends.cudnn import ALIGNMENT
from nmtkit.decoding.predictor import Memory, SourceBatch, State, pad_sources, pad_tokens, shift_right
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.storage.sequences import Integers
from nmtkit.text.vocabulary import PAD
from nmtkit.training.batches import Pair

CHUNK_TOKENS = {"cpu": 256, "cuda": 8192}
VOCABULARY_MULTIPLE = {"cpu": 1, "cuda": ALIGNMENT}
IMPOSSIBLE = -1e4  # This is the logit of a token that only pads the vocabulary.
SAMPLING_POWER = 0.5  # A token's probability of being sampled goes as this power of its count.


@dataclass(frozen=True)
class Criterion:
    label_smoothing: float
    device: torch.device
    sampler: "VocabularySampler | None" = None

    def __call__(self, network: Seq2Seq, pairs: Sequence[Pair], teacher_forcing: float, seed: int) -> Tensor:
        """Give the loss of a batch, summed over its target tokens."""
        sources, targets = zip(*pairs, strict=True)
        source = SourceBatch(*map(self._to_device, pad_sources(sources)))
        target = pad_tokens(targets)  # [B, T]
        sample = self.sampler.draw(target, seed) if self.sampler else None
        real = self._to_device(np.flatnonzero(target != PAD))  # [M]
        labels = self._to_device(target[target != PAD])  # [M]

        memory, state = network.encode(source)
        previous = self._to_device(shift_right(target))
        if teacher_forcing < 1:
            previous = scheduled_sampling(network, previous, memory, state, teacher_forcing, seed + 1)
        features = network.decode(previous, memory, state).features  # [B, T, D]

        features = features.flatten(0, 1).index_select(0, real)  # [M, D]
        if sample is None:
            bias = network.output_bias
            smoothing = torch.full(bias.shape, self.label_smoothing / len(bias), device=self.device)
            return chunked_cross_entropy(features, network.output_weight, bias, labels, smoothing)
        return self._sampled_softmax_loss(network, features, labels, sample)

    def _sampled_softmax_loss(
        self, network: Seq2Seq, features: Tensor, labels: Tensor, sample: "VocabularySample"
    ) -> Tensor:
        """Jean et al. 2015. Importance weights correct both the predicted and the smoothed distribution."""
        tokens = self._to_device(sample.tokens)
        importance = self._to_device(sample.importance.astype(np.float32))
        correction = importance.log()
        smoothing = self.label_smoothing * importance / importance.sum()
        weight = network.embed(tokens, network.output_weight)
        bias = (network.output_bias.index_select(0, tokens) + correction).to(network.output_bias.dtype)
        loss = chunked_cross_entropy(features, weight, bias, torch.searchsorted(tokens, labels), smoothing)
        return loss + len(labels) * smoothing @ correction  # This constant keeps the full softmax's scale.

    def _to_device(self, array: NDArray[Any]) -> Tensor:
        """From pinned memory, a GPU fetches a batch by itself, so the CPU can run ahead and make the next ones."""
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor


def chunked_cross_entropy(
    features: Tensor, weight: Tensor, bias: Tensor, labels: Tensor, smoothing: Tensor, chunk: int | None = None
) -> Tensor:
    """Give `cross_entropy(features @ weight.T + bias, labels)`, summed: features [M, D], weight [V, D], labels [M].

    `smoothing` [V] is the probability that label smoothing moves from the label to each token. The logits [M, V] would
    be the largest tensor in a step, so the loss and its gradients are computed together, a chunk of tokens at a time.
    """
    chunk = chunk or CHUNK_TOKENS[features.device.type]
    if spare := -len(bias) % VOCABULARY_MULTIPLE[features.device.type]:
        weight = functional.pad(weight, (0, 0, 0, spare))
        bias = functional.pad(bias, (0, spare), value=IMPOSSIBLE)
        smoothing = functional.pad(smoothing, (0, spare))
    return _ChunkedCrossEntropy.apply(features, weight, bias, labels, smoothing, chunk)


class _ChunkedCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, labels: Tensor, smoothing: Tensor, chunk: int
    ) -> Tensor:
        loss = smoothing.new_zeros(())
        confidence = 1 - smoothing.sum()
        d_features = torch.empty_like(features)
        d_weight = torch.zeros_like(weight)
        d_bias = torch.zeros_like(bias)
        chunks = zip(features.split(chunk), labels[:, None].split(chunk), d_features.split(chunk), strict=True)
        for inputs, label, d_inputs in chunks:
            logits = torch.addmm(bias, inputs, weight.T).to(smoothing.dtype)  # [chunk, V]
            probabilities = logits.softmax(dim=1)
            # Reading this off the likeliest token saves a second pass of exponentials.
            log_partition = logits.amax(dim=1) - probabilities.amax(dim=1).log()
            loss += log_partition.sum() - confidence * logits.gather(1, label).sum() - logits.sum(dim=0) @ smoothing
            # The gradient at the logits is the predicted distribution minus the smoothed label.
            d_logits = probabilities.sub_(smoothing).scatter_add_(1, label, -confidence.expand(label.shape))
            d_logits = d_logits.to(features.dtype)
            torch.mm(d_logits, weight, out=d_inputs)
            d_weight.addmm_(d_logits.T, inputs)
            d_bias += d_logits.sum(dim=0)
        ctx.save_for_backward(d_features, d_weight, d_bias)
        return loss

    @staticmethod
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * d_loss for gradient in ctx.saved_tensors), None, None, None


class VocabularySample(NamedTuple):
    tokens: Integers  # [C]. They are sorted.
    importance: NDArray[np.floating]  # [C]. It is 1 / the probability of being drawn, so that sums are unbiased.


class VocabularySampler:
    """It picks the tokens that a step scores: the batch's own labels, and a sample of the others."""

    def __init__(self, counts: Integers, size: int) -> None:
        """`counts` [V] are the tokens' frequencies, and `size` is how many are drawn on average."""
        weights = (counts + 1.0) ** SAMPLING_POWER
        falling = np.sort(weights)[::-1]
        # If the commonest k tokens are certain, the others share size - k draws. The right k gives the greatest scale.
        scale = ((size - np.arange(len(weights))) / falling[::-1].cumsum()[::-1]).max()
        self.probabilities = np.minimum(1, scale * weights) if size < len(weights) else np.ones_like(weights)

    def draw(self, labels: Integers, seed: int) -> VocabularySample:
        probabilities = self.probabilities.copy()
        probabilities[labels] = 1
        tokens = np.flatnonzero(np.random.default_rng(seed).random(len(probabilities)) < probabilities)
        return VocabularySample(tokens, 1 / probabilities[tokens])


@torch.no_grad()
def scheduled_sampling(
    network: Seq2Seq, gold: Tensor, memory: Memory, state: State, teacher_forcing: float, seed: int
) -> Tensor:
    """Keep each of the decoder's inputs `gold` [B, T] with probability `teacher_forcing`, and sample the others.

    This is Bengio et al. 2015. No gradient passes through a sample, so only this pass goes step by step.
    """
    generator = torch.Generator(gold.device).manual_seed(seed)
    coins, uniform = torch.rand(2, *gold.shape, generator=generator, device=gold.device)
    sampled = (coins >= teacher_forcing) & (gold != PAD)
    tokens = gold.clone()
    done = 0
    for position in sampled[:, 1:].any(dim=0).nonzero()[:, 0].add(1).tolist():
        features, state, _ = network.decode(tokens[:, done:position], memory, state)
        done = position
        rows = sampled[:, position].nonzero()[:, 0]
        cdf = network.output_layer(features[rows, -1]).softmax(dim=1, dtype=torch.float32).cumsum(dim=1)
        tokens[rows, position] = torch.searchsorted(cdf, uniform[rows, position, None] * cdf[:, -1:])[:, 0]
    return tokens
