"""The interface between a model and the search, and the padded batches that cross it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from nmtkit.formats.arrays import Frames
from nmtkit.text.vocabulary import BOS, EOS, PAD

# Both are tensors in nested lists or named tuples, and every tensor has its rows first.
Memory = Any  # It has a row for each sentence, and is never copied for a hypothesis.
State = Any  # It has a row for each hypothesis.

Rows = TypeVar("Rows")


class SourceBatch(NamedTuple):
    inputs: Tensor  # These are token ids [B, S], or frames [B, S, F].
    mask: Tensor  # [B, S]. It is false on padding.


class Step(NamedTuple):
    log_probs: Tensor  # [N, T, V] in fp32. Position t predicts the token that follows input t.
    state: State
    attention: Tensor | None = None  # [N, T, S]


class Predictor(Protocol):
    def encode(self, source: SourceBatch) -> tuple[Memory, State]:
        """Run the encoder. The state has one hypothesis for each sentence."""

    def decode_step(self, tokens: Tensor, memory: Memory, state: State, sentence_index: Tensor | None = None) -> Step:
        """Feed `tokens` [N, T] to the decoder.

        Hypothesis n translates sentence `sentence_index[n]`, by default n. `sentence_index` [N] is sorted.
        """


def select_rows(value: Rows, rows: Tensor) -> Rows:
    """Take those rows of a memory or a state, in that order."""
    if isinstance(value, Tensor):
        return value.index_select(0, rows)  # type: ignore[return-value]
    parts = [select_rows(part, rows) for part in value]  # type: ignore[attr-defined]
    return parts if isinstance(value, list) else type(value)(*parts)  # type: ignore[return-value]


def pad_tokens(sentences: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    """Give [B, longest + 1]: each sentence, then EOS, then padding."""
    batch = np.full((len(sentences), max(map(len, sentences)) + 1), PAD, np.int64)
    for row, sentence in zip(batch, sentences, strict=True):
        row[: len(sentence) + 1] = *sentence, EOS
    return torch.from_numpy(batch).to(device)


def pad_sources(sources: Sequence[Sequence[int] | Frames], device: torch.device) -> SourceBatch:
    """Pad sources that are all token ids or all frames."""
    sentences = [source for source in sources if not isinstance(source, np.ndarray)]
    if sentences:
        tokens = pad_tokens(sentences, device)
        return SourceBatch(tokens, tokens != PAD)
    frames = pad_sequence([torch.tensor(source) for source in sources], batch_first=True)
    lengths = torch.tensor([len(source) for source in sources])
    mask = torch.arange(frames.size(1)) < lengths[:, None]
    return SourceBatch(frames.to(device), mask.to(device))


def shift_right(target: Tensor) -> Tensor:
    """Give the decoder's inputs [N, T] for predicting `target` [N, T]: BOS, then all tokens but the last."""
    return torch.nn.functional.pad(target[:, :-1], (1, 0), value=BOS)
