"""Logits processors that constrain the search: banned and reserved tokens, and forced prefixes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nmtkit.decoding.beam_search import BeamState, LogitsProcessor
from nmtkit.decoding.log_probs import Indices, LogProbs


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

    def __call__(self, log_probs: LogProbs, beams: BeamState) -> None:
        masked = *self.banned, *self.reserved, *(self.banned_first if beams.length == 1 else ())
        if not self.constraints:
            log_probs.ban(masked)
            return
        allowed, banned = self._constrained(beams)
        kept = log_probs.get(*allowed) if allowed.size else None
        log_probs.ban(masked)
        if kept is not None:
            log_probs.set(allowed[0], allowed[1], kept)
        if banned.size:
            log_probs.set(banned[0], banned[1], np.full(banned.shape[1], -np.inf, np.float32))

    def _constrained(self, beams: BeamState) -> tuple[Indices, Indices]:
        """Give what the constraints allow, and what they ban. Each is [2, count]: rows, and tokens."""
        allowed: list[tuple[int, int]] = []
        banned: list[tuple[int, int]] = []
        sentences = beams.sentences.tolist()
        rows = [row for row, sentence in enumerate(sentences) if sentence in self.constraints]
        for row, tokens in zip(rows, beams.prefixes[rows, 1:].tolist(), strict=True):
            constraint = self.constraints[sentences[row]]
            if constraint.allowed:
                allowed += [(row, token) for token in constraint.allowed(tokens)]
            if constraint.banned:
                banned += [(row, token) for token in constraint.banned(tokens)]
        return np.array(allowed).T, np.array(banned).T


@dataclass(frozen=True)
class ForcedPrefix:
    """It makes each sentence begin with its prefix, whatever the `others` ban or draw."""

    prefixes: Sequence[Sequence[int]]
    others: Sequence[LogitsProcessor]

    def __call__(self, log_probs: LogProbs, beams: BeamState) -> None:
        position = beams.length - 1
        next_tokens = np.array([prefix[position] if position < len(prefix) else -1 for prefix in self.prefixes])
        forced = next_tokens[beams.sentences]  # [N]
        (rows,) = (forced >= 0).nonzero()
        kept = log_probs.get(rows, forced[rows])
        for process in self.others:
            process(log_probs, beams)
        log_probs.keep_only(rows, forced[rows], kept)
