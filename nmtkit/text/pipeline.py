"""The way from a line as people write it to the sentences that a model is shown.

Layout passes through, placeholders are hidden, and words get their usual case and a final stop. Each sentence notes
what was done to it, so that `postprocessing` can give the same form to its translation.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from nmtkit.formats.arrays import Frames
from nmtkit.text.casing import LETTERS, Recaser, in_capitals
from nmtkit.text.endings import CLOSERS, FINAL_MARKS, ending_tokens, likely_endings
from nmtkit.text.names import share_a_script
from nmtkit.text.placeholder_finder import PlaceholderFinder
from nmtkit.text.placeholders import BREAK, MARKER, WORD, Marked, Placeholder
from nmtkit.text.processor import Task, TextProcessor
from nmtkit.text.sentences import (
    Segment,
    SentenceSplitter,
    apart_from_layout,
    has_words,
    in_two_clauses,
    split_list_marker,
)
from nmtkit.text.slots import Slot, SlotEncoder
from nmtkit.text.vocabulary import UNK
from nmtkit.text.word_counts import Counts, EstimatedCounts
from nmtkit.text.words import Unit, WordReader

# The first is about every letter, and the others about the first letter.
SentenceCase = Literal["upper", "capital", "small"]

MAX_TOKENS = 10_000  # This limits a text that a model takes whole.
# A mark is rare if it falls short of both this count and this fraction of the training lines.
RARE_COUNT, RARE_FRACTION = 2000, 0.02

_PUNCTUATION = {":": ":", ";": ";", "(": "(", '"': '"“„«'}
_LINE_BREAK = re.compile("[\n\r\v\f\x1c-\x1f\x85\u2028\u2029]")


@dataclass(slots=True)
class Sentence:
    """A source sentence in reading order, or a piece of layout."""

    ids: list[int]
    slots: Sequence[Slot] = ()
    words: Sequence[str] = ()  # They are as the user wrote them, between spaces.
    word_of: Sequence[int] = ()  # It gives each id's word. A placeholder of several words belongs to its first.
    separator: str | None = None  # It comes between this piece and the one before. It is None between sentences.
    verbatim: str | None = None  # This is the translation, where that needs no model.
    case: SentenceCase | None = None  # The translation must have this case.
    shown_case: SentenceCase | None = None  # This is the case of the first letter that the model sees.
    ending: str | None = None  # These are the user's final marks, where the model is shown another.
    shown_ending: str = ""
    spelt: Sequence[Placeholder] = ()  # These are shown as text, since the model may well get them right by itself.
    with_placeholders: "Sentence | None" = None  # This is the same sentence with those hidden, for when it does not.
    halves: Sequence["Sentence"] = ()  # This is the same sentence cut at each doubtful boundary.
    frames: Frames | None = None  # [S, F]. A model of arrays reads these, and its sentences have no ids.

    @property
    def length(self) -> int:
        return len(self.ids if self.frames is None else self.frames)


class TextPipeline:
    def __init__(self, processor: TextProcessor, numbered: bool = False) -> None:
        """With `numbered`, each placeholder has a token of its own. Otherwise all are the unknown token."""
        self.processor = processor
        self.numbered = numbered and processor.has_slots
        settings = processor.settings
        source = processor.source.vocabulary
        target = processor.target.vocabulary
        self.endings = settings.endings or likely_endings(source)
        self.counts: Counts = processor.words or EstimatedCounts(source, target, processor.seen, "" not in self.endings)
        self.recaser = Recaser(self.counts)
        # A model drops the punctuation that it has hardly seen, so that is dealt with by form.
        rare = {mark for mark, forms in _PUNCTUATION.items() if processor.translates_words and self._is_rare(forms)}
        self.splitter = SentenceSplitter(processor.source.tokenizer, self.recaser, "".join(rare & {":", ";"}))
        self.finder = PlaceholderFinder(
            any_case=settings.lowercase,
            markup=processor.translates_words,
            brackets="".join(rare & {'"', "("}) * (not settings.tokenized and not settings.source_style.tokenized),
            entities=not settings.source_style.escaped,
        )
        # Before there were counts, names were copied only on strong evidence, which most corpora lack.
        presumed = not processor.words and processor.translates_words and share_a_script(source, target)
        self._copy_names = (settings.copy_names or presumed) and not settings.lowercase
        self._reader = WordReader(processor, self.recaser, self._copy_names)
        # A model loses its way in a sentence that is longer than those it learnt from.
        self._usual_length = (
            processor.translates_words and settings.split_sentences and settings.usual_length
        ) or math.inf
        self._recases = processor.translates_words and not settings.lowercase
        self.slots = SlotEncoder(processor, self.numbered)

    def read_line(self, line: str, finder: PlaceholderFinder | None = None, split: bool = True) -> list[Sentence]:
        """Give a line's sentences and layout. With `split`, none is longer than those of training."""
        line = _normalised(line)
        marker = ""
        if self.processor.translates_words:
            marker, line = split_list_marker(line)
        marked = self._marked(line, finder)
        if not marked.text.strip():
            return [_layout(marker.rstrip())] if marker.strip() else []
        if self.processor.translates_words and not _is_translatable(marked):
            return [_layout(marker + line.rstrip())]
        segments = (
            self.splitter.split(marked) if split and self.processor.settings.split_sentences else [Segment(marked)]
        )
        sentences = list(self._sentences(segments, self.processor.settings.max_length if split else math.inf))
        if marker:
            sentences[0].separator = ""
        return [_layout(marker), *sentences] if marker else sentences

    def read(self, text: str, finder: PlaceholderFinder | None = None) -> Sentence:
        """Read a text whole, as scoring does. Estimated counts are too rough a reason to change its score."""
        marked = _without_breaks(self._marked(_normalised(text), finder))
        return self._sentence(Segment(marked), adapt=bool(self.processor.words) or in_capitals(marked.text))

    def read_units(self, text: str) -> list[Unit]:
        """Read a training source, which keeps its case and its ending."""
        return self._reader.read(_without_breaks(self._marked(text, None)), recase=False)[0]

    def _is_rare(self, marks: str) -> bool:
        return sum(self.counts[mark].total for mark in marks) < min(RARE_COUNT, RARE_FRACTION * self.counts.lines)

    def _marked(self, line: str, finder: PlaceholderFinder | None) -> Marked:
        marked = (finder or self.finder)(line)
        settings = self.processor.settings
        text = marked.text if settings.keep_spaces else " ".join(marked.text.split())
        placeholders = marked.placeholders
        if placeholders and (marks := settings.number_marks):
            placeholders = [
                each._replace(text=marks.convert(each.text, text[max(0, at.start() - 30) : at.start()]))
                if each.kind == "number"
                else each
                for each, at in zip(placeholders, MARKER.finditer(text), strict=True)
            ]
        return Marked(text, placeholders)

    def _sentences(self, segments: Sequence[Segment], limit: float) -> Iterator[Sentence]:
        for segment in apart_from_layout(segments) if self.processor.translates_words else segments:
            if segment.verbatim:
                yield _layout(segment.marked.unmarked(), segment.separator)
                continue
            sentence = self._sentence(segment)
            if len(sentence.ids) > limit and len(segment.marked.text) > 1:
                yield from self._sentences(self.splitter.shorten(segment, math.ceil(len(sentence.ids) / limit)), limit)
                continue
            if limit < math.inf and len(sentence.ids) > self._usual_length and (clauses := in_two_clauses(segment)):
                yield from self._sentences(clauses, limit)
                continue
            if segment.doubtful and len(halves := self.splitter.split(segment.marked, when_in_doubt=True)) > 1:
                sentence.halves = list(
                    self._sentences([halves[0]._replace(separator=segment.separator), *halves[1:]], limit)
                )
            yield sentence

    def _sentence(self, segment: Segment, adapt: bool = True) -> Sentence:
        """With `adapt`, it is shown in the case and with the ending that the model learnt."""
        marked = segment.marked
        capitals = self._recases and in_capitals(segment.marked.text)
        spelt = list(filter(self._is_spelt_first, marked.placeholders))
        sentence = self._shown(marked.revealing(spelt.__contains__), segment.separator, adapt, capitals)
        if required := [each for each in spelt if self.processor.translates_words or each.kind == "term"]:
            hidden = marked.revealing(lambda each: each in spelt and each not in required)
            sentence.spelt = required
            sentence.with_placeholders = self._shown(hidden, segment.separator, adapt, capitals)
        return sentence

    def _is_spelt_first(self, placeholder: Placeholder) -> bool:
        """Whether to show it as text first.

        A term may be the model's own choice, and unnumbered placeholders are best few.
        """
        if placeholder.kind == "term" or self.numbered:
            return placeholder.kind == "term"
        if placeholder.kind == "number":
            groups = re.findall(r"\d+", placeholder.original)
            return all(self.counts[group].total for group in groups) or not (
                self._copy_names or self.processor.translates_words
            )
        return placeholder.kind in ("field", "code") and UNK not in self.processor.source.encode(placeholder.original)

    def _shown(self, marked: Marked, separator: str | None, adapt: bool, capitals: bool) -> Sentence:
        text = marked.text
        ending = None
        shown_ending = ""
        if adapt and self.processor.translates_words and "" not in self.endings:
            body = text.rstrip(FINAL_MARKS + " ")
            given = text[len(body) :].replace(" ", "")
            if given not in self.endings and body.rstrip(CLOSERS + " ")[-1:] not in FINAL_MARKS:
                ending = given
                shown_ending = next((mark for mark in given if mark in self.endings), self.endings[0])
                text = body
        units, word_of = self._reader.read(marked._replace(text=text), adapt and self._recases, capitals)
        split = self.processor.source.tokenizer.words if self.processor.settings.keep_spaces else str.split
        words = split(marked.unmarked())
        if ending is not None:
            units.append(ending_tokens(shown_ending, self.processor)[0])
            word_of.append(len(words) - 1)
        ids, slots, unit_of = self.slots.source_ids(units)
        word_of = [word_of[unit] for unit in unit_of]
        sentence = Sentence(ids, slots, words, word_of, separator, ending=ending, shown_ending=shown_ending)
        all_hidden = slots and not any(isinstance(unit, str) and has_words(unit) for unit in units)
        if all_hidden and self.processor.settings.task != Task.GENERATE:
            remaining = iter(marked.placeholders)
            sentence.verbatim = MARKER.sub(lambda _: next(remaining).text, marked.text)
        elif adapt and self._recases:
            sentence.case, sentence.shown_case = self._cases(text, units, capitals)
        return sentence

    def _cases(
        self, text: str, units: Sequence[Unit], capitals: bool
    ) -> tuple[SentenceCase | None, SentenceCase | None]:
        """Give the case that the translation must have, and that of the first letter which the model sees."""
        first = next((unit for unit in units if (has_words(unit) if isinstance(unit, str) else not unit.is_tag)), "")
        letters = LETTERS.search(first) if isinstance(first, str) else None
        shown = _case_of(letters[0]) if letters else None
        if capitals:
            unchanged = all(unit == unit.upper() for unit in units if isinstance(unit, str))
            return None if unchanged and len(text.split()) < 2 else "upper", shown
        given = LETTERS.search(text)
        if not given or not (letters or (not isinstance(first, str) and first.kind == "name")):
            return None, None
        styles = self.processor.settings.source_style, self.processor.settings.target_style
        follows = (bool(shown) or "" not in self.endings) and styles[0].case == styles[1].case
        return (_case_of(given[0]), shown) if follows or (shown and _case_of(given[0]) != shown) else (None, None)


def _case_of(word: str) -> SentenceCase:
    return "capital" if word[0].isupper() else "small"


def _normalised(line: str) -> str:
    return _LINE_BREAK.sub(" ", unicodedata.normalize("NFC", line))


def _layout(text: str, separator: str | None = None) -> Sentence:
    return Sentence([], words=text.split(), separator=separator, verbatim=text)


def _is_translatable(marked: Marked) -> bool:
    return has_words(marked.text) or any(each.kind == "term" for each in marked.placeholders)


def _without_breaks(marked: Marked) -> Marked:
    """Where a line is taken whole, a block tag is a placeholder like any other."""
    if BREAK not in marked.text:
        return marked
    placeholders = [each._replace(kind="verbatim") if each.kind == "break" else each for each in marked.placeholders]
    return Marked(marked.text.replace(BREAK, WORD), placeholders)
