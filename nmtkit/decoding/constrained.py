"""Logits processors that constrain the search: banned and reserved tokens, and forced prefixes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nmtkit.decoding.beam_search import BeamState, LogitsProcessor
from nmtkit.decoding.log_probs import Indices, LogProbs


class Constraint(NamedTuple):
    """What may follow a hypothesis of one sentence. Each function is given the hypothesis' tokens so far."""

    # It picks from the reserved tokens. It is asked at the start, and again after each of those.
    allowed: Callable[[list[int]], Sequence[int]] | None = None
    banned: Callable[[list[int]], Sequence[int]] | None = None


@dataclass
class TokenMask:
    """With constraints, it serves one search."""

    banned: Sequence[int] = ()  # These tokens never appear.
    banned_first: Sequence[int] = ()  # These never begin a hypothesis.
    reserved: Sequence[int] = ()  # These appear only where a constraint allows them.
    constraints: Mapping[int, Constraint] = field(default_factory=dict)  # The keys are places in the batch.

    def __post_init__(self) -> None:
        self._reserved = np.unique(np.array(self.reserved, np.int64))  # [R]
        self._allowed = np.zeros((0, len(self._reserved)), bool)  # [N, R]
        self._bans = {sentence: each.banned for sentence, each in self.constraints.items() if each.banned}

    def __call__(self, log_probs: LogProbs, beams: BeamState) -> None:
        masked = *self.banned, *self.reserved, *(self.banned_first if beams.length == 1 else ())
        if not self.constraints:
            log_probs.ban(masked)
            return
        self._update_allowed(beams)
        rows, columns = self._allowed.nonzero()
        kept = log_probs.get(rows, self._reserved[columns])
        log_probs.ban(masked)
        log_probs.set(rows, self._reserved[columns], kept)
        if self._bans:
            rows, tokens = self._banned(beams)
            log_probs.set(rows, tokens, np.full(len(rows), -np.inf, np.float32))

    def _update_allowed(self, beams: BeamState) -> None:
        if beams.length == 1:
            self._allowed = np.zeros((len(beams.sentences), len(self._reserved)), bool)
            changed = np.arange(len(beams.sentences))
        else:
            self._allowed = self._allowed[beams.parents]
            changed, _ = (beams.prefixes[:, -1:] == self._reserved).nonzero()
        for row, sentence in zip(changed.tolist(), beams.sentences[changed].tolist(), strict=True):
            if allowed := self.constraints.get(sentence, Constraint()).allowed:
                tokens = np.array(allowed(beams.prefixes[row, 1:].tolist()), np.int64)
                self._allowed[row] = (tokens[:, None] == self._reserved).any(axis=0)

    def _banned(self, beams: BeamState) -> Indices:
        """Give [2, count]: rows, and tokens."""
        hypotheses = enumerate(zip(beams.sentences.tolist(), beams.prefixes[:, 1:].tolist(), strict=True))
        pairs = [
            (row, token)
            for row, (sentence, tokens) in hypotheses
            if sentence in self._bans
            for token in self._bans[sentence](tokens)
        ]
        return np.array(pairs, np.int64).reshape(-1, 2).T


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
