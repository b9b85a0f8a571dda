"""Search for translations that hold given phrases, by dynamic beam allocation (Post and Vilar 2018).

A hypothesis that has produced a phrase is less likely than one that has not yet. So hypotheses are put in banks by how
many of the wanted tokens they have, and the beam takes from every bank in turn.
"""

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nmtkit.decoding.beam import Beams, Hypothesis, Search, Steering
from nmtkit.interface import Predictor
from nmtkit.text.vocabulary import END

Phrase = tuple[int, ...]

OWN_CHOICES = 3  # the likeliest tokens that each hypothesis offers, beside the wanted ones
SPARE_TOKENS = 2  # before the length limit: to end a word, so that a phrase can begin


class Progress(NamedTuple):
    missing: tuple[Phrase, ...]
    begun: Phrase = ()  # the tokens so far of one of them
    inside_word: bool = False

    @property
    def tokens_left(self) -> int:
        return sum(map(len, self.missing)) - len(self.begun)

    def wanted(self) -> set[int]:
        """The tokens that bring it nearer."""
        if self.inside_word and not self.begun:
            return set()
        return {phrase[len(self.begun)] for phrase in self.missing if phrase[: len(self.begun)] == self.begun}

    def after(self, token: int, unfinished: Container[int]) -> "Progress":
        recent, begun = (*self.begun, token), tuple[int, ...]()
        for start in reversed(range(len(recent))):  # a phrase that breaks off may have begun again within itself
            at_a_word = recent[start - 1] not in unfinished if start else bool(self.begun) or not self.inside_word
            if at_a_word and any(phrase[: len(recent) - start] == recent[start:] for phrase in self.missing):
                begun = recent[start:]
        if begun in self.missing:
            return Progress(tuple(phrase for phrase in self.missing if phrase != begun))
        return Progress(self.missing, begun, token in unfinished)


class Candidate(NamedTuple):
    total: float
    parent: int
    token: int
    progress: Progress


@dataclass(frozen=True)
class Constraints:
    phrases: Sequence[Sequence[Phrase]]  # for each sentence
    unfinished: Container[int]  # the subwords that leave a word open, after which no phrase can begin


@torch.inference_mode()
def constrained_search(
    model: Predictor,
    source: Tensor,
    limits: Sequence[int],
    search: Search,
    steer: Steering | None,
    constraints: Constraints,
) -> list[list[Hypothesis]]:
    """As `beam_search`. Each limit must leave room for the sentence's phrases and `SPARE_TOKENS`."""
    beams, unfinished = Beams(model, source, limits, search, steer), constraints.unfinished
    live = [Candidate(0.0, row, 0, Progress(tuple(phrases))) for row, phrases in enumerate(constraints.phrases)]
    while live:
        log_probs = beams.advance().cpu()
        likeliest = log_probs.topk(min(OWN_CHOICES + search.nbest, log_probs.size(1))).indices.tolist()
        going: dict[int, list[Candidate]] = defaultdict(list)
        ending: list[Candidate] = []
        for row, (owner, scores) in enumerate(zip(beams.owners.tolist(), log_probs.numpy(), strict=True)):
            total, progress = live[row].total, live[row].progress
            room = limits[beams.active[owner]] - beams.length
            for token in _choices(progress, scores, likeliest[row], room, unfinished):
                candidate = Candidate(total + scores.item(token), row, token, progress.after(token, unfinished))
                (ending if token == END else going[owner]).append(candidate)
        totals = torch.tensor([each.total for each in ending], device=source.device)
        beams.finish(beams.owners.new_tensor([each.parent for each in ending]), totals)
        floors = beams.floors()
        live = [each for owner, found in going.items() for each in _allocate(found, floors[owner], search.beam)]
        parents, tokens = [each.parent for each in live], [each.token for each in live]
        beams.extend(beams.owners.new_tensor(parents), beams.owners.new_tensor(tokens))
    return beams.finished


def _choices(
    progress: Progress, scores: NDArray[np.floating], likeliest: list[int], room: int, unfinished: Container[int]
) -> list[int]:
    """The tokens worth trying after one hypothesis. When its `room` runs short, only those that finish in time."""
    options = progress.wanted()
    hurried = progress.missing and room < sum(map(len, progress.missing)) + SPARE_TOKENS
    if hurried and not options:  # the word under way must end first
        options = set(islice((t for t in np.argsort(-scores).tolist() if t != END and t not in unfinished), 1))
    if not hurried or all(scores[token] == -math.inf for token in options):  # or a prefix rules them out
        options |= set(likeliest)
    return [token for token in options if scores[token] > -math.inf and not (token == END and progress.missing)]


def _allocate(candidates: list[Candidate], floor: float, beam: int) -> Iterator[Candidate]:
    """The best of every bank, the fullest bank first, then the second best of each, and so on."""
    banks = defaultdict(list)
    for candidate in sorted(candidates, reverse=True):
        if candidate.total > floor:
            banks[candidate.progress.tokens_left].append(candidate)
    turns = filter(None, chain.from_iterable(zip_longest(*(banks[left] for left in sorted(banks)))))
    return islice(turns, max(2 * beam, beam + len(banks)))
