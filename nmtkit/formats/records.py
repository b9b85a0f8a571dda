"""What every format is read into."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")


class Record(NamedTuple):
    line: int  # where it ends in its file, from 1
    fields: dict[str, str]  # by column name, JSON key or language; a table with no header has "1", "2", ...


def peek(items: Iterator[Item], count: int) -> tuple[list[Item], Iterator[Item]]:
    """The first items, and all of them. A pipe cannot be read twice."""
    first = list(islice(items, count))
    return first, chain(first, items)
