"""Seeded augmentation: a corpus' batches, as the text pipeline will show such text, and with some pairs transformed."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from itertools import islice, pairwise
from random import Random
from typing import NamedTuple

import numpy as np

from nmtkit.backends.processes import can_fork, forked
from nmtkit.config.settings import AugmentationConfig
from nmtkit.storage.prepared import PreparedData
from nmtkit.storage.sequences import Integers, Sequences
from nmtkit.text.names import LEARNT, looks_like_a_name
from nmtkit.text.pipeline import TextPipeline
from nmtkit.text.processor import LanguageProcessor, TextProcessor
from nmtkit.text.slots import target_ids
from nmtkit.text.targets import TargetReader
from nmtkit.text.tokenizer import JOINER
from nmtkit.text.vocabulary import SLOTS, UNK
from nmtkit.training.batches import EpochBatches, Pair, batch_into
from nmtkit.training.distributed import Ranks
from nmtkit.training.lexicon import Lexicon
from nmtkit.training.transforms import TRANSFORMS, Context, Example

# This many are transformed together, and sorted by their new lengths so that little is lost to padding.
POOL_BATCHES = 256
JOB_BATCHES = 16
# It limits source length times target length, summed over the pairs that the lexicon is learnt from.
LEXICON_CELLS = 2_000_000
CACHED_PAIRS = 100_000

_ORDINARY_TOKEN = re.compile(rf"{JOINER}?(?:['’]?[^\W\d_]+(?:-[^\W\d_]*)*['’]?{JOINER}?|[.,;:!?'’\"。，？！]+)")


Words = list[tuple[str, list[int]]]  # Each entry is a token as it was before BPE, with its ids.

MIN_LENGTH = 4  # Shorter words, such as "a" and "on", are spelt alike by chance.
NAME_BOOST = 4  # It multiplies the probability of copy augmentation for a pair with a name.


class _Job(NamedTuple):
    batches: list[Integers]
    pool: Integers  # A pair may be joined to any of these rows.
    seed: Sequence[int]
    first: int  # This is the first batch's number in its pool.


_Promise = Callable[[], tuple[Sequences, Sequences]]


class Augmenter:
    def __init__(self, data: PreparedData, config: AugmentationConfig) -> None:
        self._data = data
        self._processor = data.processor
        self.pipeline = TextPipeline(data.processor, numbered=config.placeholders > 0)
        self._targets = TargetReader(self.pipeline)
        self._probabilities = np.array([getattr(config, name) for name in TRANSFORMS]) * data.processor.translates_words
        self._with_placeholders = lru_cache(CACHED_PAIRS)(lambda row: self._encoded(self._example(row)))
        self._start: Callable[[_Job], _Promise] = lambda job: partial(self._transform, job)

    @contextmanager
    def in_background(self, processes: int) -> Iterator[None]:
        """Transform the next pool in other processes, while this one trains. A GPU would otherwise mostly wait.

        They are forked now, so enter this before a network fills the memory that they would keep a copy of.
        """
        if not (processes and self._probabilities.any() and can_fork()):
            yield
            return
        in_foreground = self._start
        with forked(self._transform, processes, patient=False) as submit:
            for _ in range(processes):
                submit(_Job([], np.zeros(0, int), [], 0))  # Each learns the lexicon meanwhile.
            self._start = lambda job: submit(job).result
            try:
                yield
            finally:
                self._start = in_foreground

    def batches(
        self, batches: EpochBatches, step: int, unit: str, seed: Sequence[int], ranks: Ranks
    ) -> Iterator[list[Pair]]:
        """Give this rank's share of each batch, from `step` on.

        A pool gives as many as it took, so a step's number is its place in the data.
        """
        if not self._probabilities.any():
            yield from ([self._stored(row) for row in ranks.share(rows).tolist()] for rows in batches.from_step(step))
        size = -(-batches.per_epoch // -(-batches.per_epoch // POOL_BATCHES))
        pools = self._pools(batches, step - step % batches.per_epoch % size, size, seed, ranks)
        for (first, count, promises), _ in pairwise(pools):  # So the next pool is always under way.
            sides = zip(*(promise() for promise in promises), strict=True)
            source, target = (ranks.gather(Sequences.concatenated(side)) for side in sides)
            random = np.random.default_rng([*seed, first, 0, 2])
            for rows in batch_into(count, source.lengths, target.lengths, unit, random)[max(0, step - first) :]:
                yield [(source[row], target[row]) for row in ranks.share(rows).tolist()]

    def _pools(
        self, batches: EpochBatches, first: int, size: int, seed: Sequence[int], ranks: Ranks
    ) -> Iterator[tuple[int, int, list[_Promise]]]:
        """Start on this rank's part of each pool. Give its first step, its number of batches, and what is to come."""
        stream = batches.from_step(first)
        while True:
            count = min(size, batches.per_epoch - first % batches.per_epoch)
            taken = list(islice(stream, count))
            pool = np.concatenate(taken)
            start, end = (count * rank // ranks.count for rank in (ranks.rank, ranks.rank + 1))
            starts = range(start, end, JOB_BATCHES) or [start]
            jobs = (_Job(taken[n : min(end, n + JOB_BATCHES)], pool, [*seed, first], n) for n in starts)
            yield first, count, list(map(self._start, jobs))
            first += count

    def _transform(self, job: _Job) -> tuple[Sequences, Sequences]:
        """A batch has its own seed, so any numbers of ranks and processes give the same."""
        lexicon = self._lexicon
        pairs = [
            pair
            for number, rows in enumerate(job.batches, job.first)
            for pair in self._transformed(rows.tolist(), job.pool, lexicon, [*job.seed, number, 3])
        ]
        return Sequences.of(source for source, _ in pairs), Sequences.of(target for _, target in pairs)

    def _transformed(self, rows: list[int], pool: Integers, lexicon: Lexicon, seed: Sequence[int]) -> Iterator[Pair]:
        generator = np.random.default_rng(seed)
        random = Random(int(generator.integers(2**63)))
        context = Context(self.pipeline, lexicon, random, lambda: self._example(int(generator.choice(pool))))
        chosen = generator.random((len(rows), len(TRANSFORMS))) < self._probabilities
        for row, applies in zip(rows, chosen.tolist(), strict=True):
            if not any(applies):
                stored = self._stored(row)
                yield self._with_placeholders(row) if self._may_have_placeholders(stored[0]) else stored
                continue
            examples = [self._example(row)]
            for transform, applied in zip(TRANSFORMS.values(), applies, strict=True):
                if applied:
                    examples = [result for example in examples for result in transform(example, context)]
            # Sentences number their placeholders from the first slot, which would leave the later ones untrained.
            yield from (self._encoded(each, random.choice((0, random.randrange(len(SLOTS))))) for each in examples)

    def _stored(self, row: int) -> Pair:
        return self._data.source[row], self._data.target[row]

    def _example(self, row: int) -> Example:
        processor = self._processor
        (source, target) = self._stored(row)
        texts = (
            processor.source.decode(processor.in_encoder_order(source)),
            processor.target.decode(processor.in_decoder_order(target)),
        )
        if self._may_have_placeholders(source):
            return Example(*self._targets.read_pair(*texts))
        return Example([*processor.source.tokens(texts[0])], [*processor.target.tokens(texts[1])])

    def _encoded(self, example: Example, first_slot: int = 0) -> Pair:
        source, slots, _ = self.pipeline.slots.source_ids(example.source, first_slot)
        target = target_ids(example.target, slots, self._processor.target.encode_token)
        return self._processor.in_encoder_order(source), self._processor.in_decoder_order(target)

    def _may_have_placeholders(self, source: list[int]) -> bool:
        return not self._suspects.isdisjoint(source)

    @cached_property
    def _suspects(self) -> set[int]:
        """The source's subwords that may be part of a placeholder: all but common words and punctuation."""
        counts = self.pipeline.counts
        tokens = self._processor.source.vocabulary.ids if self.pipeline.numbered else {}
        return {
            index
            for token, index in tokens.items()
            if not _ORDINARY_TOKEN.fullmatch(token)
            or (token != token.lower() and (token[-1] == JOINER or counts[token].total < LEARNT))
        }

    @cached_property
    def _lexicon(self) -> Lexicon:
        processor = self._processor
        sample = np.random.default_rng(0).permutation(min(len(self._data.source), 10**6))[:50_000]
        sample = sample * max(1, len(self._data.source) // 10**6)
        cells = np.cumsum(self._data.source.take(sample).lengths * self._data.target.take(sample).lengths)
        pairs = map(self._stored, sample[: 1 + cells.searchsorted(LEXICON_CELLS)].tolist())
        return Lexicon(
            [
                (
                    processor.source.tokens(processor.source.decode(processor.in_encoder_order(source))),
                    processor.target.tokens(processor.target.decode(processor.in_decoder_order(target))),
                )
                for source, target in pairs
            ]
        )


def copy_augmentation(
    pairs: Sequence[Pair], processor: TextProcessor, probability: float, seed: Sequence[int], ranks: Ranks
) -> list[Pair]:
    """Teach a model to copy UNK: now and then, a word that both sides have is replaced with it in both."""
    draws = ranks.share(np.random.default_rng(seed).random(len(pairs) * ranks.count)).tolist()
    return [
        _hide_shared_words(pair, processor, names_only=draw >= probability) if draw < NAME_BOOST * probability else pair
        for pair, draw in zip(pairs, draws, strict=True)
    ]


def _hide_shared_words(pair: Pair, processor: TextProcessor, names_only: bool) -> Pair:
    source = _words(processor.in_encoder_order(pair[0]), processor.source)
    target = _words(processor.in_decoder_order(pair[1]), processor.target)
    shared = {word for word, _ in source} & {word for word, _ in target}
    hidden = set(filter(looks_like_a_name, shared))
    if not hidden and not names_only:
        hidden = {word for word in shared if len(word) >= MIN_LENGTH and word.isalnum()}
    return processor.in_encoder_order(_hide(source, hidden)), processor.in_decoder_order(_hide(target, hidden))


def _words(ids: list[int], side: LanguageProcessor) -> Words:
    words: Words = []
    for index in ids:
        token = side.vocabulary.tokens[index]
        if words and words[-1][0].endswith(JOINER) and words[-1][0][:-1].replace("-", "").isalnum():
            words[-1] = words[-1][0][:-1] + token, [*words[-1][1], index]
        else:
            words.append((token, [index]))
    return words


def _hide(words: Words, hidden: set[str]) -> list[int]:
    ids: list[int] = []
    for word, spelling in words:
        if word not in hidden:
            ids += spelling
        elif ids[-1:] != [UNK]:  # Neighbours form one span, as they do in translating.
            ids.append(UNK)
    return ids
