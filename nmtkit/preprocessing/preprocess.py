"""From parallel text to a prepared folder."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from nmtkit.config.options import PreprocessOptions
from nmtkit.errors import NmtkitError
from nmtkit.formats.bitext import Bitext
from nmtkit.formats.languages import base_language
from nmtkit.preprocessing.arrays import groups_of, in_chunks, scaling_of, selected
from nmtkit.preprocessing.build_vocab import (
    CorpusStatistics,
    build_processor,
    extend_processor,
    learn_merges,
    make_segmenters,
)
from nmtkit.preprocessing.filtering import Mask, Selection
from nmtkit.preprocessing.inputs import Corpus
from nmtkit.preprocessing.sanity_checks import sanity_checks
from nmtkit.preprocessing.shards import Progress, Shard, Shards
from nmtkit.storage.prepared import PREPARED, finish_prepared, replace_sources, save_training
from nmtkit.storage.sequences import Sequences
from nmtkit.text.pipeline import MAX_TOKENS
from nmtkit.text.processor import LanguageProcessor, Task, TextProcessor, TextSettings
from nmtkit.text.targets import fit_whole
from nmtkit.text.vocabulary import UNK

log = logging.getLogger(__name__)

MAX_LENGTHS = {Task.TRANSLATE: 200, Task.REBUILD: 200, Task.GENERATE: 2000}


@dataclass(frozen=True)
class Report:
    read: int
    kept: int
    dropped: dict[str, int]
    held_out: int
    validation: int
    merges: int | None  # It is None for whole words.
    vocabulary_sizes: tuple[int, int]
    unknown_rates: tuple[float, float]  # They are measured on the validation text.
    warnings: list[str]
    copy_names: bool


def preprocess(corpus: Corpus, out: Path, *, force: bool, cores: int, progress: Progress) -> Report:
    like = corpus.like
    settings = _text_settings(corpus)
    tokenizers = settings.tokenizers()
    with PREPARED.create(out, force) as draft, TemporaryDirectory(dir=draft) as scratch:
        validation = _read_validation(corpus.valid) if corpus.valid else _Validation([], np.zeros(0, bool))

        # 1. Tokenise the training text into shards on disk.
        pairs = chain.from_iterable(each.pairs for each in corpus.train)
        shards = Shards.of(pairs, tokenizers, Path(scratch), cores, progress)

        # 2. Learn the BPE merges.
        bpe = like.bpe if like else learn_merges(shards, settings, corpus.options.bpe_merges)
        segmenters = make_segmenters(bpe, settings, like)

        # 3. Filter the pairs. With no validation text, hold some out.
        valid_words = [tokenizers[0].words(line) for line, _ in validation.pairs]
        groups = groups_of(corpus.arrays) if corpus.arrays and not corpus.valid else None
        selection = Selection.of(shards, segmenters, corpus.options, settings, valid_words, groups)
        _check_some_kept(corpus.name, selection)

        # 4. Build the vocabularies from the pairs that are kept.
        statistics = CorpusStatistics.of(shards, segmenters, selection)
        if like:
            processor = extend_processor(like, settings, shards, selection, statistics)
        else:
            scaling = scaling_of(corpus.arrays) if corpus.arrays else None
            processor = build_processor(settings, bpe, shards, selection, statistics, corpus.options, scaling)

        # 5. Look for mistakes.
        warnings = list(_drop_warnings(selection))
        if settings.task == Task.TRANSLATE:
            warnings[:0] = sanity_checks(corpus.name, selection.lengths, shards.hashes, statistics.sample)
        if not corpus.valid:
            validation = _Validation(statistics.held_out, selection.held_out)
        validation = _without_overlong(validation, processor, corpus, warnings)

        # 6. Encode the pairs and write them.
        save_training(draft, _encoded(shards, selection, processor))
        if corpus.arrays:
            _save_arrays(draft, corpus, processor, selection.keep, validation.rows)
        finish_prepared(draft, processor, validation.pairs, warnings)

    valid_source, valid_target = zip(*validation.pairs, strict=True)
    return Report(
        read=len(shards),
        kept=int(selection.keep.sum()),
        dropped=selection.dropped,
        held_out=len(statistics.held_out),
        validation=len(validation.pairs),
        merges=len(bpe.merges) if bpe else None,
        vocabulary_sizes=processor.sizes,
        unknown_rates=(_unknown_rate(processor.source, valid_source), _unknown_rate(processor.target, valid_target)),
        warnings=warnings,
        copy_names=processor.settings.copy_names,
    )


def _text_settings(corpus: Corpus) -> TextSettings:
    options = corpus.options
    if corpus.like:
        return replace(
            corpus.like.settings,
            max_length=options.max_length or corpus.like.settings.max_length,
            reverse_target=options.reverse_target or corpus.like.settings.reverse_target,
        )
    source_language, target_language = _languages(corpus.train, options)
    return TextSettings(
        source_language=source_language,
        target_language=target_language,
        tokenized=options.tokenized,
        lowercase=options.lowercase,
        subwords=options.bpe_merges != 0 or options.characters,
        reverse_source=options.reverse_source and not corpus.arrays,
        reverse_target=options.reverse_target,
        max_length=options.max_length or MAX_LENGTHS[corpus.task],
        task=corpus.task,
        context=options.context,
        characters=options.characters,
        keep_spaces=options.keep_spaces,
        source_features=corpus.arrays[0].width if corpus.arrays else None,
    )


def _languages(train: Sequence[Bitext], options: PreprocessOptions) -> Sequence[str | None]:
    if options.langs:
        return [base_language(code) for code in options.langs]
    languages = next((each.languages for each in train if all(each.languages)), train[0].languages)
    if None in languages and not options.tokenized:
        log.info("the files show no languages, so generic token rules apply (see --langs)")
    return [code and base_language(code) for code in languages]


class _Validation(NamedTuple):
    pairs: list[tuple[str, ...]]
    rows: Mask  # It tells which pairs of their file these are.


def _read_validation(valid: Bitext) -> _Validation:
    """Read the pairs that are not blank."""
    pairs = list(valid.pairs)
    has_source = [valid.arrays is not None or bool(source.strip()) for source, _ in pairs]
    filled = np.array([has_source, [bool(target.strip()) for _, target in pairs]], bool)  # [2, pairs]
    if not filled.all(axis=0).any():
        raise NmtkitError(f"{valid.name} hold no pair with text on both sides. Give other validation text, or none.")
    rows = filled[0] | filled[1]
    return _Validation(list(compress(pairs, rows)), rows)


def _without_overlong(
    validation: _Validation, processor: TextProcessor, corpus: Corpus, warnings: list[str]
) -> _Validation:
    """Leave out the pairs that training could not score, and add a warning about them."""
    fits = fit_whole(processor, validation.pairs)
    if all(fits):
        return validation
    first = np.flatnonzero(validation.rows)[fits.index(False)] + 1
    fault = f"{(corpus.valid or corpus).name}, pair {first:,}"
    fault += f": over {MAX_TOKENS:,} subwords, which is too long to validate on."
    if not any(fits):
        raise NmtkitError(f"{fault} Put one sentence on each line.")
    warnings.append(f"{fault} All such pairs ({fits.count(False)}) are left out.")
    rows = validation.rows.copy()
    rows[validation.rows] = fits
    return _Validation(list(compress(validation.pairs, fits)), rows)


def _check_some_kept(name: str, selection: Selection) -> None:
    if selection.keep.any():
        return
    if selection.held_out.any():
        raise NmtkitError(f"{name} hold only one source, so none can be held out. Give more text, or --valid.")
    reasons = ", ".join(f"{count} {reason}" for reason, count in selection.dropped.items())
    raise NmtkitError(
        f"{name} leave no pairs to train on (dropped: {reasons}). "
        "Give more text, one sentence on each line, or raise --max-length or --max-ratio."
    )


def _save_arrays(folder: Path, corpus: Corpus, processor: TextProcessor, train_rows: Mask, valid_rows: Mask) -> None:
    valid_arrays = corpus.valid and corpus.valid.arrays
    training = map(processor.scaled, selected(corpus.arrays, train_rows))
    validation = selected([valid_arrays] if valid_arrays else corpus.arrays, valid_rows)
    replace_sources(folder, in_chunks(training), in_chunks(validation))


def _encoded(shards: Shards, selection: Selection, processor: TextProcessor) -> Iterator[list[Sequences]]:
    encoders = processor.source.encode_token, processor.target.encode_token
    reversals = processor.settings.reverse_source, processor.settings.reverse_target

    def encode(shard: Shard) -> list[Sequences]:
        rows = np.flatnonzero(selection.keep[shard.rows])
        sides = (side.take(rows).encode(encoder) for side, encoder in zip(shard.sides, encoders, strict=True))
        return [side.reversed() if reverse else side for side, reverse in zip(sides, reversals, strict=True)]

    return shards.map("encoding", encode)


def _drop_warnings(selection: Selection) -> Iterator[str]:
    if selection.leaked:
        dropped = "also in validation" in selection.dropped
        outcome = "They are left out of training." if dropped else "Validation BLEU will be too high: give other text."
        yield f"{selection.leaked:,} training pairs have a source that is also a validation line. {outcome}"
    faulty = {reason: count for reason, count in selection.dropped.items() if reason != "duplicate" and count}
    if sum(faulty.values()) > len(selection.keep) / 10:
        reasons = ", ".join(f"{count} {reason}" for reason, count in faulty.items())
        yield (
            f"over a tenth of the pairs were dropped ({reasons}). "
            "Check that the files are aligned; for summaries or dialogue, give --task generate."
        )


def _unknown_rate(side: LanguageProcessor, lines: Sequence[str]) -> float:
    ids = [index for line in lines for index in side.encode(line)]
    return ids.count(UNK) / max(1, len(ids))
