"""Beam search over a batch of sentences."""

import math
from bisect import insort
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from nmtkit.decoding.predictor import Predictor, SourceBatch, select_rows
from nmtkit.errors import NmtkitError
from nmtkit.text.vocabulary import BOS, EOS

MAX_LOOKAHEAD = 11  # The stopping bound allows for at most this many further tokens.
MIN_COVERAGE = 1e-10  # Attention can underflow to zero.
TOP_K_BLOCK = 32

# It edits the next token's log-probabilities [N, V] in place. They are not renormalised afterwards, so a search
# score stays the model's own.
LogitsProcessor = Callable[[Tensor, "BeamState"], None]


class Hypothesis(NamedTuple):
    tokens: list[int]  # EOS is left out.
    log_prob: float  # EOS is included.
    score: float  # Hypotheses are ranked by this, which includes the length and coverage penalties.


@dataclass(frozen=True)
class BeamConfig:
    beam: int
    nbest: int = 1
    length_penalty: float = 1.0
    length_offset: int = 0  # It is 5 in Wu et al. 2016.
    coverage_penalty: float = 0.0
    prune_threshold: float = math.inf  # A hypothesis this far behind in log-probability is dropped.

    def normalize(self, log_prob: float, length: int) -> float:
        """Apply the length penalty. Without it, a wide beam finds translations that are too short."""
        return float(log_prob / ((self.length_offset + length) / (self.length_offset + 1)) ** self.length_penalty)


def default_prune_threshold(beam: int) -> float:
    """Keep what is 1 / beam as likely as the best. Where the model is sure, the rest of a beam has no real chance."""
    return math.log(beam)


@torch.inference_mode()
def beam_search(
    model: Predictor,
    source: SourceBatch,
    max_lengths: Sequence[int],
    config: BeamConfig,
    processors: Sequence[LogitsProcessor] = (),
) -> list[list[Hypothesis]]:
    """Give each sentence's finished hypotheses, best first. Sentence b's have at most `max_lengths[b]` tokens."""
    beams = BeamState(model, source, max_lengths, config)
    # [B, K] cumulative log-probabilities, with K = 1 at first. Minus infinity marks an empty slot.
    cumulative = torch.zeros(len(max_lengths), 1, device=source.mask.device)
    while beams.active:
        log_probs = beams.next_log_probs()  # [N, V]
        for process in processors:
            process(log_probs, beams)

        # Each hypothesis can end in only one way, so twice the beam leaves a full beam to go on.
        cumulative, parents, tokens = top_candidates(log_probs, cumulative, 2 * config.beam)  # [B, 2K] each
        nth_best = cumulative[:, : config.nbest][:, -1:]
        cumulative.masked_fill_(cumulative < nth_best - config.prune_threshold, -torch.inf)

        # The candidates in the top K that are EOS become finished hypotheses.
        is_eos = tokens == EOS
        ended = (is_eos & (cumulative > -torch.inf))[:, : config.beam].nonzero(as_tuple=True)
        beams.finish(parents[ended], cumulative[ended])

        # The best K of the others go on, unless they can no longer reach the n-best list.
        hopeless = cumulative <= beams.stopping_bounds()[:, None]
        cumulative.masked_fill_(is_eos | hopeless, -torch.inf)
        cumulative, ranks = cumulative.topk(min(config.beam, cumulative.size(1)))
        alive = cumulative > -torch.inf  # [B, K]
        unfinished = beams.extend(parents.gather(1, ranks)[alive], tokens.gather(1, ranks)[alive])
        cumulative = cumulative[unfinished]
    return beams.finished


class BeamState:
    """The live hypotheses of a batch of sentences, and those that have finished."""

    def __init__(self, model: Predictor, source: SourceBatch, max_lengths: Sequence[int], config: BeamConfig) -> None:
        sentences = len(max_lengths)
        self.device = source.mask.device
        self.finished: list[list[Hypothesis]] = [[] for _ in range(sentences)]  # Each list has its best first.
        self.active = list(range(sentences))  # These sentences are still searched, so B shrinks as they finish.
        self.sentence_index = torch.arange(sentences, device=self.device)  # [N]. It indexes `active`.
        self.prefixes = torch.full((sentences, 1), BOS, device=self.device)  # [N, length]
        self._model = model
        self._config = config
        self._max_lengths = max_lengths
        self._memory, self._state = model.encode(source)
        # [N, S]. It sums the attention on each source token. Padding starts as covered, and no penalty needs none.
        self._coverage = (~source.mask).float()[:, : None if config.coverage_penalty else 0]

    @property
    def length(self) -> int:
        """The length of a hypothesis with its next token."""
        return self.prefixes.size(1)

    def sentences(self) -> Tensor:
        """Give [N]: the place in the original batch of each hypothesis' sentence."""
        return torch.tensor(self.active, device=self.device)[self.sentence_index]

    def next_log_probs(self) -> Tensor:
        """Run the decoder for one step, and give [N, V]. A hypothesis at its length limit can only end."""
        step = self._model.decode_step(self.prefixes[:, -1:], self._memory, self._state, self.sentence_index)
        self._state = step.state
        if self._config.coverage_penalty:
            if step.attention is None:
                raise NmtkitError("a coverage penalty needs a model with attention, and this one has none.")
            self._coverage = self._coverage + step.attention[:, 0]
        log_probs = step.log_probs[:, 0]
        must_end = [self.length > self._max_lengths[sentence] for sentence in self.active]
        if any(must_end):
            rows = torch.tensor(must_end, device=self.device)[self.sentence_index]
            log_probs[rows, :EOS] = -torch.inf
            log_probs[rows, EOS + 1 :] = -torch.inf
        return log_probs

    def finish(self, parents: Tensor, log_probs: Tensor) -> None:
        """End the hypotheses `parents` here. The coverage penalty is that of Wu et al. 2016, equation 14."""
        penalties = self._config.coverage_penalty * self._coverage[parents].clamp(MIN_COVERAGE, 1).log().sum(dim=1)
        columns = self.sentence_index[parents], self.prefixes[parents, 1:], log_probs, penalties
        for index, tokens, log_prob, penalty in zip(*(column.tolist() for column in columns), strict=True):
            hypothesis = Hypothesis(tokens, log_prob, self._config.normalize(log_prob, self.length) + penalty)
            insort(self.finished[self.active[index]], hypothesis, key=lambda each: -each.score)

    def stopping_bounds(self) -> Tensor:
        """Give [B]: the log-probability at which a hypothesis misses the n-best list even if its next tokens are free.

        To allow for all the tokens up to the limit would be exact but slow, and to allow for none favours short
        translations. So the lookahead grows with the beam, from none for greedy search.
        """
        nbest = self._config.nbest
        scale = self._config.normalize(1, self.length + min(self._config.beam - 1, MAX_LOOKAHEAD))
        lists = (self.finished[sentence] for sentence in self.active)
        bounds = [found[nbest - 1].score / scale if len(found) >= nbest else -math.inf for found in lists]
        return torch.tensor(bounds, device=self.device)

    def extend(self, parents: Tensor, tokens: Tensor) -> Tensor:
        """Replace the hypotheses with `parents` [N], each with one more token. Give the sentences that are left."""
        carried = select_rows([self._state, self._coverage, self.prefixes, self.sentence_index], parents)
        self._state, self._coverage, prefixes, sentence_index = carried
        self.prefixes = torch.cat([prefixes, tokens[:, None]], dim=1)
        unfinished, self.sentence_index = sentence_index.unique_consecutive(return_inverse=True)
        if len(unfinished) < len(self.active):
            self.active = [self.active[row] for row in unfinished.tolist()]
            self._memory = select_rows(self._memory, unfinished)
        return unfinished


def top_candidates(log_probs: Tensor, cumulative: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Give each sentence's best continuations: their cumulative log-probabilities, parent rows and tokens [B, count].

    `log_probs` [N, V] has a row for each finite entry of `cumulative` [B, K]. A plain `topk` can cost more than the
    output layer, so the vocabulary is cut into blocks: the k best tokens lie in the k blocks with the greatest maxima.
    """
    rows = (cumulative > -torch.inf).flatten().cumsum(0).view_as(cumulative).sub_(1).clamp_(min=0)  # [B, K]
    padded = functional.pad(log_probs, (0, -log_probs.size(1) % TOP_K_BLOCK), value=-torch.inf)
    blocks = padded.unflatten(1, (-1, TOP_K_BLOCK))
    blocks_per_row = blocks.size(1)

    maxima = (functional.embedding(rows, blocks.amax(dim=2)) + cumulative[..., None]).flatten(1)  # [B, K * blocks]
    chosen = maxima.topk(min(count, maxima.size(1)), sorted=False).indices  # [B, count]
    slots = chosen // blocks_per_row
    block_numbers = chosen % blocks_per_row
    parents = rows.gather(1, slots)

    candidates = functional.embedding(parents * blocks_per_row + block_numbers, blocks.flatten(0, 1))
    candidates = candidates.add_(cumulative.gather(1, slots)[..., None]).flatten(1)  # [B, count * TOP_K_BLOCK]
    best, places = candidates.topk(min(count, candidates.size(1)))
    block = places // TOP_K_BLOCK
    return best, parents.gather(1, block), block_numbers.gather(1, block) * TOP_K_BLOCK + places % TOP_K_BLOCK
