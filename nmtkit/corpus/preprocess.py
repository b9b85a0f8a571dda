"""From parallel text to a prepared folder."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nmtkit.corpus.prepared import PREPARED, save_prepared
from nmtkit.corpus.recipe import Recipe
from nmtkit.corpus.selection import Segment, Selection, Survey
from nmtkit.corpus.sequences import Sequences
from nmtkit.corpus.spool import Block, Progress, Spool
from nmtkit.corpus.suspicions import suspicions
from nmtkit.errors import NmtkitError
from nmtkit.formats.bitext import Bitext
from nmtkit.text.bpe import Bpe
from nmtkit.text.codec import CACHED_WORDS, Codec, Side, TextSettings
from nmtkit.text.languages import base_language
from nmtkit.text.merges import learn_bpe
from nmtkit.text.names import SeenTokens, copies_names
from nmtkit.text.sentences import split_sentences
from nmtkit.text.style import Style
from nmtkit.text.vocabulary import UNKNOWN, Vocabulary

log = logging.getLogger(__name__)

MAX_BPE_TOKENS = 400_000  # the commonest distinct tokens, from which merges are learnt
PARAGRAPH_SHARE = 0.3  # of lines with several sentences, from which a model is taken to know paragraphs


@dataclass(frozen=True)
class Report:
    read: int
    kept: int
    dropped: dict[str, int]
    held_out: int
    validation: int
    merges: int | None  # None for whole words
    vocabulary_sizes: tuple[int, int]
    unknown_rates: tuple[float, float]  # in the validation text
    warnings: list[str]


def preprocess(
    train: Sequence[Bitext],
    valid: Bitext | None,
    out: Path,
    recipe: Recipe,
    like: Codec | None,
    *,
    force: bool,
    cores: int,
    progress: Progress,
) -> Report:
    """With `like`, its codes, vocabularies and settings are used, and the recipe says only which pairs to keep."""
    settings = like.settings if like else recipe.settings(*_languages(train, recipe))
    tokenizers, name = settings.tokenizers(), train[0].name if len(train) == 1 else "the training text"
    with PREPARED.create(out, force) as draft, TemporaryDirectory(dir=draft) as scratch:
        validation = _read_validation(valid) if valid else []
        spool = Spool.of(chain.from_iterable(each.pairs for each in train), tokenizers, Path(scratch), cores, progress)
        bpe = like.bpe if like else _learn_bpe(spool.counts, recipe.bpe_merges) if settings.subwords else None
        segments = _segmenters(bpe, like)
        selection = Selection.of(spool, segments, recipe, [tokenizers[0].words(source) for source, _ in validation])
        if not selection.keep.any():
            reasons = ", ".join(f"{count} {reason}" for reason, count in selection.dropped.items())
            raise NmtkitError(
                f"{name} leave no pairs to train on (dropped: {reasons}). "
                "Give more text, one sentence on each line, or raise --max-length or --max-ratio."
            )
        survey = Survey.of(spool, segments, selection)
        validation = validation or survey.held_out
        codec = _extended(like, spool, recipe) if like else _new_codec(settings, bpe, spool, survey, recipe)
        warnings = [*suspicions(name, selection.lengths, spool.hashes, survey.sample), *_losses(selection)]
        save_prepared(draft, codec, _encoded(spool, selection, codec), validation, warnings)

    valid_source, valid_target = zip(*validation, strict=True)
    return Report(
        read=len(spool),
        kept=int(selection.keep.sum()),
        dropped=selection.dropped,
        held_out=len(survey.held_out),
        validation=len(validation),
        merges=len(bpe.merges) if bpe else None,
        vocabulary_sizes=codec.sizes,
        unknown_rates=(_unknown_rate(codec.source, valid_source), _unknown_rate(codec.target, valid_target)),
        warnings=warnings,
    )


def _languages(train: Sequence[Bitext], recipe: Recipe) -> Sequence[str | None]:
    if recipe.langs:
        return [base_language(code) for code in recipe.langs]
    languages = next((each.languages for each in train if all(each.languages)), train[0].languages)
    if None in languages and not recipe.tokenized:
        log.info("the files show no languages, so generic token rules apply (see --langs)")
    return languages


def _read_validation(valid: Bitext) -> list[tuple[str, ...]]:
    pairs = [pair for pair in valid.pairs if any(map(str.strip, pair))]
    if not any(all(map(str.strip, pair)) for pair in pairs):
        raise NmtkitError(f"{valid.name} hold no pair with text on both sides. Give other validation text, or none.")
    return pairs


def _learn_bpe(sides: Sequence[Counter[str]], merges: int | None) -> Bpe:
    counts = sides[0] + sides[1]
    # More text can teach more subwords: about 6,000 merges for a million tokens, and 32,000 from 150 million.
    merges = merges or min(32_000, 100 * round(0.6 * counts.total() ** (1 / 3)))
    return learn_bpe(dict(counts.most_common(MAX_BPE_TOKENS)) if len(counts) > MAX_BPE_TOKENS else counts, merges)


def _segmenters(bpe: Bpe | None, like: Codec | None) -> list[Segment]:
    if like:
        return [lru_cache(CACHED_WORDS)(side.segment) for side in (like.source, like.target)]
    return [lru_cache(CACHED_WORDS)(bpe.segment) if bpe else lambda token: [token]] * 2


def _new_codec(settings: TextSettings, bpe: Bpe | None, spool: Spool, survey: Survey, recipe: Recipe) -> Codec:
    source, target = (
        Vocabulary.of_subwords(counts) if bpe else Vocabulary.of_words(counts, size)
        for counts, size in zip(survey.counts, recipe.vocab_size, strict=True)
    )
    sources, targets = zip(*survey.sample, strict=True)
    tokenizer, style = settings.tokenizers()[0], Style.of_text(sources)
    paragraphs = sum(len(split_sentences(line, tokenizer, style.case == "natural")) > 1 for line in sources)
    settings = replace(
        settings,
        split_sentences=paragraphs < PARAGRAPH_SHARE * len(sources),
        copy_names=copies_names(*spool.counts),
        source_style=style,
        target_style=Style.of_text(targets),
    )
    return Codec(settings, bpe, source, target, SeenTokens.of(spool.counts[0]) if settings.copy_names else None)


def _extended(like: Codec, spool: Spool, recipe: Recipe) -> Codec:
    seen = like.seen and like.seen | SeenTokens.of(spool.counts[0])
    settings = replace(like.settings, max_length=recipe.max_length)
    return Codec(settings, like.bpe, like.source.vocabulary, like.target.vocabulary, seen)


def _encoded(spool: Spool, selection: Selection, codec: Codec) -> Iterator[list[Sequences]]:
    encoders = [lru_cache(CACHED_WORDS)(side.encode_token) for side in (codec.source, codec.target)]
    reversals = codec.settings.reverse_source, codec.settings.reverse_target

    def encode(block: Block) -> list[Sequences]:
        rows = np.flatnonzero(selection.keep[block.rows])
        sides = (side.take(rows).encode(encoder) for side, encoder in zip(block.sides, encoders, strict=True))
        return [side.reversed() if reverse else side for side, reverse in zip(sides, reversals, strict=True)]

    return spool.map("encoding", encode)


def _losses(selection: Selection) -> Iterator[str]:
    if selection.leaked:
        dropped = "also in validation" in selection.dropped
        outcome = "They are left out of training." if dropped else "Validation BLEU will be too high: give other text."
        yield f"{selection.leaked:,} training pairs have a source that is also a validation line. {outcome}"
    faulty = {reason: count for reason, count in selection.dropped.items() if reason != "duplicate" and count}
    if sum(faulty.values()) > len(selection.keep) / 10:
        reasons = ", ".join(f"{count} {reason}" for reason, count in faulty.items())
        yield f"over a tenth of the pairs were dropped ({reasons}). Check that the files are aligned."


def _unknown_rate(side: Side, lines: Sequence[str]) -> float:
    ids = [index for line in lines for index in side.encode(line)]
    return ids.count(UNKNOWN) / len(ids)
