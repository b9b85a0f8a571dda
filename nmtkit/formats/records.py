"""What every format is read into."""

import logging
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import NamedTuple, TypeVar

log = logging.getLogger(__name__)

Item = TypeVar("Item")


class Record(NamedTuple):
    line: int  # where it ends in its file, from 1
    fields: dict[str, str]  # by column name, JSON key or language; a table with no header has "1", "2", ...


def peek(items: Iterator[Item], count: int) -> tuple[list[Item], Iterator[Item]]:
    """The first items, and all of them. A pipe cannot be read twice."""
    first = list(islice(items, count))
    return first, chain(first, items)


def report_skipped(file: object, counts: Mapping[str, int]) -> None:
    """`counts` are by a noun for what was skipped."""
    if listed := [f"{count:,} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count]:
        log.info(f"{file}: skipped {', '.join(listed)}")
