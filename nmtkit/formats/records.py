"""What every format is read into."""

import logging
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import NamedTuple, TypeVar

log = logging.getLogger(__name__)

Item = TypeVar("Item")


class Record(NamedTuple):
    line: int  # The record ends on this line of its file, counted from 1.
    # The keys are column names, JSON keys or languages. A table with no header has "1", "2" and so on.
    fields: dict[str, str]


def peek(items: Iterator[Item], count: int) -> tuple[list[Item], Iterator[Item]]:
    """Give the first items, and all of them. A pipe cannot be read twice."""
    first = list(islice(items, count))
    return first, chain(first, items)


def report_skipped(file: object, counts: Mapping[str, int]) -> None:
    """Log what was skipped. The keys of `counts` are nouns."""
    if listed := [f"{count:,} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count]:
        log.info(f"{file}: skipped {', '.join(listed)}")
