"""Showing a model each word in the letter case that it learnt. The translation then gets the source's case back."""

import re
from collections.abc import Sequence

from nmtkit.text.processor import LanguageProcessor
from nmtkit.text.scripts import CASED
from nmtkit.text.word_counts import Counts

LETTERS = re.compile(f"[{CASED}]+")
_UNCASED_LETTER = re.compile(rf"[^\W\d_{CASED}ªº²³]")

KNOWN = 3  # A form with fewer occurrences tells nothing about its word.
FAMILIAR = 20  # A form with this many occurrences is shown as it is, however much commoner another one is.
KEYWORD_FRACTION = 0.03  # A keyword occurs in capitals at least this fraction as often as in lower case.
OPENER_FRACTION = 0.02  # Each of the commonest first words begins this fraction of all lines.
# It multiplies a capitalised form's rank, since many a word has its capital only from starting sentences.
CAPITAL_HANDICAP = 8


class Recaser:
    def __init__(self, counts: Counts) -> None:
        self.counts = counts

    def usual(self, word: str) -> str:
        """Give the form that training saw most inside a sentence; lower case for a word that it never saw."""
        return max(_forms(word), key=lambda form: 100 * self.counts[form].inner + self.counts[form].initial)

    def inner(self, word: str) -> str:
        """Recase a word inside an ordinarily written sentence, whose case may mean something."""
        if (given := self.counts[word].total) >= FAMILIAR and word.islower():
            return word
        usual = self.usual(word)
        if self.counts[usual].total < KNOWN and (given or word.islower()):
            return word
        if word.isupper() and len(word) > 1:
            return word if self.is_keyword(word) else usual
        return word if given >= min(FAMILIAR, max(KNOWN, self.counts[usual].total / FAMILIAR)) else usual

    def is_keyword(self, word: str) -> bool:
        """Whether a word in capitals is an acronym or the like of `NULL`, which translations keep, and not shouted."""
        given = self.counts[word]
        return (
            0 < given.total <= 2 * given.in_target and given.total >= KEYWORD_FRACTION * self.counts[word.lower()].total
        )

    def initial(self, word: str, trusted: bool, capitalise: bool) -> str:
        """Recase a sentence's first word. Its case is `trusted` unless the sentence is in capitals."""
        if trusted and word.isupper() and len(word) > 1:
            return self.inner(word)
        best = max(_forms(word), key=lambda form: self.counts[form].initial)
        most = self.counts[best].initial
        if trusted and self.counts[word].initial >= max(KNOWN, most / 10):
            return word
        if most > KNOWN and (capitalise or best.islower()):
            return best
        return self.inner(word) if trusted and not word.istitle() else self.usual(word)

    def in_title_case(self, words: Sequence[str]) -> bool:
        """Whether capitals mean nothing here: only short words lack one, and not all that have one are names."""
        capitals = list[str]()
        small = list[str]()
        for word in words[1:]:
            if letters := LETTERS.search(word):
                (capitals if letters[0][0].isupper() else small).append(letters[0])
                if len(small) > 3 + len(capitals) or (small and len(small[-1]) > 4):
                    return False
        if len(capitals) < max(2, len(small)) or words[-1].islower():
            return False
        if any(len(word) == 4 and self.counts[word].total < OPENER_FRACTION * self.counts.lines for word in small):
            return False
        return not small or any(self.counts[word.lower()].total >= FAMILIAR for word in capitals)

    def opens_sentences(self, word: str) -> bool:
        """Whether it is one of the few words, such as `the` and `he`, that begin a large fraction of sentences."""
        return self.counts[word.capitalize()].initial >= OPENER_FRACTION * self.counts.lines > 0

    def has_capital_from_position(self, word: str) -> bool:
        """Whether a capital on this word is a sign that a sentence begins, as it is on `The` and not on `Tom`."""
        return word.istitle() and self.counts[word].initial >= KNOWN and self.usual(word).islower()


def in_capitals(text: str) -> bool:
    """Whether text is all in capitals. A Chinese sentence with an acronym is not, and nor is Cherokee."""
    letters = text.replace("ß", "")
    return letters.isupper() and sum(map(str.isupper, letters)) > 1 and not _UNCASED_LETTER.search(letters)


def likeliest_case(word: str, side: LanguageProcessor) -> str:
    """Give the form that takes the fewest subwords or, as one subword, is far commoner. It needs only a vocabulary."""

    def rarity(form: str) -> tuple[bool, int, int]:
        ids = side.encode_token(form)
        rank = ids[0] * (1 if form.islower() else CAPITAL_HANDICAP) if len(ids) == 1 else 0
        return side.decode(ids) != form, len(ids), rank

    return min(_forms(word)[:3], key=rarity)


def _forms(word: str) -> tuple[str, str, str, str]:
    lower = word.lower().replace("i̇", "i")  # Python gives the Turkish İ a combining dot.
    return lower, word.capitalize(), word.upper(), word
