"""TSV and CSV, as programs write them and as spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from nmtkit.errors import NmtkitError
from nmtkit.files import MAX_LINE_CHARACTERS, TextFile
from nmtkit.formats.labels import is_label
from nmtkit.formats.records import Record, peek

Row = tuple[int, list[str]]  # its line, and its cells

SAMPLE_ROWS, TITLE_ROWS, QUOTING_LINES = 200, 10, 5000
MAX_WIDE_TITLES = 2  # rows above a header that have several cells; more are data
DELIMITERS = {"\t": "tabs", "|||": "|||", ";": "semicolons", ",": "commas", "|": "bars"}

_WRAPPED = re.compile(r'(?<![^\t\n])"((?:[^"\t]|"")*+)"(?![^\t\n])')  # a whole cell of a TSV, in a spreadsheet's quotes


def read_table(file: TextFile, lines: Iterator[str], columns: Sequence[str]) -> Iterator[Record]:
    """`columns` are those that the user named, which help to find the header."""
    sample, lines = peek(lines, SAMPLE_ROWS)
    delimiter = _delimiter(file, sample)
    first, rows = peek((row for row in _rows(file, lines, delimiter) if any(row[1])), SAMPLE_ROWS)
    header = _find_header(first, columns)
    width = max(_usual_width([cells for _, cells in first])[0], _width(header[1]) if header else 0)
    # Whatever stands above the header, or above the first row with two cells, is a title.
    start = header[0] + 1 if header else next((line for line, cells in first if sum(map(bool, cells)) > 1), 0)
    labels = [*(header[1] if header else []), *[""] * width][:width]
    names = [label if label and labels.count(label) == 1 else str(place) for place, label in enumerate(labels, 1)]
    for line, cells in rows:
        if line < start or (header and cells == header[1]):  # joined files repeat their header
            continue
        if len(cells) > width and _width(cells) > width and not (columns and delimiter == "\t"):
            remedy = "name the sides with --columns" if delimiter == "\t" else f"quote a cell that holds {delimiter!r}"
            raise NmtkitError(
                f"{file}, line {line}: {_width(cells)} cells, where others have {width}. Mend the row, or {remedy}."
            )
        yield Record(line, dict(zip(names, cells, strict=False)))


def _delimiter(file: TextFile, sample: list[str]) -> str:
    """That which cuts the most rows into the same number of cells. Sentences hold commas, but seldom so evenly."""
    filled = [line for line in sample if line.strip()]
    if 2 * sum("\t" in line for line in filled) >= len(filled):
        return "\t"
    evenness = {delimiter: _evenness(file, filled, delimiter) for delimiter in DELIMITERS}
    if evenness["|||"][0]:
        del evenness["|"]
    best, second, *_ = sorted(evenness, key=evenness.__getitem__, reverse=True)
    if evenness[best][0] <= 0.5:
        raise NmtkitError(f"{file} has no columns. Put a tab between the sides, or give two files with --train.")
    if evenness[best] == evenness[second]:
        raise NmtkitError(
            f"{file}: {DELIMITERS[best]} and {DELIMITERS[second]} both cut it into columns. Save it with tabs."
        )
    return best


def _evenness(file: TextFile, lines: list[str], delimiter: str) -> tuple[float, int]:
    """The share of rows with the usual number of cells, and how few quotes are left in those cells."""
    rows = [cells for _, cells in _rows(file, iter(lines), delimiter, strict=False) if any(cells)]
    width, count = _usual_width(rows)
    return count / len(rows) if width > 1 else 0, -sum(cell.count('"') for cells in rows for cell in cells)


def _rows(file: TextFile, lines: Iterator[str], delimiter: str, strict: bool = True) -> Iterator[Row]:
    number = 0
    if delimiter in ("\t", "|||"):  # here quotes are usually text; the lines from the first one on tell
        quoting = delimiter == "\t"
        for line in lines:
            if quoting and '"' in line:
                sample, ahead = peek(chain([line], lines), QUOTING_LINES)
                if _quotes_wrap_cells(sample):
                    lines = ahead
                    break
                yield from ((n, _cells(each.split(delimiter))) for n, each in enumerate(ahead, number + 1))
                return
            number += 1
            yield number, _cells(line.split(delimiter))
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    ended = (line.replace("\r", " ") + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter[0], skipinitialspace=delimiter != "\t", strict=strict)
    done = 0
    try:
        for cells in reader:
            done = reader.line_num
            yield number + done, _cells(cells)
    except csv.Error as error:
        raise NmtkitError(
            f"{file}, line {number + done + 1}: {error}. Put a cell that holds quotes in quotes, and double its own."
        ) from None


def _quotes_wrap_cells(lines: list[str]) -> bool:
    """A spreadsheet leaves no quote bare, and wraps a cell only for a reason, unless it wraps them all."""
    text = "\n".join(lines)
    wrapped, rest = "".join(_WRAPPED.findall(text)), _WRAPPED.sub("", text)
    if '"' in (rest.partition('\t"')[0] if len(lines) == QUOTING_LINES and rest.count('"') == 1 else rest):
        return False
    reasons = '"' in wrapped or "\n" in wrapped or ("," in wrapped and "," not in rest)
    return reasons or not any(map(str.isalpha, rest))


def _cells(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _width(cells: list[str]) -> int:
    return max(place for place, cell in enumerate(cells, 1) if cell)


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells, above one if any row has more, and how many rows have it."""
    widths = Counter(map(_width, rows))
    return max(widths.items(), key=lambda item: (item[0] > 1, item[1]), default=(0, 0))


def _find_header(rows: list[Row], columns: Sequence[str]) -> Row | None:
    """A row of labels near the top. Labels that the next row repeats are a column of language codes."""
    named, above = {column.lower() for column in columns if not column.isdecimal()}, 0
    for (line, cells), (_, following) in pairwise([*rows[:TITLE_ROWS], (0, [])]):
        labels = {cell.lower() for cell in cells if is_label(cell) and cell not in following}
        if len(labels) >= 2 or (named and named <= {cell.lower() for cell in cells}):
            return line, cells
        if (above := above + (sum(map(bool, cells)) > 1)) > MAX_WIDE_TITLES:
            break
    return None
