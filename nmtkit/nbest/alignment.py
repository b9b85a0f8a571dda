"""Whether a list belongs with a file that has a line for each sentence: its source, or a reference."""

import logging
from collections.abc import Sequence

from nmtkit.errors import NmtkitError
from nmtkit.files import TextFile
from nmtkit.nbest.rows import Row

log = logging.getLogger(__name__)

MAX_UNCOVERED_SHARE, MAX_UNCOVERED_LINES = 0.1, 2  # a decoder may give up on a few sentences, the last ones too


def check_id(row: Row, nbest: TextFile, file: object, lines: int) -> None:
    if row.sentence >= lines:
        raise NmtkitError(
            f"{nbest}, line {row.line}: id {row.sentence} is past the end of {file}, which has {lines} lines "
            "(ids start at 0). Give the file that belongs with the list."
        )


def check_coverage(covered: int, nbest: TextFile, file: object, lines: Sequence[str]) -> None:
    """`covered` is the list's greatest id plus one."""
    uncovered = sum(bool(line.strip()) for line in lines[covered:])
    fact = f"{file}, line {covered + 1}: {nbest} has no rows for this line or the rest of the {len(lines)}."
    if uncovered > max(MAX_UNCOVERED_LINES, MAX_UNCOVERED_SHARE * len(lines)):
        raise NmtkitError(f"{fact} Give the file that belongs with the list, or cut it with `head -n {covered}`.")
    if uncovered:
        log.warning(f"Warning: {fact}")
