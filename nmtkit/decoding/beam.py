"""Beam search over a batch of sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from nmtkit.decoding.topk import top_k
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
    banned: Sequence[int] = ()  # tokens that never appear
    banned_first: Sequence[int] = ()  # tokens that never begin a hypothesis

    def normalised(self, log_prob: float, length: int) -> float:
        """Without this, every further token lowers the score, and a wide beam finds translations that are too short."""
        return float(log_prob / length**self.length_penalty)


@torch.inference_mode()
def beam_search(model: Predictor, source: Tensor, limits: Sequence[int], search: Search) -> list[list[Hypothesis]]:
    """For each sentence of `source` [B, S], finished hypotheses of at most `limits[b]` tokens, best first."""
    device = source.device
    finished: list[list[Hypothesis]] = [[] for _ in limits]
    active = list(range(len(limits)))  # the sentences still searched: B shrinks as they finish
    memory, state = model.start(source)
    prefixes = torch.full((len(active), 1), START, device=device)  # [B * K, length], with K = 1 at first
    totals = torch.zeros(len(active), 1, device=device)  # [B, K]

    while active:
        length = prefixes.size(1)
        log_probs, state = model.advance(prefixes[:, -1:], memory, state)
        log_probs = log_probs.view(*totals.shape, -1)  # [B, K, V]
        _forbid(log_probs, search, length, [row for row, sentence in enumerate(active) if length > limits[sentence]])
        # Each hypothesis can end in only one way, so twice the beam leaves a full beam to go on.
        totals, parents, tokens = _best_continuations(log_probs, totals, 2 * search.beam)  # [B, 2K] each

        ends = tokens == END
        rows, ranks = (ends & totals.isfinite())[:, : search.beam].nonzero(as_tuple=True)
        ended = zip(
            rows.tolist(), prefixes[parents[rows, ranks], 1:].tolist(), totals[rows, ranks].tolist(), strict=True
        )
        for row, words, log_prob in ended:
            finished[active[row]].append(Hypothesis(words, log_prob, search.normalised(log_prob, length)))
            finished[active[row]].sort(key=lambda hypothesis: -hypothesis.score)

        totals, ranks = totals.masked_fill(ends, -torch.inf).topk(min(search.beam, totals.size(1)))  # [B, K]
        parents, tokens = parents.gather(1, ranks), tokens.gather(1, ranks)
        leaders = enumerate(totals[:, 0].tolist())
        hopeful = [row for row, leader in leaders if _may_improve(finished[active[row]], leader, length, search)]
        if len(hopeful) < len(active):
            active = [active[row] for row in hopeful]
            kept = torch.tensor(hopeful, dtype=torch.long, device=device)
            memory, totals, parents, tokens = select_rows([memory, totals, parents, tokens], kept)
        state, prefixes = select_rows([state, prefixes], parents.flatten())
        prefixes = torch.cat([prefixes, tokens.view(-1, 1)], dim=1)
    return finished


def _forbid(log_probs: Tensor, search: Search, length: int, must_end: list[int]) -> None:
    """Rule tokens out. The rest are not renormalised, so a search score stays the model's own."""
    log_probs[:, :, [*search.banned, *(search.banned_first if length == 1 else ())]] = -torch.inf
    if must_end:
        log_probs[must_end, :, :END] = -torch.inf
        log_probs[must_end, :, END + 1 :] = -torch.inf


def _best_continuations(log_probs: Tensor, totals: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each sentence's best (total, row of the parent, token), from `log_probs` [B, K, V] and `totals` [B, K]."""
    sentences, beam, vocabulary = log_probs.shape
    best, places = top_k(log_probs.add_(totals[..., None]).flatten(1), min(count, beam * vocabulary))
    first_rows = beam * torch.arange(sentences, device=totals.device)[:, None]
    return best, first_rows + places // vocabulary, places % vocabulary


def _may_improve(finished: list[Hypothesis], leader: float, length: int, search: Search) -> bool:
    """Whether the best unfinished hypothesis would enter the n-best list if its next few tokens cost nothing.

    Allowing for all the tokens up to the limit would be exact, and slow. Allowing for none favours short
    translations. So the allowance grows with the beam, from none for greedy search.
    """
    to_beat = finished[search.nbest - 1].score if len(finished) >= search.nbest else -torch.inf
    return search.normalised(leader, length + search.beam - 1) > to_beat
