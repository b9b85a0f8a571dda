"""A lexical shortlist (Jean et al. 2015, section 3.3): the few target tokens that a sentence's translation may need."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nmtkit.decoding.log_probs import Indices
from nmtkit.decoding.predictor import ranks_in_runs
from nmtkit.text.vocabulary import PAD


class Shortlist(NamedTuple):
    common: int  # Every sentence may use the tokens below this id, since a vocabulary has its commonest first.
    lexicon: Indices  # [source vocabulary, entries]. It holds the rarer tokens that each one calls for, then padding.

    def select(self, sources: Indices, required: Sequence[Sequence[int]] = ()) -> Indices:
        """Give [B, L]: the rare tokens for `sources` [B, S] and those that each has `required`, then padding."""
        entries = self.lexicon[sources]  # [B, S, entries]
        entries[sources == PAD] = PAD
        size = 1 + max(self.common, int(entries.max(initial=0)), *(token for each in required for token in each))
        listed = np.zeros((len(sources), size), bool)
        np.put_along_axis(listed, entries.reshape(len(sources), -1), True, axis=1)
        for row, tokens in enumerate(required):
            if tokens:
                listed[row, tokens] = True
        listed[:, : self.common] = False
        rows, rare = np.divmod(np.flatnonzero(listed), size)
        return padded_rows(rows, rare, len(sources))


def padded_rows(rows: Indices, tokens: Indices, count: int) -> Indices:
    """Give a table of `count` rows, each with its `tokens` and then padding. `rows` is sorted."""
    ranks = ranks_in_runs(rows)
    table = np.full((count, 1 + ranks.max(initial=0)), PAD, np.int64)
    table[rows, ranks] = tokens
    return table
