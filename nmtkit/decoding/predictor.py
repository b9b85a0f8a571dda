"""What a model promises to search and scoring.

Shapes: B sentences, N hypotheses, S source tokens, T target tokens, V target vocabulary.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from nmtkit.text.vocabulary import BOS, EOS, PAD

# Both are tensors in nested lists or named tuples, and every tensor has its rows first.
Memory = Any  # a row for each sentence: never copied for a hypothesis
State = Any  # a row for each hypothesis

Rows = TypeVar("Rows")


class Step(NamedTuple):
    log_probs: Tensor  # [N, T, V] in fp32, of the token that follows each given one
    state: State
    attention: Tensor | None = None  # [N, T, S]: where in the source it looked for that token


class Predictor(Protocol):
    def start(self, source: Tensor) -> tuple[Memory, State]:
        """Read `source`: tokens [B, S], or frames [B, S, F]. The state has one hypothesis for each sentence."""

    def advance(self, tokens: Tensor, memory: Memory, state: State, owners: Tensor | None = None) -> Step:
        """Read `tokens` [N, T]. Hypothesis n translates sentence `owners[n]`, by default n. Owners never fall."""


def select_rows(value: Rows, rows: Tensor) -> Rows:
    """Those rows of a memory or a state, in that order."""
    if isinstance(value, Tensor):
        return value.index_select(0, rows)  # type: ignore[return-value]
    parts = [select_rows(part, rows) for part in value]  # type: ignore[attr-defined]
    return parts if isinstance(value, list) else type(value)(*parts)  # type: ignore[return-value]


def padded(sentences: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    """[B, longest + 1]: each sentence, its end token, then padding. Arrays of frames give [B, longest, F]."""
    if isinstance(sentences[0], np.ndarray):
        return pad_sequence([torch.tensor(frames) for frames in sentences], True, torch.nan).to(device)
    batch = np.full((len(sentences), max(map(len, sentences)) + 1), PAD, np.int64)
    for row, sentence in zip(batch, sentences, strict=True):
        row[: len(sentence) + 1] = *sentence, EOS
    return torch.from_numpy(batch).to(device)


def real_positions(source: Tensor) -> Tensor:
    """[B, S]: false for padding."""
    return ~source[:, :, 0].isnan() if source.is_floating_point() else source != PAD


def previous_tokens(target: Tensor) -> Tensor:
    """[N, T]: what a decoder reads in order to predict `target` [N, T]."""
    return torch.nn.functional.pad(target[:, :-1], (1, 0), value=BOS)
