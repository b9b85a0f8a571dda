"""Tables: TSV and CSV as programs and spreadsheets save them, and JSON Lines.

Every row is read, reported or refused.
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, pairwise, tee
from typing import Any

from nmtkit.errors import NmtkitError
from nmtkit.formats.columns import ColumnChoice, header_meanings
from nmtkit.formats.lines import MAX_LINE_CHARACTERS, TextFile
from nmtkit.formats.records import Record, peek, report_skipped

NumberedCells = tuple[int, list[str]]  # These are a row's line number and its cells.

SAMPLE_ROWS = 200
QUOTING_LINES = 5000
DELIMITERS = {"\t": "tabs", "|||": "|||", ";": "semicolons", ",": "commas", "|": "bars"}

# It matches a TSV's quoted cell, even if the end of the sample has cut it off.
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"]|"")*+)(?:"(?![^\t\n])|\Z)')


# It also matches an array, so that an array is refused by name.
JSON_START = re.compile(r'\s*(?:\[\s*$|\[?\s*\{\s*(?:"|$))')
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_table(file: TextFile, lines: Iterator[str], choice: ColumnChoice) -> Iterator[Record]:
    sample, lines = peek(lines, SAMPLE_ROWS)
    delimiter = _delimiter(file, sample)
    skipped = Counter[str]()
    first, rows = peek(_without_titles(_rows(file, lines, delimiter), skipped), SAMPLE_ROWS)
    top, below = (first[place][1] if place < len(first) else [] for place in (0, 1))
    header = header_meanings([cell if cell not in below else "" for cell in top], choice.columns)
    labels = top if header else []
    width = max(_usual_width([cells for _, cells in first])[0], _width(labels))
    names = [each if each and labels.count(each) == 1 else str(n) for n, each in enumerate([*labels, *[""] * width], 1)]
    order = names = names[:width]
    for line, cells in rows:
        meanings = header if cells is top else header_meanings(cells, choice.columns, every_cell=True)
        if header and (cells == top or Counter(meanings) == Counter(header)):  # Joined files repeat it, in any order.
            order = names if cells == top else [names[header.index(each)] for each in meanings]
            skipped["header"] += 1
        elif meanings and choice.may_name_the_sides(cells):
            raise NmtkitError(
                f"{file}, line {line}: {', '.join(cells)} looks like a header, but the rows above do not go with it. "
                "Put one header first, and delete any other."
            )
        elif len(cells) > width and _width(cells) > width and not (delimiter == "\t" and choice.ignores_extra_cells):
            remedy = "name the sides with --columns" if delimiter == "\t" else f"quote a cell that holds {delimiter!r}"
            raise NmtkitError(
                f"{file}, line {line}: {_width(cells)} cells, where others have {width}. Mend the row, or {remedy}."
            )
        else:
            yield Record(line, dict(zip(order, cells, strict=False)))
    report_skipped(file, skipped)


def _without_titles(rows: Iterator[NumberedCells], skipped: Counter[str]) -> Iterator[NumberedCells]:
    """Skip titles and empty rows. A title stands above the first row that has two cells, so it cannot be a pair."""
    started = False
    for line, cells in rows:
        cells = [cell.strip().lstrip("\ufeff") for cell in cells]  # `paste` leaves its files' byte-order marks.
        if (started := started or sum(map(bool, cells)) > 1) and any(cells):
            yield line, cells
        else:
            skipped["title" if any(cells) else "empty row"] += 1


def _delimiter(file: TextFile, sample: list[str]) -> str:
    """Choose the delimiter that cuts the most rows into the same number of cells.

    Sentences' commas are seldom so even.
    """
    filled = [line for line in sample if line.strip()]
    if 2 * sum("\t" in line for line in filled) >= len(filled):
        return "\t"
    evenness = {each: _evenness(_parsed(filled, each)) for each in DELIMITERS}
    if evenness["|||"][0]:
        del evenness["|"]
    best, second, *_ = sorted(evenness, key=evenness.__getitem__, reverse=True)
    if evenness[best][0] <= 0.5:
        raise NmtkitError(f"{file} has no columns. Put a tab between the two sides of each row.")
    if evenness[best] == evenness[second]:
        raise NmtkitError(
            f"{file}: {DELIMITERS[best]} and {DELIMITERS[second]} both cut it into columns. Save it with tabs."
        )
    return best


def _rows(file: TextFile, lines: Iterator[str], delimiter: str) -> Iterator[NumberedCells]:
    number = 0
    if delimiter in ("\t", "|||"):  # Here quotes are usually text; the lines from the first one on tell.
        for line in lines:
            if delimiter == "\t" and '"' in line:
                sample, lines = peek(chain([line], lines), QUOTING_LINES)
                break
            yield (number := number + 1), line.split(delimiter)
        else:
            return
        if not _is_spreadsheets(sample):
            yield from ((place, line.split(delimiter)) for place, line in enumerate(lines, number + 1))
            return
    lines, originals = tee(lines)
    reader = _reader(lines, delimiter, strict=True)
    done = 0
    try:
        for cells in reader:
            written = list(islice(originals, reader.line_num - done))
            if len(written) > 1 and _are_rows(written, delimiter):
                raise csv.Error(f"a quote that closes on line {number + reader.line_num} would join whole rows")
            yield number + (done := reader.line_num), cells
    except csv.Error as error:
        raise NmtkitError(
            f"{file}, line {number + done + 1}: {error}. Put a cell that holds quotes in quotes, and double its own."
        ) from None


def _reader(lines: Iterator[str], delimiter: str, strict: bool) -> Any:
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    ended = (line.replace("\r", " ") + "\n" for line in lines)
    return csv.reader(ended, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=strict)


def _parsed(lines: list[str], delimiter: str) -> list[list[str]]:
    return (
        [line.split(delimiter) for line in lines]
        if delimiter == "|||"
        else list(_reader(iter(lines), delimiter, False))
    )


def _is_spreadsheets(lines: list[str]) -> bool:
    """Whether a TSV is quoted as by a spreadsheet, which leaves no quote bare and seldom quotes a plain cell."""
    text = "\n".join(lines)
    cells = _QUOTED_CELL.findall(text)
    rest = _QUOTED_CELL.sub("", text)
    simple = "".join(cell for cell in cells if "\t" not in cell and "\n" not in cell)
    evener = _evenness(_parsed(lines, "\t"))[0] > _evenness([line.split("\t") for line in lines])[0]
    commas = "," in simple and "," not in rest
    all_quoted = simple and not any(map(str.isalpha, rest))
    return '"' not in rest and bool('"' in "".join(cells) or evener or commas or all_quoted)


def _are_rows(lines: list[str], delimiter: str) -> bool:
    """Whether lines between two stray quotes would each be a whole row without them."""
    counts = [line.count(delimiter) for line in lines if line.strip()]
    return "".join(lines).count('"') == 2 and all(0 < a == b for a, b in pairwise([counts[0], *counts]))


def _evenness(rows: list[list[str]]) -> tuple[float, int]:
    """Give the fraction of rows with the usual number of cells, and how few quotes are left in those cells."""
    width, count = _usual_width(rows := [cells for cells in rows if any(cells)])
    return count / len(rows) if width > 1 else 0, -sum(cell.count('"') for cells in rows for cell in cells)


def _width(cells: list[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell), default=0)


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """Give the commonest number of cells, above one if any row has more, and how many rows have it."""
    return max(Counter(map(_width, rows)).items(), key=lambda item: (item[0] > 1, item[1]), default=(0, 0))


def read_json_lines(file: TextFile, lines: Iterator[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield Record(number, _json_fields(line))
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", error)
                raise NmtkitError(f"{file}, line {number}: {reason}. Put one JSON object on each line.") from None


def _json_fields(line: str) -> dict[str, str]:
    if line.lstrip().startswith("["):
        raise ValueError("it is a JSON array")
    found = json.loads(line, parse_int=str, parse_float=str, strict=False)
    if not isinstance(found, dict):
        raise ValueError("it is not an object")
    nested = next((value for key, value in found.items() if key.strip().lower() == "translation"), None)
    values = nested if isinstance(nested, dict) else found
    texts = {key: value or "" for key, value in values.items() if isinstance(value, str | None)}
    if "\\u" in line and any(_SURROGATE.search(text) or "\0" in text for text in texts.values()):
        raise ValueError("an escape in it is not a character of text")
    return {key.strip().lower(): text for key, text in texts.items()}
