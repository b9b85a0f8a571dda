"""A model with its text pipeline and its workers."""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import TypeVar

import numpy as np

from nmtkit.backends.loading import Member
from nmtkit.backends.workers import Workers
from nmtkit.decoding.ensemble import Ensemble
from nmtkit.decoding.log_probs import Floats
from nmtkit.decoding.predictor import Predictor, SourceBatch, pad_sources
from nmtkit.errors import NmtkitError
from nmtkit.formats.arrays import Frames
from nmtkit.storage.sequences import batch_by_size
from nmtkit.text.pipeline import MAX_TOKENS, Sentence, TextPipeline
from nmtkit.text.placeholder_finder import PlaceholderFinder
from nmtkit.text.processor import Task
from nmtkit.text.targets import TargetReader

# These limit the hypotheses in a batch, and the size of their log-probabilities [N, V].
MAX_HYPOTHESES = {"cpu": 384, "cuda": 2560}
MAX_LOG_PROBS = {"cpu": 8_000_000, "cuda": 100_000_000}
SHORT_SENTENCE = 32  # Batches of longer sentences are made smaller in proportion.
MIN_BATCH_SENTENCES = 32  # A smaller batch spends its time in Python, which workers cannot share.

Source = str | Frames
Item = TypeVar("Item")
Result = TypeVar("Result")


class Engine:
    def __init__(self, members: Sequence[Member], pipeline: TextPipeline, workers: Workers) -> None:
        self.members = members
        self.model: Predictor = Ensemble(members) if len(members) > 1 else members[0]
        self.pipeline = pipeline
        self.processor = pipeline.processor
        self.targets = TargetReader(pipeline)
        self.workers = workers
        # The members' columns must be the same tokens.
        first, *others = (member.shortlist for member in members)
        agree = first and all(
            other and other.common == first.common and np.array_equal(other.lexicon, first.lexicon) for other in others
        )
        self.shortlist = first if agree else None
        vocabulary = self.processor.sizes[1]
        device = "cuda" if workers.on_gpu else "cpu"
        self.max_hypotheses = max(1, min(MAX_HYPOTHESES[device], MAX_LOG_PROBS[device] // vocabulary))

    @property
    def attends(self) -> bool:
        """Whether the model can tell which source word a target word comes from."""
        return any(member.aligns for member in self.members) and not self.processor.settings.source_features

    def read_sentences(self, source: Source, finder: PlaceholderFinder, split: bool) -> list[Sentence]:
        """Cut a line into the sentences and layout to translate. A blank line has none."""
        if not isinstance(source, str) or self.processor.settings.task == Task.GENERATE:
            whole = self.read_whole(source, finder)
            return [whole] if whole.length else []
        sentences = self.pipeline.read_line(source, finder, split)
        if not split:
            for sentence in sentences:
                check_length(source, sentence.length)
        return sentences

    def read_whole(self, source: Source, finder: PlaceholderFinder | None = None) -> Sentence:
        if not isinstance(source, str):
            return Sentence([], frames=self.processor.scaled(source))
        sentence = self.pipeline.read(source, finder)
        check_length(source, sentence.length)
        return sentence

    def source_batch(self, sentences: Sequence[Sentence]) -> SourceBatch:
        in_order = self.processor.in_encoder_order
        return pad_sources([in_order(s.ids) if s.frames is None else s.frames for s in sentences])

    def in_reading_order(self, attention: Floats, tokens: int, source: Sentence) -> Floats:
        """Give [tokens, S] of a model's own `attention`. EOS and padding are left out on both sides."""
        rows = self.processor.in_decoder_order(list(range(tokens)))
        return attention[rows][:, self.processor.in_encoder_order(list(range(source.length)))]

    def map_batches(
        self,
        work: Callable[[list[Item]], list[Result]],
        items: Sequence[Item],
        lengths: list[int],
        batch_size: int | None = None,
    ) -> list[Result]:
        """Run `work` on batches of similar length, in parallel, and give its results in the order of `items`."""
        if not items:
            return []
        costs = np.maximum(np.array(lengths, np.int64), SHORT_SENTENCE)
        per_worker = math.ceil(costs.sum() / self.workers.count)  # A small input should still use every worker.
        limit = min(
            (batch_size or self.max_hypotheses) * SHORT_SENTENCE, max(per_worker, MIN_BATCH_SENTENCES * SHORT_SENTENCE)
        )
        batches = batch_by_size(np.argsort(lengths, kind="stable"), costs, limit)[::-1]
        results = self.workers.map(work, ([items[row] for row in batch] for batch in batches))
        by_row = dict(zip(chain.from_iterable(batches), chain.from_iterable(results), strict=True))
        return [by_row[row] for row in range(len(items))]


def check_length(line: str, tokens: int) -> None:
    """Refuse a line that is too long for work that takes it whole."""
    if tokens > MAX_TOKENS:
        raise NmtkitError(f"{line[:40]!r}... comes with over {MAX_TOKENS:,} subwords. Give it sentence by sentence.")
