"""Learning a corpus' BPE merges, vocabularies and text statistics."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain

import numpy as np

from nmtkit.config.options import PreprocessOptions
from nmtkit.formats.arrays import Frames
from nmtkit.preprocessing.filtering import Mask, Segmenter, Selection
from nmtkit.preprocessing.shards import Shard, Shards, add_counts
from nmtkit.text.bpe import Bpe, learn_bpe
from nmtkit.text.endings import common_endings
from nmtkit.text.names import copies_names, share_a_script
from nmtkit.text.numbers import NumberMarks
from nmtkit.text.processor import CACHED_WORDS, Task, TextProcessor, TextSettings
from nmtkit.text.sentences import SentenceSplitter
from nmtkit.text.style import SAMPLE_LINES, Style
from nmtkit.text.tokenizer import detokenize
from nmtkit.text.vocabulary import HINTS, SLOTS, Vocabulary
from nmtkit.text.word_counts import WordCounts

MAX_BPE_TOKENS = 400_000  # Merges are learnt from this many of the commonest distinct tokens.
USUAL_QUANTILE = 0.999
PARAGRAPH_FRACTION = 0.3  # If this fraction of lines has several sentences, a model is taken to know paragraphs.


@dataclass(frozen=True)
class CorpusStatistics:
    counts: list[Counter[str]]  # They count each side's subwords in the training pairs.
    sample: list[tuple[str, ...]]  # These are evenly spaced training pairs.
    held_out: list[tuple[str, ...]]

    @classmethod
    def of(cls, shards: Shards, segmenters: Sequence[Segmenter], selection: Selection) -> "CorpusStatistics":
        sampled = np.zeros_like(selection.keep)
        kept = np.flatnonzero(selection.keep)
        sampled[kept[:: 1 + len(kept) // SAMPLE_LINES]] = True

        def look(shard: Shard) -> tuple[list[dict[str, int]], list[tuple[str, ...]], list[tuple[str, ...]]]:
            def text(mask: Mask) -> list[tuple[str, ...]]:
                rows = np.flatnonzero(mask[shard.rows])
                return [tuple(detokenize(side.line(row)) for side in shard.sides) for row in rows.tolist()]

            rows = np.flatnonzero(selection.keep[shard.rows])
            counts = [
                side.take(rows).split(segment).counts() for side, segment in zip(shard.sides, segmenters, strict=True)
            ]
            return counts, text(sampled), text(selection.held_out)

        totals = [Counter[str](), Counter[str]()]
        samples = []
        held_out = []
        for counts, sample, held in shards.map("counting", look):
            add_counts(totals, counts)
            samples.append(sample)
            held_out.append(held)
        return cls(totals, list(chain(*samples)), list(chain(*held_out)))


def learn_merges(shards: Shards, settings: TextSettings, merges: int | None) -> Bpe | None:
    if not settings.subwords:
        return None
    source, target = shards.counts
    counts = source if settings.characters else target if settings.source_features else source + target
    if merges is None:  # More text can teach more subwords: 6,000 merges for a million tokens, 32,000 from 150 million.
        merges = min(32_000, 100 * round(0.6 * counts.total() ** (1 / 3)))
    return learn_bpe(dict(counts.most_common(MAX_BPE_TOKENS)) if len(counts) > MAX_BPE_TOKENS else counts, merges)


def make_segmenters(bpe: Bpe | None, settings: TextSettings, like: TextProcessor | None) -> list[Segmenter]:
    """Before there are vocabularies, an empty one leaves every subword as the merges make it."""
    processor = like or TextProcessor(settings, bpe, Vocabulary([]), Vocabulary([]))
    return [lru_cache(CACHED_WORDS)(side.segment) for side in (processor.source, processor.target)]


def build_processor(
    settings: TextSettings,
    bpe: Bpe | None,
    shards: Shards,
    selection: Selection,
    statistics: CorpusStatistics,
    options: PreprocessOptions,
    scaling: Frames | None,
) -> TextProcessor:
    source, target = (
        Vocabulary.of_subwords(counts) if bpe else Vocabulary.of_words(counts, size)
        for counts, size in zip(statistics.counts, options.vocab_size, strict=True)
    )
    draft = TextProcessor(settings, bpe, source, target)
    if bpe and draft.translates_words:
        source = source.extended([*SLOTS, *HINTS.values()])
        target = target.extended(SLOTS)
    sources, targets = zip(*statistics.sample, strict=True)
    splitter = SentenceSplitter(draft.source.tokenizer)
    paragraphs = sum(len(splitter.sentences(line)) > 1 for line in sources[::4])
    unrelated = settings.task == Task.GENERATE or settings.characters
    keeps_names = (draft.translates_words and share_a_script(source, target)) or copies_names(*shards.counts)
    settings = replace(
        settings,
        split_sentences=settings.task == Task.TRANSLATE
        and not settings.keep_spaces
        and paragraphs < PARAGRAPH_FRACTION * len(sources[::4]),
        copy_names=settings.task != Task.REBUILD and keeps_names if options.copy_names is None else options.copy_names,
        longest_output=int(np.quantile(selection.lengths[selection.keep, 1], 0.999) * 1.2) + 10 if unrelated else None,
        source_style=Style.of_text(sources),
        target_style=Style.of_text(targets),
        usual_length=_usual_length(selection) or None,
        endings=common_endings(sources),
        number_marks=NumberMarks.of(*shards.counts) if draft.translates_words else None,
    )
    return TextProcessor(settings, bpe, source, target, _word_counts(shards), scaling)


def extend_processor(
    like: TextProcessor, settings: TextSettings, shards: Shards, selection: Selection, statistics: CorpusStatistics
) -> TextProcessor:
    """The vocabularies stay. The model will have learnt the new text's words, and how its lines end."""
    settings = replace(settings, endings=common_endings([source for source, _ in statistics.sample]))
    settings = replace(
        settings, usual_length=settings.usual_length and max(settings.usual_length, _usual_length(selection))
    )
    words = like.words and like.words + _word_counts(shards)
    seen = like.seen and like.seen.extended(shards.counts[0])
    return TextProcessor(settings, like.bpe, like.source.vocabulary, like.target.vocabulary, words, like.scaling, seen)


def _usual_length(selection: Selection) -> int:
    return int(np.quantile(selection.lengths[selection.keep, 0], USUAL_QUANTILE))


def _word_counts(shards: Shards) -> WordCounts:
    return WordCounts.of(shards.counts[0], shards.initial_counts, shards.counts[1])
