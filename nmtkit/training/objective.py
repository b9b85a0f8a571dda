"""The loss of some pairs, and its gradient."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from nmtkit.config.settings import TrainingConfig
from nmtkit.decoding.predictor import padded, previous_tokens
from nmtkit.models.dropout import dropping
from nmtkit.models.linear import gradients, lookup, noting_steps
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.text.vocabulary import PAD
from nmtkit.training.loss import chunked_cross_entropy
from nmtkit.training.sampling import Sample, VocabularySampler
from nmtkit.training.schedule import Rates
from nmtkit.training.scheduled_sampling import with_own_tokens

Pair = tuple[list[int], list[int]]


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
