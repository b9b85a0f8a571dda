"""Placeholders: text that is hidden from the model, and restored unchanged in its output.

A line becomes `Marked` text, in which one marker character stands for each placeholder. Sentence splitting and
tokenising then cannot cut a URL or a tag.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from nmtkit.text.scripts import CASED

Kind = Literal["code", "field", "number", "name", "term", "verbatim", "symbol", "open", "close", "break"]

# These are Unicode noncharacters. One that a user writes is itself a placeholder.
MARKERS = WORD, NUMBER, OPEN, CLOSE, BREAK, NAME = tuple("\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4\ufdd5")
MARKER = re.compile(f"[{''.join(MARKERS)}]")
_MARKER_OF = {"number": NUMBER, "open": OPEN, "close": CLOSE, "break": BREAK}

WORD_CHARACTER = f"[{CASED}0-9_]"  # Chinese or Korean may touch a placeholder, so `\w` would be too wide.
NUMERAL = r"(?:(?<![\w.,])[-−+](?=\d))?(?:\d{1,3}(?:[ \u00a0\u202f\u2009]\d{3}(?!\d))+|\d+)(?:[.,:/'’]\d+)*"
LINK = re.compile(r"[-–/:=.,_@+*×|#\\]{0,3}")  # Two placeholders with only this between them form one.
_NUMBER_RUNS = re.compile(rf"{NUMERAL}(?:{LINK.pattern}{NUMERAL})*")
_INSIDE_WORD = re.compile(f"{WORD_CHARACTER}{{2}}")


class Placeholder(NamedTuple):
    kind: Kind
    original: str  # This is its text in the source.
    text: str  # This is its text in the translation, which differs only for a glossary term or a number's separators.
    ordered: bool = False  # It is set for an unnumbered printf field, whose meaning is its position.
    glued: tuple[bool, bool] = False, False  # It says whether it touches the text on its left and on its right.

    @property
    def is_tag(self) -> bool:
        return self.kind in ("open", "close")


class Marked(NamedTuple):
    text: str
    placeholders: Sequence[Placeholder] = ()  # There is one for each marker, in order.

    @classmethod
    def of(cls, text: str, found: Sequence[tuple[int, int, Placeholder]]) -> "Marked":
        """Put a marker from each start to each end. A marker that the text itself has would be miscounted."""
        bounds = [0, *(place for start, end, _ in found for place in (start, end)), len(text)]
        between = [MARKER.sub("\ufffd", text[start:end]) for start, end in zip(bounds[::2], bounds[1::2], strict=True)]
        markers = [*(_MARKER_OF.get(each.kind, WORD) for *_, each in found), ""]
        return cls("".join(map(str.__add__, between, markers)), [each for *_, each in found])

    def unmarked(self) -> str:
        return self.revealing(lambda _: True).text

    def revealing(self, spelt: Callable[[Placeholder], bool]) -> "Marked":
        """Put the original text back for the placeholders that are to be `spelt`."""
        if not self.placeholders:
            return self
        remaining = iter(self.placeholders)
        text = MARKER.sub(lambda marker: each.original if spelt(each := next(remaining)) else marker[0], self.text)
        return Marked(text, [each for each in self.placeholders if not spelt(each)])

    def cut(self, places: Iterable[int]) -> list["Marked"]:
        parts = []
        used = 0
        for start, end in pairwise([0, *places, len(self.text)]):
            count = len(MARKER.findall(self.text, start, end)) if self.placeholders else 0
            parts.append(Marked(self.text[start:end], self.placeholders[used : used + count]))
            used += count
        return parts


def blanked(line: str, spans: Iterable[tuple[int, int]]) -> str:
    """Give the line with NULs over the spans, so that later passes keep their positions."""
    parts = list[str]()
    done = 0
    for start, end in sorted(spans):
        parts += line[done:start], "\0" * (end - start)
        done = end
    return "".join([*parts, line[done:]])


def locate(text: str, wanted: Iterable[Placeholder]) -> Marked:
    """Mark a source's placeholders where a translation has them. Numbers are told by their digits alone."""
    by_text: dict[str, list[Placeholder]] = {}
    for each in wanted:
        by_text.setdefault(_key(each), []).append(each)
    found: list[tuple[int, int, Placeholder]] = []
    rest = text
    for key in sorted(by_text, key=lambda key: (by_text[key][0].kind == "number", -len(key))):
        candidates = by_text[key]
        places = list(_places(rest, key, candidates[0])) if key else []
        # A repeated name is marked each time. Tags are not, as they must pair.
        places = places[: len(candidates)] if candidates[0].is_tag else places
        found += [(*place, candidates[min(rank, len(candidates) - 1)]) for rank, place in enumerate(places)]
        rest = blanked(rest, places) if places else rest
    return Marked.of(text, sorted(found))


def holds_all(text: str, wanted: Sequence[Placeholder]) -> bool:
    """Whether a translation has each placeholder once, with the fields in order. A term may come more often."""
    found = locate(text, wanted).placeholders
    counts = Counter(map(_key, found))
    needed = Counter(map(_key, wanted))
    enough = all(
        counts[_key(p)] == needed[_key(p)] or (p.kind == "term" and counts[p.text] > needed[p.text]) for p in wanted
    )
    return enough and [each.text for each in found if each.ordered] == [each.text for each in wanted if each.ordered]


def _key(placeholder: Placeholder) -> str:
    return _digits(placeholder.text) if placeholder.kind == "number" else placeholder.text


def _places(text: str, key: str, placeholder: Placeholder) -> Iterator[tuple[int, int]]:
    if placeholder.kind == "number":
        yield from (match.span() for match in _NUMBER_RUNS.finditer(text) if _digits(match[0]) == key)
        return
    start = text.find(key)
    while start >= 0:
        end = start + len(key)
        (left, right) = placeholder.glued
        if (left or not start or not _INSIDE_WORD.match(text, start - 1)) and (
            right or not _INSIDE_WORD.match(text, end - 1)
        ):
            yield start, end
        start = text.find(key, end)


def _digits(number: str) -> str:
    return "".join(filter(str.isdigit, number))
