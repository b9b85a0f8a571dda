"""A client's terms: where a source term occurs, its target term must appear."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from nmtkit.errors import NmtkitError
from nmtkit.text.scripts import UNSPACED

# It matches a word, or any other character.
_PIECE = re.compile(rf"{UNSPACED.pattern}|(?:(?!{UNSPACED.pattern})\w)+|\S")


class Occurrence(NamedTuple):
    start: int
    end: int
    target: str


class Glossary:
    def __init__(self, terms: Mapping[str, str]) -> None:
        self._by_first_piece: dict[str, list[tuple[str, str]]] = defaultdict(list)
        pairs = [(_normalised(source), _normalised(target)) for source, target in terms.items()]
        for source, target in sorted(pairs, key=lambda pair: (-len(pair[0]), pair[0].islower())):
            if not (first := _PIECE.match(source)) or not target:
                raise NmtkitError(f"the term {source or target!r} has a blank side. Fill it in, or take it out.")
            self._by_first_piece[first[0].lower()].append((source, target))

    def find(self, text: str, any_case: bool = False) -> Iterator[Occurrence]:
        """Find terms as whole words, from the left and the longest first.

        Only a term with no capitals matches in any case.
        """
        done = 0
        text = _plain_apostrophes(text)
        for piece in _PIECE.finditer(text):
            for source, target in self._by_first_piece.get(piece[0].lower(), ()) if piece.start() >= done else ():
                end = piece.start() + len(source)
                found = text[piece.start() : end]
                source = _plain_apostrophes(source)
                matches = source in (found, found.lower()) or (any_case and source.lower() == found)
                if matches and _is_boundary(text, end):
                    yield Occurrence(piece.start(), done := end, target)
                    break


def _is_boundary(text: str, place: int) -> bool:
    around = text[place - 1 : place + 1] if place else ""
    return len(around) < 2 or not around.isalnum() or bool(UNSPACED.search(around))


def _normalised(term: str) -> str:
    return " ".join(unicodedata.normalize("NFC", term).split())


def _plain_apostrophes(text: str) -> str:
    return text.replace("’", "'")
