"""Beam search over a batch of sentences."""

import math
from bisect import insort
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from nmtkit.decoding.predictor import Predictor, real_positions, select_rows
from nmtkit.errors import NmtkitError
from nmtkit.text.vocabulary import BOS, EOS

MAX_ALLOWANCE = 11  # tokens
MIN_COVERAGE = 1e-10  # attention can underflow to zero

# From log-probabilities [N, V], each hypothesis' sentence [N] and the position: the token [N] that it must take, or -1.
Steering = Callable[[Tensor, Tensor, int], Tensor]


BLOCK = 32


class Constraint(NamedTuple):
    """What may follow a hypothesis of one sentence. Each function is given its tokens so far."""

    allowed: Callable[[list[int]], Sequence[int]] | None = None  # of the search's reserved tokens
    banned: Callable[[list[int]], Sequence[int]] | None = None


class Hypothesis(NamedTuple):
    tokens: list[int]  # without the end token
    log_prob: float  # with it
    score: float  # with the length and coverage penalties: what hypotheses are ranked by


@dataclass(frozen=True)
class Search:
    beam: int
    nbest: int = 1
    length_penalty: float = 1.0
    length_offset: int = 0  # 5 in Wu et al. 2016
    coverage_penalty: float = 0.0
    margin: float = math.inf  # a hypothesis this far behind in log-probability is dropped, whatever the beam
    reserved: Sequence[int] = ()  # tokens that appear only where a constraint allows them
    banned: Sequence[int] = ()  # tokens that never appear
    banned_first: Sequence[int] = ()  # tokens that never begin a hypothesis

    def normalised(self, log_prob: float, length: int) -> float:
        """Without this, every further token lowers the score, and a wide beam finds translations that are too short."""
        return float(log_prob / ((self.length_offset + length) / (self.length_offset + 1)) ** self.length_penalty)


def default_margin(beam: int) -> float:
    """Where the model is sure, most of a beam has no real chance. This keeps what is 1 / beam as likely as the best."""
    return math.log(beam)


class Beams:
    """The live hypotheses of a batch of sentences, and those that have ended."""

    def __init__(
        self,
        model: Predictor,
        source: Tensor,
        limits: Sequence[int],
        search: Search,
        steer: Steering | None,
        constraints: Mapping[int, Constraint],
    ) -> None:
        self.model, self.search, self.steer, self.constraints = model, search, steer, constraints
        self.finished: list[list[Hypothesis]] = [[] for _ in limits]  # best first
        self.active = list(range(len(limits)))  # the sentences still searched: B shrinks as they finish
        self.owners = torch.arange(len(limits), device=source.device)  # [N]: each hypothesis' place in `active`
        self.prefixes = torch.full((len(limits), 1), BOS, device=source.device)  # [N, length]
        self._limits = limits
        self._excluded = self.owners.new_tensor([*search.banned, *search.reserved])
        self._memory, self._state = model.start(source)
        # [N, S]: the attention that each source token has had. Padding needs none. With no penalty, nothing is kept.
        self._coverage = (~real_positions(source)).float()[:, : None if search.coverage_penalty else 0]

    @property
    def length(self) -> int:
        """Of a hypothesis with its next token."""
        return self.prefixes.size(1)

    def advance(self) -> Tensor:
        """[N, V] for the next token. Those left are not renormalised, so a search score stays the model's own."""
        step = self.model.advance(self.prefixes[:, -1:], self._memory, self._state, self.owners)
        log_probs, self._state, search = step.log_probs[:, 0], step.state, self.search
        if search.coverage_penalty:
            if step.attention is None:
                raise NmtkitError("a coverage penalty needs a model with attention, and this one has none.")
            self._coverage = self._coverage + step.attention[:, 0]
        unsteered = log_probs.clone() if self.steer else log_probs
        allowed, banned = self._constrained_places(log_probs.size(1))
        kept = log_probs.take(places := self.owners.new_tensor(allowed)) if allowed else None
        log_probs.index_fill_(1, self._excluded, -torch.inf)
        if self.length == 1:
            log_probs[:, list(search.banned_first)] = -torch.inf
        if kept is not None:
            log_probs.put_(places, kept)
        if banned:
            log_probs.put_(self.owners.new_tensor(banned), log_probs.new_full([len(banned)], -torch.inf))
        if any(must_end := [self.length > self._limits[sentence] for sentence in self.active]):
            rows = torch.tensor(must_end, device=self.owners.device)[self.owners]
            log_probs[rows, :EOS] = -torch.inf
            log_probs[rows, EOS + 1 :] = -torch.inf
        if self.steer:
            sentences = torch.tensor(self.active, device=self.owners.device)[self.owners]
            chosen = self.steer(log_probs, sentences, self.length - 1)
            rows = (chosen >= 0).nonzero()[:, 0]
            log_probs[rows] = -torch.inf
            log_probs[rows, chosen[rows]] = unsteered[rows, chosen[rows]]
        return log_probs

    def _constrained_places(self, vocabulary: int) -> tuple[list[int], list[int]]:
        """The places in the flattened [N, V] that the constraints allow, and those that they ban."""
        allowed: list[int] = []
        banned: list[int] = []
        if any(constraints := [self.constraints.get(sentence) for sentence in self.active] if self.constraints else []):
            rows = [(row, each) for row, owner in enumerate(self.owners.tolist()) if (each := constraints[owner])]
            hypotheses = self.prefixes.numpy(force=True)[[row for row, _ in rows], 1:].tolist()
            for (row, constraint), tokens in zip(rows, hypotheses, strict=True):
                if constraint.allowed:
                    allowed += [row * vocabulary + token for token in constraint.allowed(tokens)]
                if constraint.banned:
                    banned += [row * vocabulary + token for token in constraint.banned(tokens)]
        return allowed, banned

    def finish(self, parents: Tensor, totals: Tensor) -> None:
        """Those hypotheses end here, with those log-probabilities."""
        penalties = self.search.coverage_penalty * self._coverage[parents].clamp(MIN_COVERAGE, 1).log().sum(dim=1)
        columns = self.owners[parents], self.prefixes[parents, 1:], totals, penalties
        for owner, tokens, log_prob, penalty in zip(*(column.tolist() for column in columns), strict=True):
            hypothesis = Hypothesis(tokens, log_prob, self.search.normalised(log_prob, self.length) + penalty)
            insort(self.finished[self.active[owner]], hypothesis, key=lambda each: -each.score)

    def floors(self) -> list[float]:
        """For each active sentence, the total at which a hypothesis would miss the n-best list even if its next few
        tokens cost nothing.

        Allowing for all the tokens up to the limit would be exact, and slow. Allowing for none favours short
        translations. So the allowance grows with the beam, from none for greedy search.
        """
        nbest, scale = (
            self.search.nbest,
            self.search.normalised(1, self.length + min(self.search.beam - 1, MAX_ALLOWANCE)),
        )
        lists = (self.finished[sentence] for sentence in self.active)
        return [found[nbest - 1].score / scale if len(found) >= nbest else -math.inf for found in lists]

    def extend(self, parents: Tensor, tokens: Tensor) -> Tensor:
        """The hypotheses become `parents` [N], in order of sentence, each with its token. Gives the sentences left."""
        carried = select_rows([self._state, self._coverage, self.prefixes, self.owners], parents)
        self._state, self._coverage, prefixes, owners = carried
        self.prefixes = torch.cat([prefixes, tokens[:, None]], dim=1)
        kept, self.owners = owners.unique_consecutive(return_inverse=True)
        if len(kept) < len(self.active):
            self.active = [self.active[row] for row in kept.tolist()]
            self._memory = select_rows(self._memory, kept)
        return kept


@torch.inference_mode()
def beam_search(
    model: Predictor,
    source: Tensor,
    limits: Sequence[int],
    search: Search,
    steer: Steering | None = None,
    constraints: Mapping[int, Constraint] | None = None,
) -> list[list[Hypothesis]]:
    """For each sentence of `source` [B, S], finished hypotheses of at most `limits[b]` tokens, best first."""
    beams = Beams(model, source, limits, search, steer, constraints or {})
    totals = torch.zeros(len(source), 1, device=source.device)  # [B, K], with K = 1 at first; minus infinity is a gap
    while beams.active:
        # Each hypothesis can end in only one way, so twice the beam leaves a full beam to go on.
        totals, parents, tokens = best_continuations(beams.advance(), totals, 2 * search.beam)  # [B, 2K] each
        totals.masked_fill_(totals < totals[:, : search.nbest][:, -1:] - search.margin, -torch.inf)

        ends = tokens == EOS
        ended = (ends & (totals > -torch.inf))[:, : search.beam].nonzero(as_tuple=True)
        beams.finish(parents[ended], totals[ended])

        hopeless = totals <= torch.tensor(beams.floors(), device=source.device)[:, None]
        totals, ranks = totals.masked_fill_(ends | hopeless, -torch.inf).topk(min(search.beam, totals.size(1)))
        alive = totals > -torch.inf  # [B, K]
        totals = totals[beams.extend(parents.gather(1, ranks)[alive], tokens.gather(1, ranks)[alive])]
    return beams.finished


def best_continuations(log_probs: Tensor, totals: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The best (total, row of the parent, token), each [B, at most `count`], best first.

    `totals` [B, K] is minus infinity where a beam has a gap, and `log_probs` [N, V] has a row for each of the rest.
    The vocabulary is cut into blocks: the k best tokens lie in the k blocks with the greatest maxima.
    """
    rows = (totals > -torch.inf).flatten().cumsum(0).view_as(totals).sub_(1).clamp_(min=0)  # [B, K]
    blocks = functional.pad(log_probs, (0, -log_probs.size(1) % BLOCK), value=-torch.inf).unflatten(1, (-1, BLOCK))
    per_row = blocks.size(1)

    maxima = (functional.embedding(rows, blocks.amax(dim=2)) + totals[..., None]).flatten(1)  # [B, K * blocks]
    chosen = maxima.topk(min(count, maxima.size(1)), sorted=False).indices  # [B, C]
    slots, numbers = chosen // per_row, chosen % per_row
    parents = rows.gather(1, slots)

    candidates = functional.embedding(parents * per_row + numbers, blocks.flatten(0, 1))  # [B, C, BLOCK]
    candidates = candidates.add_(totals.gather(1, slots)[..., None]).flatten(1)
    best, places = candidates.topk(min(count, candidates.size(1)))
    within = places // BLOCK
    return best, parents.gather(1, within), numbers.gather(1, within) * BLOCK + places % BLOCK
