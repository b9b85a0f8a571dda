"""Parallel text from two line-aligned files, one file with both sides, monolingual text or a glossary."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from nmtkit.errors import NmtkitError
from nmtkit.formats.arrays import ArrayFile, RowNumbers
from nmtkit.formats.columns import Column, ColumnChoice, choose_columns, language_of_label
from nmtkit.formats.languages import base_language, language_tag
from nmtkit.formats.lines import TextFile, aligned_lines
from nmtkit.formats.markup import REFERENCE, SOURCE, read_markup, root_of
from nmtkit.formats.records import Record, peek
from nmtkit.formats.segments import Segments
from nmtkit.formats.tables import JSON_START, SAMPLE_ROWS, read_json_lines, read_table

_PAIR_IN_NAME = re.compile(r"(?<![a-z])(?=([a-z]{2,3})[-_]([a-z]{2,3})(?![a-z]))")


TURN_MARK = " ⏎ "


class Bitext(NamedTuple):
    name: str
    pairs: Iterator[tuple[str, ...]]  # They can be read only once.
    languages: tuple[str | None, ...]  # These are as the files show them, with any region, as in en-gb.
    arrays: ArrayFile | None = None  # If the sources are arrays, they are here, and the pairs have no source text.


def open_parallel_files(source: TextFile, target: TextFile, languages: tuple[str | None, ...]) -> Bitext:
    return Bitext(
        f"{source} and {target}", aligned_lines(Segments(source, SOURCE), Segments(target, REFERENCE)), languages
    )


def arrays_and_text(arrays: ArrayFile, target: TextFile, language: str | None) -> Bitext:
    pairs = (("", line) for _, line in aligned_lines(RowNumbers(arrays), Segments(target, REFERENCE)))
    return Bitext(f"{arrays} and {target}", pairs, (language, language), arrays)


def open_bitext(file: TextFile, columns: Sequence[str] = (), languages: Sequence[str] = ()) -> Bitext:
    """Open a file with both sides. `columns` names them; otherwise `languages`, their names or their contents tell."""
    source, target, records = open_columns(file, ColumnChoice(columns, languages))
    found = language_of_label(source.name), language_of_label(target.name)
    if not any(found) and not columns:
        found = _languages_in_name(file)
        if found[0] != found[1] and found[::-1] == tuple(map(base_language, languages)):
            raise NmtkitError(
                f"{file} is named {'-'.join(languages[::-1])}, but the languages are {' '.join(languages)}. "
                f"Say which column is the source: --columns {target.name} {source.name}, or the other way round."
            )
    pairs = ((source.text(record.fields), target.text(record.fields)) for record in records)
    return Bitext(f"{file} (columns {source.name!r} and {target.name!r})", pairs, found)


def open_columns(file: TextFile, wanted: ColumnChoice) -> tuple[Column, Column, Iterator[Record]]:
    sample, records = peek(_records(file, wanted), SAMPLE_ROWS)
    if not sample:
        raise NmtkitError(f"{file} is empty of pairs. Give a file with a pair in each row.")
    return *choose_columns(file, sample, wanted), records


def _records(file: TextFile, wanted: ColumnChoice) -> Iterator[Record]:
    """The format is told from the contents: a pipe has no suffix, and much TSV is called .txt or .csv."""
    first, lines = peek(iter(file), SAMPLE_ROWS)
    opening = next((line for line in first if line.strip()), None)
    if opening is None:
        return iter(())
    if root := root_of(first):
        return read_markup(file, lines, root)
    if opening.lstrip().startswith("<?xml"):
        raise NmtkitError(f"{file} is XML, but neither TMX nor a WMT test set. Convert it to TSV.")
    if JSON_START.match(opening) or {".jsonl", ".json"} & set(PurePath(file.path).suffixes):
        return read_json_lines(file, lines)
    return read_table(file, lines, wanted)


def _languages_in_name(file: TextFile) -> tuple[str | None, str | None]:
    for pair in _PAIR_IN_NAME.findall(PurePath(file.path).name.lower()):
        if all(found := (language_tag(pair[0]), language_tag(pair[1]))):
            return found
    return None, None


def as_context(lines: Iterable[str]) -> str:
    return TURN_MARK.join(lines)


def monolingual_pairs(file: TextFile, context: int, language: str | None) -> Bitext:
    lines = (line for (line,) in aligned_lines(Segments(file, SOURCE)))
    pairs = _following(lines, context) if context else ((line, line) for line in lines if line.strip())
    return Bitext(str(file), pairs, (language, language))


def _following(lines: Iterable[str], context: int) -> Iterator[tuple[str, str]]:
    """Pair each line with its context. A blank line ends a dialogue, a stanza or a function."""
    before: deque[str] = deque(maxlen=context)
    for line in lines:
        if not line.strip():
            before.clear()
            continue
        if before:
            yield as_context(before), line
        before.append(line)


def read_terms(file: TextFile, languages: Sequence[str]) -> dict[str, str]:
    terms: dict[str, str] = {}
    *columns, records = open_columns(file, ColumnChoice(languages=languages, glossary=True))
    for line, fields in records:
        source, target = (column.text(fields).strip() for column in columns)
        if not source or not target:
            raise NmtkitError(f"{file}, line {line}: a term has no counterpart. Fill in both sides, or delete the row.")
        if terms.setdefault(source, target) != target:
            raise NmtkitError(f"{file}, line {line}: {source!r} is both {terms[source]!r} and {target!r}. Keep one.")
    return terms
