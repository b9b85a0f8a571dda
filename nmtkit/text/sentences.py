"""Cutting a line into its sentences, which a model translates one by one, and its layout, which passes through."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from nmtkit.text.casing import KNOWN, LETTERS, Recaser
from nmtkit.text.endings import CLOSERS
from nmtkit.text.placeholders import BREAK, CLOSE, MARKER, NUMBER, OPEN, WORD, Marked
from nmtkit.text.tokenizer import JOINER, Tokenizer

# These languages write an ordinal with a full stop, as in "am 3. Mai".
_DOTTED_ORDINALS = re.compile("bs|cs|da|de|et|fi|fo|hr|hu|is|lb|lv|nb|nn|no|pl|sk|sl|sr|tr")
_AFTER = rf"(?:[{re.escape(CLOSERS)}]| [»”])*+"
# Scripts without spaces have marks of their own, after which a sentence ends whatever follows.
_END = re.compile(
    rf"(?P<unspaced>[。！？])[。！？]*+{_AFTER} ?|(?<![.!?…؟।։።])(?P<marks>[.!?…؟।։።]++|[:;])(?P<closers>{_AFTER})"
    r"(?: |(?<=[a-z]{2}[.!?])(?=[A-Z][a-z ]))"
)
_NEXT = re.compile(rf"(?P<opening>(?:[\"'‘“„«¿¡(\[–—*•$€£¥{OPEN}-] ?){{0,4}})(?P<word>[^\W_]+|[{WORD}{NUMBER}{BREAK}])")
_PAUSES = "; ", ", ", "；", "，", " "
_CLAUSE_END = re.compile("[,;:] |[，；]| [-–—] ")
_LOOK_BACK = 30  # An abbreviation is looked for in this many characters.
_VOWEL = re.compile("[aeiouy]|[^a-z]", re.IGNORECASE)
_LETTER = re.compile(r"[^\W\d_]")

_LIST_MARKER = re.compile(
    r"\s*+(?:(?:\(?(?:\d{1,3}(?:\.\d{1,3}){0,4}|[a-z]|[A-H]|[ivx]{1,4}|[IVX]{1,4})\)|(?:\d{1,3}\.){1,5}|[a-hA-H]\."
    r"|[ivx]{1,4}\.|[IVX]{1,4}\.|\[(?:[ xX]|\d{1,3})\]|[-–—+*•‣◦▪·>]|#{1,6})\s++|>++\s*+){0,20}"
)
_DECORATION = " *#>=~|_•‣◦▪·-–—+"


class Segment(NamedTuple):
    marked: Marked
    # It comes before the segment. It is None between sentences, where the target's script decides.
    separator: str | None = None
    verbatim: bool = False  # If set, it is layout, which the model never sees.
    doubtful: bool = False  # It may hold the end of a sentence.


def has_words(text: str) -> bool:
    return bool(_LETTER.search(text))


def split_list_marker(line: str) -> tuple[str, str]:
    """Give a line's indentation with any bullets or numbering, and the rest."""
    end = match.end() if (match := _LIST_MARKER.match(line)) else 0
    return line[:end], line[end:]


def is_abbreviation(word: str, tokenizer: Tokenizer) -> bool:
    """Whether a word that ends in a full stop is an abbreviation. Moses leaves the stop on those that it knows."""
    return tokenizer.tokens(word)[-1].strip(JOINER)[-2:-1].isalpha()


def lacks_vowels(word: str) -> bool:
    """Whether it is like the abbreviations `Jr.` and `Blvd.`."""
    return len(word) <= 4 and not _VOWEL.search(word)


def is_title(word: str, tokenizer: Tokenizer) -> bool:
    """Whether it is the like of `Mr.`, after which no sentence ends."""
    return word.istitle() and len(word) > 2 and word[:-1].isalpha() and is_abbreviation(word, tokenizer)


class SentenceSplitter(NamedTuple):
    tokenizer: Tokenizer
    recaser: Recaser | None = None  # With it, what training saw settles some doubts.
    pauses: str = ""  # These are those of `:` and `;` that a model has not learnt, and that therefore end a sentence.

    def sentences(self, text: str) -> list[str]:
        text = " ".join(text.split())
        return [each.marked.text for each in self.split(Marked(text))] if text else []

    def split(self, marked: Marked, when_in_doubt: bool = False) -> list[Segment]:
        """Cut text with single spaces at the ends of its sentences."""
        text = marked.text
        cuts = [0]
        doubts = set()
        for end in _END.finditer(text):
            certain = end.end() < len(text) and (bool(end["unspaced"]) or self._is_boundary(text, end, cuts[-1]))
            if certain or (certain is None and when_in_doubt):
                cuts.append(end.end())
            elif certain is None:
                doubts.add(len(cuts) - 1)
        parts = marked.cut(cuts[1:]) if cuts[1:] else [marked]
        return [Segment(_stripped(part), doubtful=number in doubts) for number, part in enumerate(parts)]

    def shorten(self, segment: Segment, count: int) -> list[Segment]:
        """Cut text that is too long for a model into its sentences, or else into `count` parts at pauses."""
        first, *others = self.split(segment.marked, when_in_doubt=True)
        if not others:
            text = segment.marked.text
            cuts = [0]
            reach = len(text) // count // 2
            for aim in (len(text) * part // count for part in range(1, count)):
                found = (text.rfind(mark, max(cuts[-1], aim - reach), aim + reach // 2) for mark in _PAUSES)
                cuts.append(next((at + 1 for at in found if at >= 0), aim))
            cuts = sorted(set(cuts) - {0, len(text)}) or [len(text) // 2]
            first, *others = (
                Segment(
                    _stripped(part), " " if " " in text[at - 1 : at + 1] else None if text[at - 1] in "；，" else ""
                )
                for at, part in zip([0, *cuts], segment.marked.cut(cuts), strict=True)
            )
        return [each for each in (first._replace(separator=segment.separator), *others) if each.marked.text]

    def _is_boundary(self, text: str, end: re.Match[str], start: int) -> bool | None:
        """Whether a sentence ends here. It is None where the text allows both readings."""
        following = _NEXT.match(text, end.end())
        if not following:
            return False
        word = text[max(start, end.start() - _LOOK_BACK) : end.start()].rpartition(" ")[2].lstrip("\"'‘“„«([")
        after = following["word"]
        marks = end["marks"]
        evident = bool(self.recaser and self.recaser.has_capital_from_position(after)) or after == BREAK
        if marks in ":;":
            return marks in self.pauses
        if end["closers"] and marks != ".":  # An example is: "Where are you?" Tom asked.
            return evident or bool(following["opening"]) or None
        if marks != ".":
            casual = (first := LETTERS.search(text, start, start + _LOOK_BACK)) and first[0].islower()
            return not after.islower() or bool(casual and marks[0] in "!?") or None
        if end["closers"] or not word:
            return True
        if word[-1] == NUMBER or word[-1].isdigit():
            return not _DOTTED_ORDINALS.fullmatch(self.tokenizer.language or "") or evident or None
        return self._ends_after(word, after, evident)

    def _ends_after(self, word: str, after: str, evident: bool) -> bool | None:
        if MARKER.match(word[-1]) or not word[-1].isalpha():
            return True
        if is_title(f"{word}.", self.tokenizer):
            return False
        if is_abbreviation(f"{word}.", self.tokenizer):  # It is an initial, or the like of "U.S.".
            return evident or (False if after.islower() and word.isupper() else None)
        if is_title(f"{word.capitalize()}.", self.tokenizer):
            return None
        known = self.recaser.counts[self.recaser.usual(word)].total >= KNOWN if self.recaser else len(word) > 3
        if lacks_vowels(word):
            return evident or None
        if after == NUMBER or after.isdigit():  # Examples are "No. 5" and "Fig. 3".
            return len(word) > 6 or (known and len(word) > (2 if word.islower() else 4)) or None
        return not after.islower() or known or len(word) > 6 or None


def in_two_clauses(segment: Segment) -> list[Segment]:
    """Cut at the pause nearest the middle, if there is one in the middle half that no pair of tags encloses."""
    text = segment.marked.text
    pauses = (pause.end() for pause in _CLAUSE_END.finditer(text, len(text) // 4, 3 * len(text) // 4))
    free = [at for at in pauses if text.count(OPEN, 0, at) == text.count(CLOSE, 0, at)]
    if not free:
        return []
    first, second = map(_stripped, segment.marked.cut([min(free, key=lambda at: abs(2 * at - len(text)))]))
    return [segment._replace(marked=first), Segment(second, doubtful=segment.doubtful)]


def apart_from_layout(segments: Sequence[Segment]) -> Iterator[Segment]:
    """Give the sentences, without the tags and decoration around them. Those become verbatim segments."""
    for segment in segments:
        text = segment.marked.text
        if text[0].isalpha() and text[-1] in ".!?" and not segment.marked.placeholders and has_words(text):
            yield segment
            continue
        marked = _with_lone_tags_as_breaks(segment.marked)
        breaks = sorted({0, len(text), *(place for each in re.finditer(BREAK, marked.text) for place in each.span())})
        cuts = {0, len(text)}
        cores = set()
        for (start, _), part in zip(pairwise(breaks), marked.cut(breaks[1:-1]), strict=True):
            if has_words(part.text) or any(each.kind == "term" for each in part.placeholders):
                first, last = _core(part)
                cuts |= {start + first, start + last}
                cores.add(start + first)
        places = sorted(cuts)
        for start, part in zip(places, marked.cut(places[1:-1]), strict=False):
            separator = "" if start else segment.separator
            yield Segment(part, separator, start not in cores, segment.doubtful and start in cores)


def _with_lone_tags_as_breaks(marked: Marked) -> Marked:
    """A tag whose partner is in another sentence must stay on its side of all else, or the two would not nest."""
    opened = []
    lone = set()
    for number, each in enumerate(marked.placeholders):
        if each.kind == "open":
            opened.append(number)
        elif each.kind == "break":
            lone.update(opened)
            opened.clear()
        elif each.kind == "close":
            opened.pop() if opened else lone.add(number)
    if not (lone := lone.union(opened)):
        return marked
    numbers = iter(range(len(marked.placeholders)))
    text = MARKER.sub(lambda marker: BREAK if next(numbers) in lone else marker[0], marked.text)
    return Marked(text, [p._replace(kind="break") if n in lone else p for n, p in enumerate(marked.placeholders)])


def _core(marked: Marked) -> tuple[int, int]:
    """Find where the sentence itself starts and ends."""
    text = marked.text
    start = 0
    end = len(marked.text)
    at = dict(zip((marker.start() for marker in MARKER.finditer(text)), marked.placeholders, strict=True))
    partners = {}
    opened = []
    for place, each in at.items():
        if each.kind == "open":
            opened.append(place)
        elif each.kind == "close":
            partners[opened.pop()] = place

    def decorates(place: int) -> bool:
        return text[place] in _DECORATION or (place in at and at[place].kind == "symbol")

    for _ in range(100):  # Each pass strips a layer of layout, of which real text has a few.
        while decorates(start):
            start += 1
        while decorates(end - 1):
            end -= 1
        if partners.get(start) != end - 1:
            break
        start = start + 1
        end = end - 1
    return start, end


def _stripped(marked: Marked) -> Marked:
    return marked._replace(text=marked.text.strip(" "))
