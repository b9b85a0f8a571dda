"""Loading a model, and running it over a file or a stream."""

import json
import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Union

from nmtkit.config.options import (
    Device,
    Encoding,
    NbestSize,
    Option,
    Precision,
    ReplaceFile,
    SamplingSeed,
    SearchOptions,
    Threads,
    check_value,
    checked,
)
from nmtkit.errors import NmtkitError, UsageError, as_nmtkit_errors
from nmtkit.formats.lines import STANDARD_INPUT, FilePath, TextFile

if TYPE_CHECKING:
    from nmtkit.formats.arrays import ArrayFile
    from nmtkit.formats.segments import Segments
    from nmtkit.inference.alignment import Details
    from nmtkit.inference.translator import Translator


log = logging.getLogger(__name__)

WINDOW_LINES = 2000  # For each core, this many lines are sorted by length together.
PROCESS_ROWS = 200  # Fewer translations than this are not worth starting a process for.
WINDOW_ROWS = 100_000  # This limits a window's rows of n-best lists.

# A command gives a function, so that its options are checked before the model takes its time to load.
Model = Union["Translator", Callable[[], "Translator"]]
WriteLines = Callable[[Iterable[str]], None]


class Throughput(NamedTuple):
    lines: int
    seconds: float  # Time spent waiting for input is left out.


@as_nmtkit_errors()
@checked
def load(
    folder: FilePath,
    *more_folders: FilePath,
    device: Device = "auto",
    threads: Threads = None,
    precision: Precision = "auto",
) -> "Translator":
    """Open a model folder, or several as one ensemble. `threads` defaults to every core that the process may use."""
    from nmtkit.inference.translator import Translator

    return Translator.from_folders([folder, *more_folders], device, threads, precision)


def loaded(model: Model) -> "Translator":
    from nmtkit.inference.translator import Translator

    return model() if callable(model) else check_value("translator", model, Translator)


@as_nmtkit_errors()
@checked
def translate(
    model: "Model",
    source: FilePath,
    write: WriteLines,
    *,
    nbest: NbestSize = None,
    prefix: Annotated[
        FilePath | None, Option("The start of each line's translation; a blank line forces nothing.", "FILE")
    ] = None,
    terms: Annotated[
        FilePath | None, Option("A glossary: where a source term occurs, its target term appears.", "FILE.tsv")
    ] = None,
    protect: Sequence[str] = (),
    as_json: bool = False,
    alignments: Annotated[bool, Option("Add which source word each target word comes from, as 0-0 1-2.")] = False,
    encoding: Encoding = "utf-8",
    **options: Any,
) -> Throughput:
    """Run `nmtkit translate`. Each window of lines that has arrived is translated and written at once."""
    from nmtkit.formats.markup import REFERENCE
    from nmtkit.formats.segments import Segments
    from nmtkit.inference.parallel import shared_out
    from nmtkit.text.glossary import Glossary

    if alignments and nbest and not as_json:
        raise UsageError("--alignments is of the best translation alone. With --nbest, add --json.")
    checked(SearchOptions)(**options)
    translator = loaded(model)
    if alignments:
        translator.check_attends()
    options["protect"] = protect
    if terms:
        from nmtkit.formats.bitext import read_terms

        pairs = read_terms(TextFile(terms, encoding), translator.processor.settings.languages)
        log.info(f"read {len(pairs):,} term{'s' * (len(pairs) > 1)} from {terms}")
        options["terms"] = Glossary(pairs)
    prefixes = iter(Segments(TextFile(prefix, encoding), REFERENCE)) if prefix else None

    def answer(lines: Sequence[Any], starts: Sequence[str], numbers: range) -> list[str]:
        given = options | {"prefixes": starts, "first_line": numbers.start}
        if as_json:
            return [_as_json(each, alignments) for each in translator.details(lines, nbest, **given)]
        if alignments:
            return [_with_alignment(each) for each in translator.details(lines, 1, **given)]
        if nbest:
            return _nbest_rows(translator.nbest(lines, nbest, **given), numbers.start)
        return translator.translate(lines, **given)

    file = _open_source(source, encoding, translator)
    window = min(WINDOW_LINES * max(2, translator.engine.workers.count), 1 + WINDOW_ROWS // (nbest or 1))
    done = 0
    seconds = 0.0
    with shared_out(translator.engine, answer, 1 + PROCESS_ROWS // (nbest or 1)) as answer_all:
        for lines in file.windows(window):
            started = time.monotonic()
            starts = list(islice(prefixes, len(lines))) if prefixes else [""] * len(lines)
            if len(starts) < len(lines):
                raise NmtkitError(f"{prefix} has {done + len(starts)} lines, and {file} more. Give one for each.")
            write(answer_all(lines, starts, range(done, done + len(lines))))
            seconds += time.monotonic() - started
            done += len(lines)
    if prefixes and any(map(str.strip, prefixes)):
        raise NmtkitError(f"{file} has {done} lines, and {prefix} more. Give one for each.")
    return Throughput(done, seconds)


@as_nmtkit_errors()
@checked
def embed(
    model: "Model", source: FilePath, out: FilePath, *, force: ReplaceFile = False, encoding: Encoding = "utf-8"
) -> int:
    """Run `nmtkit embed`, and give the number of vectors."""
    import numpy as np

    from nmtkit.formats.arrays import writing_array
    from nmtkit.formats.folders import check_apart, check_new

    check_apart(Path(out), [source])
    check_new(Path(out), force)
    translator = loaded(model)
    done = 0
    with writing_array(Path(out), np.float32) as append:
        append(translator.embed([]))  # This fixes the width, even if the source is empty.
        for lines in _open_source(source, encoding, translator).windows(WINDOW_LINES):
            append(translator.embed(lines))
            done += len(lines)
    return done


@as_nmtkit_errors()
@checked
def chat(
    model: "Model",
    source: FilePath,
    write: WriteLines,
    *,
    lines: Annotated[int, Option("The number of lines that the model writes after each of yours.", least=1)] = 1,
    temperature: float | None = None,
    seed: SamplingSeed = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Run `nmtkit chat`."""
    from nmtkit.formats.bitext import as_context

    translator = loaded(model)
    sampling: dict[str, Any] = {"sample": True, "temperature": temperature, "seed": seed} if temperature else {}
    history: deque[str] = deque(maxlen=translator.processor.settings.context or 1)
    written = 0
    for line in (line for window in open_text(source, encoding).windows(1) for line in window):
        if not line.strip():
            history.clear()
            write([""])
            continue
        history.append(line)
        for _ in range(lines):
            written += 1
            history += translator.translate([as_context(history)], first_line=written, **sampling)
            write([history[-1]])


def open_text(path: FilePath, encoding: str) -> "Segments":
    from nmtkit.formats.markup import SOURCE
    from nmtkit.formats.segments import Segments

    if path == STANDARD_INPUT and os.isatty(0):
        log.info("waiting for input: type a line and press Enter; Ctrl-D ends")
    return Segments(TextFile(path, encoding), SOURCE)


def _open_source(path: FilePath, encoding: str, translator: "Translator") -> "Segments | ArrayFile":
    """Open text or arrays, whichever the model reads."""
    from nmtkit.formats.arrays import ArrayFile, is_array_file

    if width := translator.processor.settings.source_features:
        return ArrayFile(path, width)
    if is_array_file(path):
        raise NmtkitError(f"{path} holds arrays, but the model reads text. Choose another --model.")
    return open_text(path, encoding)


def _nbest_rows(lists: Sequence[Sequence[tuple[str, float, float]]], first_line: int) -> list[str]:
    from nmtkit.nbest.format import format_row

    return [format_row(number, *each) for number, nbest in enumerate(lists, first_line) for each in nbest]


def _as_json(details: "Details", alignments: bool) -> str:
    names = "text", "score", "log_prob", "tokens", "token_scores", "inserted"
    fields = {name: getattr(details, name) for name in names}
    fields["alternatives"] = [other._asdict() for other in details.alternatives]
    if alignments:
        fields["alignment"] = _pharaoh(details)
    return json.dumps(fields, ensure_ascii=False)


def _with_alignment(details: "Details") -> str:
    from nmtkit.nbest.format import SEPARATOR, escape_bars

    return f"{escape_bars(details.text)} {SEPARATOR} {_pharaoh(details)}" if details.text else ""


def _pharaoh(details: "Details") -> str:
    return " ".join(f"{source}-{target}" for source, target in details.alignment)
