"""The next token's log-probabilities. They stay where the back end made them, and only what is asked for comes back."""

import copy
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = Any  # It is a NumPy array, or a back end's own.
Indices = NDArray[np.integer]
Floats = NDArray[np.floating]

LOWEST = float(np.finfo(np.float32).min)  # Only a banned token has less.


class LogProbs:
    """`values` is [N, V]. It is used only in ways that NumPy and torch share, so a subclass can keep it on a GPU.

    An edit does not renormalise, so a search score stays the model's own.
    """

    xp: Any = np

    def __init__(self, values: Array) -> None:
        self.values = values

    def to_device(self, array: NDArray[Any]) -> Array:
        return array

    def to_host(self, array: Array) -> NDArray[Any]:
        return array

    def kth_greatest(self, k: int) -> Array:
        """Give [N, 1], on the device."""
        return np.partition(self.values, -k, axis=1)[:, -k, None]

    def with_values(self, values: Array) -> Self:
        other = copy.copy(self)
        other.values = values
        return other

    def get(self, rows: Indices, tokens: Indices) -> Floats:
        return self.to_host(self.values[rows, tokens])

    def set(self, rows: Indices, tokens: Indices, log_probs: Floats) -> None:
        self.values[rows, tokens] = self.to_device(log_probs)

    def ban(self, tokens: tuple[int, ...]) -> None:
        self.values[:, np.array(tokens, np.int64)] = -np.inf

    def keep_only(self, rows: Indices, tokens: Indices, log_probs: Floats | None = None) -> None:
        """Leave each of `rows` one token."""
        kept = self.get(rows, tokens) if log_probs is None else log_probs
        self.values[rows] = -np.inf
        self.set(rows, tokens, kept)

    def best(self) -> tuple[Indices, Floats]:
        """Give each row's likeliest token and its log-probability."""
        rows = np.arange(len(self.values))
        columns = self.to_host(self.values.argmax(1))
        return self._tokens(rows, columns), self.to_host(self.values[rows, columns])

    def maxima(self) -> Floats:
        return self.to_host(self.xp.amax(self.values, 1))

    def commonest(self, count: int) -> Floats:
        """Give [N, count], for the tokens that are commonest in training."""
        return self.to_host(self.values[:, :count])

    def above(self, floors: Floats) -> tuple[Indices, Indices, Floats]:
        """Give the rows, tokens and log-probabilities that reach their row's floor [N]. Banned tokens never do."""
        limits = self.to_device(np.maximum(floors, LOWEST, dtype=np.float32))
        places = self.xp.where((self.values >= limits[:, None]).ravel())[0]
        rows, columns = np.divmod(self.to_host(places), self.values.shape[1])
        return rows, self._tokens(rows, columns), self.to_host(self.values.take(places))

    def _tokens(self, rows: Indices, columns: Indices) -> Indices:
        return columns


class ShortlistLogProbs(LogProbs):
    """`values` has a column for each common token, and then one for each token of its sentence's shortlist."""

    def __init__(self, values: Floats, shortlist: Indices, sentence_index: Indices) -> None:
        """`shortlist` is [B, L], and `sentence_index` is [N]."""
        super().__init__(values)
        self._shortlist = shortlist
        self._sentence_index = sentence_index
        self._common = values.shape[1] - shortlist.shape[1]

    def get(self, rows: Indices, tokens: Indices) -> Floats:
        columns, listed = self._columns(rows, tokens)
        return np.where(listed, self.values[rows, columns], -np.inf)

    def set(self, rows: Indices, tokens: Indices, log_probs: Floats) -> None:
        columns, listed = self._columns(rows, tokens)
        super().set(rows[listed], columns[listed], log_probs[listed])

    def ban(self, tokens: tuple[int, ...]) -> None:
        common, is_banned = _split_ban(tokens, self._common)
        self.values[:, common] = -np.inf
        if (places := is_banned.take(self._shortlist, mode="clip")).any():
            self.values[:, self._common :][places[self._sentence_index]] = -np.inf

    def _tokens(self, rows: Indices, columns: Indices) -> Indices:
        tokens = columns.copy()
        (rare,) = (columns >= self._common).nonzero()
        if len(rare):
            tokens[rare] = self._shortlist[self._sentence_index[rows[rare]], columns[rare] - self._common]
        return tokens

    def _columns(self, rows: Indices, tokens: Indices) -> tuple[Indices, NDArray[np.bool_]]:
        """Give each token's column, and whether it has one."""
        columns = tokens.copy()
        (rare,) = (tokens >= self._common).nonzero()
        if len(rare):
            matches = self._shortlist[self._sentence_index[rows[rare]]] == tokens[rare, None]
            columns[rare] = self._common + matches.argmax(1)
        return columns, self._tokens(rows, columns) == tokens


@lru_cache(16)
def _split_ban(tokens: tuple[int, ...], common: int) -> tuple[Indices, NDArray[np.bool_]]:
    """Give the common ones of `tokens`, and a table that marks the rare ones and ends with an unmarked entry."""
    is_banned = np.bincount(np.array(tokens, np.int64), minlength=common) > 0
    return np.flatnonzero(is_banned[:common]), np.concatenate([np.zeros(common, bool), is_banned[common:], [False]])
