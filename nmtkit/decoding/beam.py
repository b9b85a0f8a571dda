"""Beam search over a batch of sentences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from nmtkit.decoding.topk import best_continuations
from nmtkit.interface import Predictor, select_rows
from nmtkit.text.vocabulary import END, START


class Hypothesis(NamedTuple):
    tokens: list[int]  # without the end token
    log_prob: float  # with it
    score: float  # normalised for length: what hypotheses are ranked by


@dataclass(frozen=True)
class Search:
    beam: int
    nbest: int = 1
    length_penalty: float = 1.0
    margin: float = math.inf  # a hypothesis this far behind in log-probability is dropped, whatever the beam
    banned: Sequence[int] = ()  # tokens that never appear
    banned_first: Sequence[int] = ()  # tokens that never begin a hypothesis

    def normalised(self, log_prob: float, length: int) -> float:
        """Without this, every further token lowers the score, and a wide beam finds translations that are too short."""
        return float(log_prob / length**self.length_penalty)


def default_margin(beam: int) -> float:
    """Where the model is sure, most of a beam has no real chance. This keeps what is 1 / beam as likely as the best."""
    return math.log(beam)


@torch.inference_mode()
def beam_search(model: Predictor, source: Tensor, limits: Sequence[int], search: Search) -> list[list[Hypothesis]]:
    """For each sentence of `source` [B, S], finished hypotheses of at most `limits[b]` tokens, best first."""
    device = source.device
    finished: list[list[Hypothesis]] = [[] for _ in limits]
    active = list(range(len(limits)))  # the sentences still searched: B shrinks as they finish
    memory, state = model.start(source)
    totals = torch.zeros(len(active), 1, device=device)  # [B, K], with K = 1 at first; minus infinity marks a gap
    owners = torch.arange(len(active), device=device)  # [N]: the sentence of each hypothesis that is left
    prefixes = torch.full((len(active), 1), START, device=device)  # [N, length]

    while active:
        length = prefixes.size(1)
        log_probs, state = model.advance(prefixes[:, -1:], memory, state, owners)
        log_probs = log_probs[:, 0]  # [N, V]
        _forbid(log_probs, search, length, owners, [length > limits[sentence] for sentence in active])
        # Each hypothesis can end in only one way, so twice the beam leaves a full beam to go on.
        totals, parents, tokens = best_continuations(log_probs, totals, 2 * search.beam)  # [B, 2K] each
        behind = totals < totals[:, : search.nbest][:, -1:] - search.margin
        totals.masked_fill_(behind, -torch.inf)

        ends = tokens == END
        rows, ranks = (ends & (totals > -torch.inf))[:, : search.beam].nonzero(as_tuple=True)
        ended = zip(
            rows.tolist(), prefixes[parents[rows, ranks], 1:].tolist(), totals[rows, ranks].tolist(), strict=True
        )
        for row, words, log_prob in ended:
            finished[active[row]].append(Hypothesis(words, log_prob, search.normalised(log_prob, length)))
            finished[active[row]].sort(key=lambda hypothesis: -hypothesis.score)

        floors = torch.tensor([_hopeless(finished[sentence], length, search) for sentence in active], device=device)
        totals.masked_fill_(ends | (totals <= floors[:, None]), -torch.inf)
        totals, ranks = totals.topk(min(search.beam, totals.size(1)))  # [B, K]
        alive = totals > -torch.inf
        parents, tokens = parents.gather(1, ranks)[alive], tokens.gather(1, ranks)[alive]  # [N]
        state, prefixes = select_rows([state, prefixes], parents)
        prefixes = torch.cat([prefixes, tokens[:, None]], dim=1)
        if len(kept := alive[:, 0].nonzero()[:, 0]) < len(active):
            active = [active[row] for row in kept.tolist()]
            memory, totals, alive = select_rows([memory, totals, alive], kept)
        owners = alive.nonzero()[:, 0].contiguous()
    return finished


def _forbid(log_probs: Tensor, search: Search, length: int, owners: Tensor, must_end: list[bool]) -> None:
    """Rule tokens out. The rest are not renormalised, so a search score stays the model's own."""
    log_probs[:, [*search.banned, *(search.banned_first if length == 1 else ())]] = -torch.inf
    if any(must_end):
        rows = torch.tensor(must_end, device=owners.device)[owners]
        log_probs[rows, :END] = -torch.inf
        log_probs[rows, END + 1 :] = -torch.inf


def _hopeless(finished: list[Hypothesis], length: int, search: Search) -> float:
    """The total at which a hypothesis would miss the n-best list even if its next few tokens cost nothing.

    Allowing for all the tokens up to the limit would be exact, and slow. Allowing for none favours short
    translations. So the allowance grows with the beam, from none for greedy search.
    """
    if len(finished) < search.nbest:
        return -math.inf
    return finished[search.nbest - 1].score / search.normalised(1, length + search.beam - 1)
