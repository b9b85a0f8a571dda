"""Parallel text: two line-aligned files, or both sides in one."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from nmtkit.errors import NmtkitError
from nmtkit.files import TextFile, aligned_lines
from nmtkit.formats import json_lines
from nmtkit.formats.arrays import ArrayFile, RowNumbers
from nmtkit.formats.columns import Column, Wanted, choose_columns
from nmtkit.formats.labels import language_of_label
from nmtkit.formats.languages import base_language, language_tag
from nmtkit.formats.markup import REFERENCE, SOURCE, read_markup, root_of
from nmtkit.formats.records import Record, peek
from nmtkit.formats.segments import Segments
from nmtkit.formats.tables import SAMPLE_ROWS, read_table

PLACEHOLDER = "x"
_PAIR_IN_NAME = re.compile(r"(?<![a-z])(?=([a-z]{2,3})[-_]([a-z]{2,3})(?![a-z]))")


class Bitext(NamedTuple):
    name: str
    pairs: Iterator[tuple[str, ...]]  # can be read once
    languages: tuple[str | None, ...]  # as far as the files show them, with any region: en-gb
    arrays: ArrayFile | None = None  # the real sources, for which the pairs hold a placeholder


def two_files(source: TextFile, target: TextFile, languages: tuple[str | None, ...]) -> Bitext:
    return Bitext(
        f"{source} and {target}", aligned_lines(Segments(source, SOURCE), Segments(target, REFERENCE)), languages
    )


def arrays_and_text(arrays: ArrayFile, target: TextFile, language: str | None) -> Bitext:
    pairs = ((PLACEHOLDER, line) for _, line in aligned_lines(RowNumbers(arrays), Segments(target, REFERENCE)))
    return Bitext(f"{arrays} and {target}", pairs, (language, language), arrays)


def one_file(file: TextFile, columns: Sequence[str] = (), languages: Sequence[str] = ()) -> Bitext:
    """`columns` names the two fields. Otherwise they are told by `languages`, by their names, or by their contents."""
    source, target, records = open_columns(file, Wanted(columns, languages))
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


def open_columns(file: TextFile, wanted: Wanted) -> tuple[Column, Column, Iterator[Record]]:
    sample, records = peek(_records(file, wanted), SAMPLE_ROWS)
    if not sample:
        raise NmtkitError(f"{file} is empty of pairs. Give a file with a pair in each row.")
    return *choose_columns(file, sample, wanted), records


def _records(file: TextFile, wanted: Wanted) -> Iterator[Record]:
    """The format is told from the contents: a pipe has no suffix, and much TSV is called .txt or .csv."""
    first, lines = peek(iter(file), SAMPLE_ROWS)
    opening = next((line for line in first if line.strip()), None)
    if opening is None:
        return iter(())
    if root := root_of(first):
        return read_markup(file, lines, root)
    if opening.lstrip().startswith("<?xml"):
        raise NmtkitError(f"{file} is XML, but neither TMX nor a WMT test set. Convert it to TSV.")
    if json_lines.FIRST_LINE.match(opening) or {".jsonl", ".json"} & set(PurePath(file.path).suffixes):
        return json_lines.read_json_lines(file, lines)
    return read_table(file, lines, wanted)


def _languages_in_name(file: TextFile) -> tuple[str | None, str | None]:
    for pair in _PAIR_IN_NAME.findall(PurePath(file.path).name.lower()):
        if all(found := (language_tag(pair[0]), language_tag(pair[1]))):
            return found
    return None, None
