"""A given translation as the model would write it: the target of a training pair, a prefix, or a text to score."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache

from nmtkit.text.casing import LETTERS, in_capitals, likeliest_case
from nmtkit.text.endings import FINAL_MARKS, ending_tokens
from nmtkit.text.pipeline import MAX_TOKENS, Sentence, TextPipeline
from nmtkit.text.placeholders import MARKERS, Marked, Placeholder, locate
from nmtkit.text.processor import CACHED_WORDS, TextProcessor
from nmtkit.text.slots import Slot, target_ids
from nmtkit.text.words import Unit, marked_tokens


class TargetReader:
    def __init__(self, pipeline: TextPipeline) -> None:
        self._pipeline = pipeline
        self._processor = pipeline.processor
        self._side = pipeline.processor.target
        self._tokens = lru_cache(CACHED_WORDS)(lambda word: marked_tokens(word, self._side.tokenizer))

    def read_pair(self, source: str, target: str) -> tuple[list[Unit], list[Unit]]:
        """Read a training pair. Only what both sides have is a placeholder, so a model never learns to drop one."""
        units = self._pipeline.read_units(source)
        wanted = [unit for unit in units if not isinstance(unit, str)]
        located = locate(target, wanted) if wanted else Marked(target)
        if sorted(located.placeholders) != sorted(wanted):
            unmatched = {each for each in wanted if wanted.count(each) != located.placeholders.count(each)}
            if any(each.is_tag for each in unmatched):
                unmatched |= {each for each in wanted if each.is_tag}
            units = [token for unit in units for token in self._spelt_if(unit, unmatched)]
            located = locate(target, [each for each in wanted if each not in unmatched])
        return units, self._units(located)

    def read_prefix(self, text: str, source: Sentence) -> list[Unit]:
        """Give a prefix's subwords, with the source's placeholders where it has them. Its tags stay text."""
        shown = [slot.placeholder for slot in source.slots if slot.token is not None]
        units = self._units(locate(unicodedata.normalize("NFC", text), shown))
        return [each for unit in units for each in (self._side.segment(unit) if isinstance(unit, str) else [unit])]

    def prefix_ids(self, subwords: Sequence[Unit], slots: Sequence[Slot]) -> list[int]:
        return target_ids(subwords, slots, lambda subword: self._side.vocabulary.lookup([subword]))

    def as_written(self, text: str, source: Sentence) -> list[int]:
        """Give the ids that the model would write for a translation, before its case and ending are restored."""
        if not source.slots and source.case == source.shown_case and source.ending is None:
            return self._side.encode(text)
        marked = locate(unicodedata.normalize("NFC", text), [slot.placeholder for slot in source.slots])
        text = marked.text
        if source.case == "upper" and in_capitals(text):
            text = LETTERS.sub(lambda letters: likeliest_case(letters[0], self._side), text)
        if source.case != source.shown_case and source.shown_case and text[:1].isalpha():
            text = (text[0].upper() if source.shown_case == "capital" else text[0].lower()) + text[1:]
        ending = []
        if source.ending is not None and (body := text.rstrip(FINAL_MARKS + " ")):
            text = body
            ending = [ending_tokens(source.shown_ending, self._processor)[1]]
        return target_ids([*self._units(marked._replace(text=text)), *ending], source.slots, self._side.encode_token)

    def _units(self, marked: Marked) -> list[Unit]:
        remaining = iter(marked.placeholders)
        tokens = (token for word in self._side.tokenizer.words(marked.text) for token in self._tokens(word))
        return [next(remaining) if token in MARKERS else token for token in tokens]

    def _spelt_if(self, unit: Unit, unmatched: set[Placeholder]) -> Sequence[Unit]:
        return (
            [unit] if isinstance(unit, str) or unit not in unmatched else self._processor.source.tokens(unit.original)
        )


def fit_whole(processor: TextProcessor, pairs: Sequence[Sequence[str]]) -> list[bool]:
    """Whether any model of these vocabularies can score each pair."""
    pipelines = [TextPipeline(processor, numbered) for numbered in (False, True)]

    def lengths(source: str, target: str) -> Iterator[int]:
        yield from (len(processor.source.encode(source)), len(processor.target.encode(target)) + 1)
        for pipeline in pipelines:
            sentence = pipeline.read(source)
            yield from (len(sentence.ids), len(TargetReader(pipeline).as_written(target, sentence)))

    return [sum(map(len, pair)) < MAX_TOKENS / 4 or max(lengths(*pair)) <= MAX_TOKENS for pair in pairs]
