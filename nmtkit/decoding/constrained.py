"""Logits processors that constrain the search: banned and reserved tokens, and forced prefixes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from nmtkit.decoding.beam_search import BeamState, LogitsProcessor


class Constraint(NamedTuple):
    """What may follow a hypothesis of one sentence. Each function is given the hypothesis' tokens so far."""

    allowed: Callable[[list[int]], Sequence[int]] | None = None  # It picks from the reserved tokens.
    banned: Callable[[list[int]], Sequence[int]] | None = None


@dataclass(frozen=True)
class TokenMask:
    banned: Sequence[int] = ()  # These tokens never appear.
    banned_first: Sequence[int] = ()  # These never begin a hypothesis.
    reserved: Sequence[int] = ()  # These appear only where a constraint allows them.
    constraints: Mapping[int, Constraint] = field(default_factory=dict)  # The keys are places in the batch.

    def __call__(self, log_probs: Tensor, beams: BeamState) -> None:
        as_tensor = beams.sentence_index.new_tensor
        allowed, banned = self._constrained_places(beams, log_probs.size(1))
        kept = log_probs.take(as_tensor(allowed)) if allowed else None
        log_probs.index_fill_(1, as_tensor([*self.banned, *self.reserved]), -torch.inf)
        if beams.length == 1:
            log_probs[:, list(self.banned_first)] = -torch.inf
        if kept is not None:
            log_probs.put_(as_tensor(allowed), kept)
        if banned:
            log_probs.put_(as_tensor(banned), log_probs.new_full([len(banned)], -torch.inf))

    def _constrained_places(self, beams: BeamState, vocabulary: int) -> tuple[list[int], list[int]]:
        """Give the places in the flattened [N, V] that the constraints allow, and those that they ban."""
        allowed: list[int] = []
        banned: list[int] = []
        constraints = [self.constraints.get(sentence) for sentence in beams.active] if self.constraints else []
        if any(constraints):
            indices = beams.sentence_index.tolist()
            rows = [(row, each) for row, index in enumerate(indices) if (each := constraints[index])]
            hypotheses = beams.prefixes.numpy(force=True)[[row for row, _ in rows], 1:].tolist()
            for (row, constraint), tokens in zip(rows, hypotheses, strict=True):
                if constraint.allowed:
                    allowed += [row * vocabulary + token for token in constraint.allowed(tokens)]
                if constraint.banned:
                    banned += [row * vocabulary + token for token in constraint.banned(tokens)]
        return allowed, banned


@dataclass(frozen=True)
class ForcedPrefix:
    """It makes each sentence begin with its prefix, whatever the `others` ban or draw."""

    prefixes: Sequence[Sequence[int]]
    others: Sequence[LogitsProcessor]

    def __call__(self, log_probs: Tensor, beams: BeamState) -> None:
        position = beams.length - 1
        next_tokens = [prefix[position] if position < len(prefix) else -1 for prefix in self.prefixes]
        forced = beams.sentence_index.new_tensor(next_tokens)[beams.sentences()]  # [N]
        rows = (forced >= 0).nonzero()[:, 0]
        kept = log_probs[rows, forced[rows]]
        for process in self.others:
            process(log_probs, beams)
        log_probs[rows] = -torch.inf
        log_probs[rows, forced[rows]] = kept
