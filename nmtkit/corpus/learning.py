"""What a corpus teaches about its own text: merges, vocabularies and habits."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from nmtkit.corpus.recipe import Recipe
from nmtkit.corpus.selection import Segment, Selection, Survey
from nmtkit.corpus.spool import Spool
from nmtkit.formats.arrays import Frames
from nmtkit.text.bpe import Bpe
from nmtkit.text.codec import CACHED_WORDS, Codec, TextSettings
from nmtkit.text.merges import learn_bpe
from nmtkit.text.names import SeenTokens, copies_names
from nmtkit.text.sentences import split_sentences
from nmtkit.text.style import Style
from nmtkit.text.vocabulary import Vocabulary

MAX_BPE_TOKENS = 400_000  # the commonest distinct tokens, from which merges are learnt
PARAGRAPH_SHARE = 0.3  # of lines with several sentences, from which a model is taken to know paragraphs


def learn_merges(spool: Spool, settings: TextSettings, merges: int | None) -> Bpe | None:
    if not settings.subwords:
        return None
    source, target = spool.counts
    counts = source if settings.characters else target if settings.source_features else source + target
    if merges is None:  # more text can teach more subwords: 6,000 merges for a million tokens, 32,000 from 150 million
        merges = min(32_000, 100 * round(0.6 * counts.total() ** (1 / 3)))
    return learn_bpe(dict(counts.most_common(MAX_BPE_TOKENS)) if len(counts) > MAX_BPE_TOKENS else counts, merges)


def segmenters(bpe: Bpe | None, settings: TextSettings, like: Codec | None) -> list[Segment]:
    """Before there are vocabularies, an empty one leaves every subword as the merges make it."""
    codec = like or Codec(settings, bpe, Vocabulary([]), Vocabulary([]))
    return [lru_cache(CACHED_WORDS)(side.segment) for side in (codec.source, codec.target)]


def new_codec(
    settings: TextSettings,
    bpe: Bpe | None,
    spool: Spool,
    selection: Selection,
    survey: Survey,
    recipe: Recipe,
    scaling: Frames | None,
) -> Codec:
    source, target = (
        Vocabulary.of_subwords(counts) if bpe else Vocabulary.of_words(counts, size)
        for counts, size in zip(survey.counts, recipe.vocab_size, strict=True)
    )
    sources, targets = zip(*survey.sample, strict=True)
    tokenizer, style = settings.tokenizers()[0], Style.of_text(sources)
    paragraphs = sum(len(split_sentences(line, tokenizer, style.case == "natural")) > 1 for line in sources)
    unrelated = settings.task == "generate" or settings.characters
    settings = replace(
        settings,
        split_sentences=settings.task == "translate"
        and not settings.keep_spaces
        and paragraphs < PARAGRAPH_SHARE * len(sources),
        copy_names=settings.task != "rebuild" and copies_names(*spool.counts),
        longest_output=int(np.quantile(selection.lengths[selection.keep, 1], 0.999) * 1.2) + 10 if unrelated else None,
        source_style=style,
        target_style=Style.of_text(targets),
    )
    return Codec(
        settings, bpe, source, target, SeenTokens.of(spool.counts[0]) if settings.copy_names else None, scaling
    )


def extended_codec(like: Codec, settings: TextSettings, spool: Spool) -> Codec:
    seen = like.seen and like.seen | SeenTokens.of(spool.counts[0])
    return Codec(settings, like.bpe, like.source.vocabulary, like.target.vocabulary, seen, like.scaling)
