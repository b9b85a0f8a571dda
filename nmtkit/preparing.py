"""`preprocess`, from the names of files."""

import logging
from collections.abc import Sequence
from pathlib import Path

from joblib import cpu_count

from nmtkit.corpus.prepared import PREPARED
from nmtkit.corpus.preprocess import Report, preprocess
from nmtkit.corpus.recipe import Recipe
from nmtkit.corpus.spool import Progress
from nmtkit.errors import NmtkitError
from nmtkit.files import Files, TextFile
from nmtkit.folders import check_apart, kind_of
from nmtkit.formats.bitext import Bitext, one_file, two_files
from nmtkit.model_folder import MODEL
from nmtkit.text.codec import Codec
from nmtkit.text.languages import base_language, language_of

log = logging.getLogger(__name__)


def prepare(
    train: Sequence[Files],
    valid: Files | None,
    out: Path,
    recipe: Recipe,
    columns: Sequence[str],
    encoding: str,
    threads: int | None,
    *,
    force: bool,
    progress: Progress,
) -> Report:
    given = [*train, *([valid] if valid else [])]
    paths = [path for files in given for path in (files if isinstance(files, tuple) else [files])]
    check_apart(out, [*paths, *([recipe.like] if recipe.like else [])])
    PREPARED.check_vacant(out, force)
    like = _codec_of(Path(recipe.like)) if recipe.like else None
    languages = like.settings.languages if like else [base_language(code) for code in recipe.langs or ()]

    opened: list[Bitext] = []
    for files in given:
        if isinstance(files, tuple):
            bitext = two_files(
                TextFile(files[0], encoding), TextFile(files[1], encoding), tuple(map(language_of, files))
            )
        else:
            bitext = one_file(TextFile(files, encoding), columns, languages)
            log.info(f"reading {bitext.name}")
        if len(set(languages)) == 2 and list(bitext.languages) == languages[::-1]:
            raise NmtkitError(f"{bitext.name}: the languages are {' '.join(languages)}, not the other way. Swap them.")
        if not languages and all(bitext.languages):  # so that later files are read in the same direction
            languages = [code for code in bitext.languages if code]
        opened.append(bitext)
    validation = opened.pop() if valid else None
    return preprocess(
        opened, validation, out, recipe, like, force=force, cores=threads or cpu_count(), progress=progress
    )


def _codec_of(folder: Path) -> Codec:
    (PREPARED if kind_of(folder) == PREPARED.name else MODEL).check(folder)
    return Codec.load(folder)
