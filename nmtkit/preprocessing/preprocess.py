"""From parallel text to a prepared folder."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nmtkit.config.options import PreprocessOptions
from nmtkit.errors import NmtkitError
from nmtkit.formats.bitext import Bitext
from nmtkit.formats.languages import base_language
from nmtkit.preprocessing.arrays import groups_of, in_chunks, scaling_of, selected
from nmtkit.preprocessing.build_vocab import build_processor, extend_processor, learn_merges, segmenters
from nmtkit.preprocessing.filtering import Mask, Selection, Survey
from nmtkit.preprocessing.sanity_checks import suspicions
from nmtkit.preprocessing.shards import Block, Progress, Spool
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
    merges: int | None  # None for whole words
    vocabulary_sizes: tuple[int, int]
    unknown_rates: tuple[float, float]  # in the validation text
    warnings: list[str]
    copy_names: bool


def preprocess(
    train: Sequence[Bitext],
    valid: Bitext | None,
    out: Path,
    options: PreprocessOptions,
    like: TextProcessor | None,
    *,
    task: Task,
    force: bool,
    cores: int,
    progress: Progress,
) -> Report:
    """With `like`, its codes, vocabularies and settings are used, and the options say only which pairs to keep."""
    arrays = [each.arrays for each in train if each.arrays is not None]
    if like:
        settings = replace(
            like.settings,
            max_length=options.max_length or like.settings.max_length,
            reverse_target=options.reverse_target or like.settings.reverse_target,
        )
    else:
        settings = _new_settings(_languages(train, options), options, task, arrays[0].width if arrays else None)
    tokenizers, name = settings.tokenizers(), train[0].name if len(train) == 1 else "the training text"
    with PREPARED.create(out, force) as draft, TemporaryDirectory(dir=draft) as scratch:
        validation, valid_rows = _read_validation(valid) if valid else ([], np.zeros(0, bool))
        spool = Spool.of(chain.from_iterable(each.pairs for each in train), tokenizers, Path(scratch), cores, progress)
        bpe = like.bpe if like else learn_merges(spool, settings, options.bpe_merges)
        segments = segmenters(bpe, settings, like)
        valid_words = [tokenizers[0].words(line) for line, _ in validation]
        groups = groups_of(arrays) if arrays and not valid else None
        selection = Selection.of(spool, segments, options, settings, valid_words, groups)
        if not selection.keep.any() and selection.held_out.any():
            raise NmtkitError(f"{name} hold only one source, so none can be held out. Give more text, or --valid.")
        if not selection.keep.any():
            reasons = ", ".join(f"{count} {reason}" for reason, count in selection.dropped.items())
            raise NmtkitError(
                f"{name} leave no pairs to train on (dropped: {reasons}). "
                "Give more text, one sentence on each line, or raise --max-length or --max-ratio."
            )
        survey = Survey.of(spool, segments, selection)
        validation = validation or survey.held_out
        if like:
            processor = extend_processor(like, settings, spool, selection, survey)
        else:
            processor = build_processor(
                settings, bpe, spool, selection, survey, options, scaling_of(arrays) if arrays else None
            )
        warnings = list(_losses(selection))
        if settings.task == Task.TRANSLATE:
            warnings[:0] = suspicions(name, selection.lengths, spool.hashes, survey.sample)
        valid_rows = valid_rows if valid else selection.held_out.copy()
        if not all(fits := fit_whole(processor, validation)):
            fault = f"{valid.name if valid else name}, pair {np.flatnonzero(valid_rows)[fits.index(False)] + 1:,}"
            fault += f": over {MAX_TOKENS:,} subwords, which is too long to validate on."
            if not any(fits):
                raise NmtkitError(f"{fault} Put one sentence on each line.")
            warnings.append(f"{fault} All such pairs ({fits.count(False)}) are left out.")
            valid_rows[valid_rows], validation = fits, list(compress(validation, fits))
        save_training(draft, _encoded(spool, selection, processor))
        if arrays:
            given = valid and valid.arrays
            held_out = selected([given] if given else arrays, valid_rows)
            replace_sources(
                draft, in_chunks(map(processor.scaled, selected(arrays, selection.keep))), in_chunks(held_out)
            )
        finish_prepared(draft, processor, validation, warnings)

    valid_source, valid_target = zip(*validation, strict=True)
    return Report(
        read=len(spool),
        kept=int(selection.keep.sum()),
        dropped=selection.dropped,
        held_out=len(survey.held_out),
        validation=len(validation),
        merges=len(bpe.merges) if bpe else None,
        vocabulary_sizes=processor.sizes,
        unknown_rates=(_unknown_rate(processor.source, valid_source), _unknown_rate(processor.target, valid_target)),
        warnings=warnings,
        copy_names=processor.settings.copy_names,
    )


def _new_settings(
    languages: Sequence[str | None], options: PreprocessOptions, task: Task, features: int | None
) -> TextSettings:
    return TextSettings(
        source_language=languages[0],
        target_language=languages[1],
        tokenized=options.tokenized,
        lowercase=options.lowercase,
        subwords=options.bpe_merges != 0 or options.characters,
        reverse_source=options.reverse_source and not features,
        reverse_target=options.reverse_target,
        max_length=options.max_length or MAX_LENGTHS[task],
        task=task,
        context=options.context,
        characters=options.characters,
        keep_spaces=options.keep_spaces,
        source_features=features,
    )


def _languages(train: Sequence[Bitext], options: PreprocessOptions) -> Sequence[str | None]:
    if options.langs:
        return [base_language(code) for code in options.langs]
    languages = next((each.languages for each in train if all(each.languages)), train[0].languages)
    if None in languages and not options.tokenized:
        log.info("the files show no languages, so generic token rules apply (see --langs)")
    return [code and base_language(code) for code in languages]


def _read_validation(valid: Bitext) -> tuple[list[tuple[str, ...]], Mask]:
    """The pairs that are not blank, and which those are."""
    pairs = list(valid.pairs)
    if not any(all(map(str.strip, pair)) for pair in pairs):
        raise NmtkitError(f"{valid.name} hold no pair with text on both sides. Give other validation text, or none.")
    filled = np.array([any(map(str.strip, pair)) for pair in pairs])
    return list(compress(pairs, filled)), filled


def _encoded(spool: Spool, selection: Selection, processor: TextProcessor) -> Iterator[list[Sequences]]:
    encoders = processor.source.encode_token, processor.target.encode_token
    reversals = processor.settings.reverse_source, processor.settings.reverse_target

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
        yield (
            f"over a tenth of the pairs were dropped ({reasons}). "
            "Check that the files are aligned; for summaries or dialogue, give --task generate."
        )


def _unknown_rate(side: LanguageProcessor, lines: Sequence[str]) -> float:
    ids = [index for line in lines for index in side.encode(line)]
    return ids.count(UNK) / len(ids)
