"""Beam search over a batch of sentences."""

import math
from bisect import insort
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from nmtkit.decoding.log_probs import Floats, Indices, LogProbs
from nmtkit.decoding.predictor import Grid, LiveMemory, Predictor, SourceBatch, ranks_in_runs, select_rows
from nmtkit.errors import NmtkitError
from nmtkit.text.vocabulary import BOS, EOS

MAX_LOOKAHEAD = 11  # The stopping bound allows for at most this many further tokens.
MIN_COVERAGE = 1e-10  # Attention can underflow to zero.
SAMPLE_TOKENS = 256
MAX_SURPLUS = 8  # It limits the candidates that are sorted, as a multiple of those that are needed.
ROUNDING = 1e-4

LogitsProcessor = Callable[[LogProbs, "BeamState"], None]  # It edits the log-probabilities in place.


class Hypothesis(NamedTuple):
    tokens: list[int]  # EOS is left out.
    log_prob: float  # EOS is included.
    score: float  # Hypotheses are ranked by this, which includes the length and coverage penalties.
    attention: Callable[[], Floats] | None = None  # It traces back [tokens + 1, S], which few callers need.


@dataclass(frozen=True)
class BeamConfig:
    beam: int
    nbest: int = 1
    length_penalty: float = 1.0
    length_offset: int = 0  # It is 5 in Wu et al. 2016.
    coverage_penalty: float = 0.0
    prune_threshold: float = math.inf  # A hypothesis this far behind in log-probability is dropped.
    needs_scores: bool = True  # If not, greedy search may skip the softmax, and its scores mean nothing.
    keeps_attention: bool = False

    def normalize(self, log_prob: float, length: int) -> float:
        """Apply the length penalty. Without it, a wide beam finds translations that are too short."""
        return float(log_prob / ((self.length_offset + length) / (self.length_offset + 1)) ** self.length_penalty)


def default_prune_threshold(beam: int) -> float:
    """Keep what is beam^-0.75 as likely as the best. Where the model is sure, the rest of a beam has no real chance."""
    return 0.75 * math.log(beam)


class Candidates(NamedTuple):
    """Continuations of the live hypotheses, by sentence and then best first. Each array is [candidates]."""

    parents: Indices
    tokens: Indices
    cumulative: Floats


def beam_search(
    model: Predictor,
    source: SourceBatch,
    max_lengths: Sequence[int],
    config: BeamConfig,
    processors: Sequence[LogitsProcessor] = (),
    shortlist: Indices | None = None,
) -> list[list[Hypothesis]]:
    """Give each sentence's finished hypotheses, best first. Sentence b's have at most `max_lengths[b]` tokens."""
    beams = BeamState(model, source, max_lengths, config, shortlist)
    while len(beams.sentences):
        log_probs = beams.next_log_probs()
        for process in processors:
            process(log_probs, beams)
        candidates = top_candidates(log_probs, beams.cumulative, beams.sentences, config)
        sentences = beams.sentences[candidates.parents]

        # The candidates in the top K that are EOS become finished hypotheses.
        is_eos = candidates.tokens == EOS
        if is_eos.any():
            beams.finish(select_rows(candidates, is_eos & (ranks_in_runs(sentences) < config.beam)))

        # The best K of the others go on, unless they can no longer reach the n-best list.
        (hopeful,) = (~is_eos & (candidates.cumulative > beams.stopping_bounds()[sentences])).nonzero()
        beams.extend(select_rows(candidates, hopeful[ranks_in_runs(sentences[hopeful]) < config.beam]))
    return beams.finished


class BeamState:
    """The live hypotheses of a batch of sentences, and those that have finished."""

    def __init__(
        self,
        model: Predictor,
        source: SourceBatch,
        max_lengths: Sequence[int],
        config: BeamConfig,
        shortlist: Indices | None,
    ) -> None:
        count = len(max_lengths)
        self.finished: list[list[Hypothesis]] = [[] for _ in range(count)]  # Each list has its best first.
        self.sentences: Indices = np.arange(count)  # [N]. It gives each hypothesis' sentence, and is sorted.
        self.prefixes: Indices = np.full((count, 1), BOS, np.int64)  # [N, length]
        self.cumulative: Floats = np.zeros(count)  # [N]. These are log-probabilities.
        self.parents: Indices = self.sentences  # [N]. It gives each hypothesis' row in the step before.
        self._model = model
        self._config = config
        self._max_lengths = np.array(max_lengths)
        self._least_limit = min(max_lengths)
        self._nth_scores = np.full(count, -np.inf)  # [B]. It holds the last score of each full n-best list.
        memory, self._state = model.encode(source, shortlist)
        self._memory = LiveMemory(memory, count)
        self._coverage = (~source.mask).astype(np.float32)  # [N, S]. It sums attention. Padding starts as covered.
        self._history: list[tuple[Floats, Indices]] = []  # Each step may add its attention and its parents.

    @property
    def length(self) -> int:
        """The length of a hypothesis with its next token."""
        return self.prefixes.shape[1]

    def next_log_probs(self) -> LogProbs:
        """Run the decoder for one step. A hypothesis at its length limit can only end."""
        memory, grid = self._memory.for_hypotheses(self.sentences)
        softmax = self._config.beam > 1 or self._config.needs_scores
        step = self._model.decode_step(self.prefixes[:, -1], memory, self._state, self.parents, grid, softmax)
        self._state = step.state
        if self._config.keeps_attention and step.attention is not None:
            self._history.append((step.attention, self.parents))
        if self._config.coverage_penalty:
            if step.attention is None:
                raise NmtkitError("a coverage penalty needs a model with attention, and this one has none.")
            self._coverage = self._coverage[self.parents] + step.attention
        if self.length > self._least_limit:
            (must_end,) = (self._max_lengths[self.sentences] < self.length).nonzero()
            step.log_probs.keep_only(must_end, np.full_like(must_end, EOS))
        return step.log_probs

    def finish(self, ended: Candidates) -> None:
        """Add finished hypotheses. The coverage penalty is that of Wu et al. 2016, equation 14."""
        config = self._config
        scores = ended.cumulative * config.normalize(1, self.length)
        if config.coverage_penalty:
            scores += config.coverage_penalty * np.log(self._coverage[ended.parents].clip(MIN_COVERAGE, 1)).sum(axis=1)
        rows = ended.parents
        columns = rows, self.sentences[rows], self.prefixes[rows, 1:], ended.cumulative, scores
        for row, sentence, tokens, log_prob, score in zip(*(column.tolist() for column in columns), strict=True):
            found = self.finished[sentence]
            attention = partial(_trace_back, self._history, self.length, row) if self._history else None
            insort(found, Hypothesis(tokens, log_prob, score, attention), key=lambda each: -each.score)
            if len(found) >= config.nbest:
                self._nth_scores[sentence] = found[config.nbest - 1].score

    def stopping_bounds(self) -> Floats:
        """Give [B]: the log-probability at which a hypothesis misses the n-best list even if its next tokens are free.

        To allow for all the tokens up to the limit would be exact but slow, and to allow for none favours short
        translations. So the lookahead grows with the beam, from none for greedy search.
        """
        return self._nth_scores / self._config.normalize(1, self.length + min(self._config.beam - 1, MAX_LOOKAHEAD))

    def extend(self, chosen: Candidates) -> None:
        """Replace the hypotheses with the `chosen`, each of which has one more token."""
        self.parents = chosen.parents
        self.sentences = self.sentences[chosen.parents]
        self.prefixes = np.concatenate([self.prefixes[chosen.parents], chosen.tokens[:, None]], axis=1)
        self.cumulative = chosen.cumulative


def _trace_back(history: list[tuple[Floats, Indices]], length: int, row: int) -> Floats:
    """Give the attention [length, S] of the hypothesis that had that `row` in step `length`."""
    weights = []
    for attention, parents in reversed(history[:length]):
        weights.append(attention[row])
        row = parents[row]
    return np.array(weights[::-1])


def top_candidates(log_probs: LogProbs, cumulative: Floats, sentences: Indices, config: BeamConfig) -> Candidates:
    """Give each sentence's 2K best continuations, but for those that are pruned. Both arrays are [N].

    A hypothesis can end in only one way, so 2K leave a full beam to go on. A top-k over the vocabulary would cost a
    third as much as the output layer. So each sentence gets a floor, and only the few tokens above it are sorted.
    """
    count = 2 * config.beam
    if config.beam == 1:
        best_tokens, best = log_probs.best()
        (alive,) = (best > -np.inf).nonzero()
        return Candidates(alive, best_tokens[alive], cumulative[alive] + best[alive])

    firsts: Indices = sentences.searchsorted(sentences)  # [N]. It gives the first hypothesis of each one's sentence.
    found = None
    if config.nbest == 1 and config.prune_threshold < math.inf:
        leaders = np.full(len(sentences), -np.inf)
        np.maximum.at(leaders, firsts, cumulative + log_probs.maxima())
        found = log_probs.above(leaders[firsts] - config.prune_threshold - cumulative - ROUNDING)
    if found is None or len(found[0]) > MAX_SURPLUS * count * len(sentences):
        found = log_probs.above(_floors_from_sample(log_probs, cumulative, firsts, count) - cumulative - ROUNDING)

    rows, tokens, values = found
    totals = cumulative[rows] + values
    owners = firsts[rows]
    order = np.lexsort((-totals, owners))
    totals = totals[order]
    starts = owners.searchsorted(owners)
    # A sentence with fewer than n candidates loses none: its last one stands for the nth.
    nth = np.minimum(starts + config.nbest, owners.searchsorted(owners, "right")) - 1
    kept = (np.arange(len(order)) - starts < count) & (totals >= totals[nth] - config.prune_threshold)
    return Candidates(rows[order[kept]], tokens[order[kept]], totals[kept])


def _floors_from_sample(log_probs: LogProbs, cumulative: Floats, firsts: Indices, count: int) -> Floats:
    """Give [N]: a score that `count` continuations of each row's sentence reach, judging by the commonest tokens."""
    sample = log_probs.commonest(max(SAMPLE_TOKENS, count)) + cumulative[:, None].astype(np.float32)
    starts, sentence_index = np.unique(firsts, return_inverse=True)
    grid = Grid.of(sentence_index, len(starts))
    pooled = np.full((grid.rows.size, sample.shape[1]), -np.inf, np.float32)
    pooled[grid.cells] = sample
    pooled = pooled.reshape(len(starts), -1)
    if pooled.shape[1] < count:
        return np.full(len(firsts), -np.inf)
    pooled.partition(-count, axis=1)
    return pooled[sentence_index, -count] * (1 + 1e-6)  # The sample was rounded to fp32.
