"""The interface between a back end and the search, and the padded batches that cross it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from nmtkit.decoding.log_probs import Array, Floats, Indices, LogProbs
from nmtkit.formats.arrays import Frames
from nmtkit.text.vocabulary import BOS, EOS, PAD

# Both are a back end's own arrays, in lists or named tuples, and every array has its rows first.
Memory = Any  # It has a row for each sentence, and is never copied for a hypothesis.
State = Any  # It has a row for each hypothesis.

Rows = TypeVar("Rows")

MIN_LIVE_FRACTION = 0.75


class SourceBatch(NamedTuple):
    inputs: Array  # These are token ids [B, S], or frames [B, S, F].
    mask: Array  # [B, S]. It is false on padding.


class Grid(NamedTuple):
    """N hypotheses laid out by sentence, so that one batched product serves all of each sentence's."""

    rows: Array  # [B, K]. It gives each cell's hypothesis. A spare cell has the first.
    cells: Array  # [N]. It gives each hypothesis' place in the flattened grid.

    @classmethod
    def of(cls, sentence_index: Indices, sentences: int) -> "Grid":
        ranks = ranks_in_runs(sentence_index)
        width = int(ranks.max()) + 1
        cells = sentence_index * width + ranks
        rows = np.zeros(sentences * width, np.int64)
        rows[cells] = np.arange(len(cells))
        return cls(rows.reshape(sentences, width), cells)


class Step(NamedTuple):
    log_probs: LogProbs
    state: State
    attention: Floats | None = None  # [N, S]


class Predictor(Protocol):
    def encode(self, source: SourceBatch, shortlist: Indices | None = None) -> tuple[Memory, State]:
        """Run the encoder. The state has one hypothesis for each sentence.

        With a `shortlist` [B, L], a back end may leave out the rare target tokens that a sentence's row lacks.
        """

    def decode_step(
        self, tokens: Indices, memory: Memory, state: State, parents: Indices, grid: Grid, softmax: bool = True
    ) -> Step:
        """Feed `tokens` [N] to the decoder. Hypothesis n goes on from row `parents[n]` of `state`.

        Without `softmax`, a back end may give logits, which rank a row's tokens as its log-probabilities do.
        """


class LiveMemory:
    """A batch's memory, less the sentences that have finished. They leave only now and then: it copies the rest."""

    def __init__(self, memory: Memory, sentences: int) -> None:
        self._memory = memory
        self._sentences: Indices = np.arange(sentences)

    def for_hypotheses(self, sentences: Indices) -> tuple[Memory, Grid]:
        """`sentences` [N] gives each hypothesis' place in the whole batch, and is sorted."""
        live = np.bincount(sentences).nonzero()[0]
        if len(live) < MIN_LIVE_FRACTION * len(self._sentences):
            self._memory = select_rows(self._memory, self._sentences.searchsorted(live))
            self._sentences = live
        return self._memory, Grid.of(self._sentences.searchsorted(sentences), len(self._sentences))


def ranks_in_runs(values: Indices) -> Indices:
    """Give each element's place among its equals. `values` is sorted."""
    return np.arange(len(values)) - values.searchsorted(values)


def select_rows(value: Rows, rows: Array) -> Rows:
    """Take those rows of a memory or a state, in that order."""
    if not isinstance(value, list | tuple):
        return value[rows]  # type: ignore[index]
    parts = [select_rows(part, rows) for part in value]
    return parts if isinstance(value, list) else type(value)(*parts)  # type: ignore[return-value]


def pad_tokens(sentences: Sequence[Sequence[int]]) -> Indices:
    """Give [B, longest + 1]: each sentence, then EOS, then padding."""
    batch = np.full((len(sentences), max(map(len, sentences)) + 1), PAD, np.int64)
    for row, sentence in zip(batch, sentences, strict=True):
        row[: len(sentence) + 1] = *sentence, EOS
    return batch


def pad_sources(sources: Sequence[Sequence[int] | Frames]) -> SourceBatch:
    """Pad sources that are all token ids or all frames."""
    sentences = [source for source in sources if not isinstance(source, np.ndarray)]
    if sentences:
        tokens = pad_tokens(sentences)
        return SourceBatch(tokens, tokens != PAD)
    lengths = np.array([len(source) for source in sources])
    mask = np.arange(lengths.max()) < lengths[:, None]
    frames = np.concatenate(sources)
    padded = np.zeros((*mask.shape, frames.shape[1]), np.float32)
    padded[mask] = frames
    return SourceBatch(padded, mask)


def shift_right(target: Indices) -> Indices:
    """Give the decoder's inputs [N, T] for predicting `target` [N, T]: BOS, then all tokens but the last."""
    return np.insert(target[:, :-1], 0, BOS, axis=1)
