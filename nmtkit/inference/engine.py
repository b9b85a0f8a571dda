"""A model with its text settings and its workers."""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from nmtkit.backends.devices import Workers
from nmtkit.decoding.ensemble import Ensemble
from nmtkit.decoding.predictor import Predictor, padded
from nmtkit.errors import NmtkitError
from nmtkit.formats.arrays import Frames
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.storage.sequences import batch_by_size
from nmtkit.text.pipeline import MAX_TOKENS, Sentence, TextPipeline
from nmtkit.text.placeholder_finder import PlaceholderFinder
from nmtkit.text.targets import TargetReader

# For each kind of device: the hypotheses in a batch, and their scores over the vocabulary.
ROWS = {"cpu": 640, "cuda": 2560}
MAX_SCORES = {"cpu": 8_000_000, "cuda": 100_000_000}
SHORT_SENTENCE = 32  # batches of longer sentences are made smaller in proportion
MIN_SHARE = 32  # sentences. The time of a smaller batch is Python's, which workers cannot share.

Source = str | Frames
Item = TypeVar("Item")
Result = TypeVar("Result")


class Engine:
    def __init__(
        self, members: Sequence[Seq2Seq], pipeline: TextPipeline, device: torch.device, workers: Workers
    ) -> None:
        self.members, self.pipeline, self.device, self.workers = members, pipeline, device, workers
        self.processor = processor = pipeline.processor
        self.targets = TargetReader(pipeline)
        self.model: Predictor = Ensemble(members) if len(members) > 1 else members[0]
        self.rows_at_once = max(1, min(ROWS[device.type], MAX_SCORES[device.type] // processor.sizes[1]))

    @property
    def attends(self) -> bool:
        """Whether it can tell which source word a target word comes from."""
        return any(member.aligns for member in self.members) and not self.processor.settings.source_features

    def read(self, source: Source, finder: PlaceholderFinder | None = None) -> Sentence:
        """A source taken whole, and not cut into sentences."""
        if isinstance(source, str):
            sentence = self.pipeline.read(source, finder)
            check_length(source, len(sentence.ids))
            return sentence
        return Sentence(cast(list[int], self.processor.scaled(source)))

    def encoder_input(self, sources: Sequence[Sentence]) -> Tensor:
        return padded([self.processor.in_encoder_order(source.ids) for source in sources], self.device)

    def in_batches(
        self,
        work: Callable[[list[Item]], list[Result]],
        items: Sequence[Item],
        lengths: list[int],
        size: int | None = None,
    ) -> list[Result]:
        """Run `work` on batches of like length, side by side, and give its results in the order of `items`."""
        costs = np.maximum(np.array(lengths, np.int64), SHORT_SENTENCE)
        fair_share = math.ceil(costs.sum() / self.workers.count)  # so that a small input still uses every worker
        limit = min((size or self.rows_at_once) * SHORT_SENTENCE, max(fair_share, MIN_SHARE * SHORT_SENTENCE))
        batches = batch_by_size(np.argsort(lengths, kind="stable"), costs, limit)[::-1]
        results = self.workers.map(work, ([items[row] for row in batch] for batch in batches))
        by_row = dict(zip(chain.from_iterable(batches), chain.from_iterable(results), strict=True))
        return [by_row[row] for row in range(len(items))]


def check_length(line: str, tokens: int) -> None:
    """For work that takes a line whole, and does not cut it into sentences."""
    if tokens > MAX_TOKENS:
        raise NmtkitError(f"{line[:40]!r}... comes with over {MAX_TOKENS:,} subwords. Give it sentence by sentence.")
