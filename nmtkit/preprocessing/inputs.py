"""Opening the files to prepare, and checking that they belong together."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nmtkit.config.options import PreprocessOptions
from nmtkit.errors import NmtkitError, UsageError
from nmtkit.formats.arrays import ArrayFile, is_array_file
from nmtkit.formats.bitext import Bitext, arrays_and_text, monolingual_pairs, open_bitext, open_parallel_files
from nmtkit.formats.folders import check_apart, kind_of
from nmtkit.formats.languages import base_language, language_of
from nmtkit.formats.lines import Files, TextFile
from nmtkit.storage.model import MODEL
from nmtkit.storage.prepared import PREPARED
from nmtkit.text.processor import Task, TextProcessor

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Corpus:
    train: list[Bitext]
    valid: Bitext | None
    task: Task
    options: PreprocessOptions
    like: TextProcessor | None  # If set, its vocabularies and settings are used, and the options only filter.

    @property
    def name(self) -> str:
        return self.train[0].name if len(self.train) == 1 else "the training text"

    @property
    def arrays(self) -> list[ArrayFile]:
        """The training sources, if they are arrays."""
        return [each.arrays for each in self.train if each.arrays is not None]


def check_out(out: Path, inputs: Sequence[Files | None], force: bool) -> None:
    check_apart(out, [path for each in inputs if each for path in (each if isinstance(each, tuple) else [each])])
    PREPARED.check_vacant(out, force)


def open_corpus(
    train: Sequence[Files],
    valid: Files | None,
    options: PreprocessOptions,
    columns: Sequence[str],
    encoding: str,
    monolingual: bool,
) -> Corpus:
    """With `monolingual`, each file is one text, whose lines are their own targets or follow their context."""
    given = [*train, *([valid] if valid else [])]
    if not train:
        raise UsageError("Give the training text, with --train, --train-bitext or --train-text.")
    if monolingual and any(isinstance(files, tuple) for files in given):
        raise UsageError("--train-text goes with --valid-text, and with no parallel text.")
    if columns and (monolingual or all(isinstance(files, tuple) for files in given)):
        raise UsageError("--columns is for --train-bitext and --valid-bitext.")
    like = _processor_of(Path(options.like)) if options.like else None
    if like and like.settings.task == Task.REBUILD and not monolingual:
        log.info(f"{options.like} is an autoencoder, which knows no target language: only its way of reading is kept")
        reading = {name: getattr(like.settings, name) for name in ("reverse_source", "tokenized", "lowercase")}
        like = None
        options = replace(options, **reading)
    context = like.settings.context if like else options.context
    if context and not monolingual and not like:
        raise NmtkitError("a context is of the lines before each line of one text. Give that with --train-text.")
    languages = like.settings.languages if like else list(options.langs or ())

    opened: list[Bitext] = []
    for files in given:
        if monolingual and not isinstance(files, tuple):
            bitext = monolingual_pairs(TextFile(files, encoding), context, language_of(files))
        else:
            bitext = _open(files, columns, languages, encoding)
        wanted, found = ([base_language(code or "") for code in each] for each in (languages, bitext.languages))
        if len(set(wanted)) == 2 and found == wanted[::-1]:
            raise NmtkitError(f"{bitext.name}: the languages are {' '.join(languages)}, not the other way. Swap them.")
        if not languages and all(bitext.languages):  # Later files are then read in the same direction.
            languages = [code for code in bitext.languages if code]
        opened.append(bitext)
    _check_alike(opened, like)
    if opened[0].arrays is not None or context:
        task = Task.GENERATE
    else:
        task = Task.REBUILD if monolingual else Task(options.task or Task.TRANSLATE)
    validation = opened.pop() if valid else None
    return Corpus(opened, validation, task, options, like)


def _open(files: Files, columns: Sequence[str], languages: Sequence[str], encoding: str) -> Bitext:
    if not isinstance(files, tuple):
        bitext = open_bitext(TextFile(files, encoding), columns, languages)
        log.info(f"reading {bitext.name}")
        return bitext
    source, target = files
    if is_array_file(source):
        return arrays_and_text(ArrayFile(source), TextFile(target, encoding), language_of(target))
    return open_parallel_files(
        TextFile(source, encoding), TextFile(target, encoding), (language_of(source), language_of(target))
    )


def _check_alike(opened: Sequence[Bitext], like: TextProcessor | None) -> None:
    """Check that all the sources are text, or all are arrays of one width."""
    widths = [None if each.arrays is None else each.arrays.width for each in opened]
    wanted = like.settings.source_features if like else widths[0]
    for bitext, width in zip(opened, widths, strict=True):
        if width != wanted:
            found, usual = (f"arrays of width {each}" if each else "text" for each in (width, wanted))
            raise NmtkitError(f"{bitext.name}: the sources are {found}, not {usual}. Make them all in the same way.")


def _processor_of(folder: Path) -> TextProcessor:
    (PREPARED if kind_of(folder) == PREPARED.name else MODEL).check(folder)
    return TextProcessor.load(folder)
