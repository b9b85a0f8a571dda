"""Telling a name that the model has not learnt, which is better copied than spelt out, from an ordinary word."""

import math
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from enum import IntEnum, auto
from functools import cached_property
from itertools import islice

from nmtkit.text.casing import KNOWN, Recaser
from nmtkit.text.tokenizer import JOINER
from nmtkit.text.vocabulary import SPECIALS, Vocabulary
from nmtkit.text.word_counts import in_mixed_case

LEARNT = 30  # A model is trusted to write a name itself after this many occurrences.
MIN_EVIDENCE = 10  # It takes this many names that occur once to show how the corpus treats new ones.
# If this fraction of them is copied, a corpus in two scripts is taken to keep names as they are.
COPIED_FRACTION = 0.25
NOUN_FRACTION = 0.2  # If this fraction of words has a capital of its own, a language is taken to capitalise its nouns.
REFERENCE_LINES = 30_000
MAX_PRIOR = 6.0
NGRAM = 4
SPELLING_TOKENS = 8000
PRIOR_COUNT = 8


class Position(IntEnum):
    """Where a word stands, which decides what its capital means."""

    INNER = auto()
    AFTER_TITLE = auto()  # It follows a title such as "Mr.".
    AFTER_NUMBER = auto()  # It is in lower case, and may be a unit.
    INITIAL = auto()
    INTRODUCTORY = auto()  # It is first, and precedes a word that could itself begin the sentence.
    UNCASED = auto()  # It is in capitals or Title Case, where a capital means nothing.


# An unseen word whose capital may come from its position is a name if its spelling scores below this.
SPELLING_THRESHOLDS = {Position.INITIAL: 5.5, Position.INTRODUCTORY: -3.0, Position.UNCASED: 2.5}


def looks_like_a_name(token: str) -> bool:
    bare = token.strip(JOINER)
    return len(bare) > 1 and (bare[0].isupper() or bare[0].isdigit())


def copies_names(source_counts: Mapping[str, int], target_tokens: Container[str]) -> bool:
    """Whether a corpus in two scripts keeps its rarest names as they are, and does not transliterate them."""
    once = [t for t, n in source_counts.items() if n == 1 and t[0].isupper() and t.lower() not in source_counts]
    return len(once) >= MIN_EVIDENCE and sum(token in target_tokens for token in once) > COPIED_FRACTION * len(once)


def share_a_script(source: Vocabulary, target: Vocabulary) -> bool:
    def script(vocabulary: Vocabulary) -> list[str]:
        letters = filter(str.isalpha, "".join(vocabulary.tokens[len(SPECIALS) : 200]))
        return [
            name for name, _ in Counter(unicodedata.name(each, " ").split(" ")[0] for each in letters).most_common(1)
        ]

    return script(source) == script(target) != []


class NameFinder:
    def __init__(self, recaser: Recaser, source: Vocabulary, target: Vocabulary) -> None:
        self._recaser = recaser
        self._counts = recaser.counts
        self._source = source
        self._target = target

    def is_name(self, word: str, position: Position) -> bool:
        given = self._counts[word]
        lower = self._counts[word.lower()]
        if not lower.total and not given.total and self._is_copied_in_own_case(word):
            return True
        if word == word.lower():
            return False
        if position == Position.INNER and word.istitle() and self._capitalises_nouns:
            position = Position.UNCASED
        elif position in (Position.INITIAL, Position.INTRODUCTORY) and not word[1:].islower() and len(word) > 1:
            position = Position.INNER  # As in "NATO" or "McDonald", the capitals are its own.
        certain = position in (Position.INNER, Position.AFTER_TITLE)
        if position == Position.AFTER_TITLE and given.inner < LEARNT:
            return True
        if certain and word.isupper() and self._recaser.is_keyword(word):
            return given.total < LEARNT
        if lower.total > (max(KNOWN, given.inner) if certain else 0):
            return False
        known = given if given.total else self._counts[self._recaser.usual(word)]
        if known.total > lower.total:  # Training shows whether it is copied or translated.
            return known.total < LEARNT and 2 * known.in_target >= known.total
        if certain:  # A word that is only shouted is still an ordinary word.
            return not (
                word.isupper() and len(word) > 4 and self._spelling(word) > SPELLING_THRESHOLDS[Position.INITIAL]
            )
        if not self._counts.complete:  # The word may well have been seen.
            return self._spelling(word) < SPELLING_THRESHOLDS[Position.INTRODUCTORY]
        # The more text training saw, the fewer ordinary words it missed.
        prior = min(MAX_PRIOR, max(0.0, 2 * math.log((1 + self._counts.lines) / REFERENCE_LINES)))
        return self._spelling(word) < SPELLING_THRESHOLDS[position] + prior

    def _is_copied_in_own_case(self, word: str) -> bool:
        """Whether it is a rare acronym or a name such as `PowerPC`, in whatever case the user has written it."""
        upper = self._counts[word.upper()]
        mixed = self._counts[in_mixed_case(word)]
        return 0 < mixed.total <= 2 * mixed.in_target or 0 < upper.total <= min(LEARNT - 1, 2 * upper.in_target)

    def _spelling(self, word: str) -> float:
        """Give the log-odds of its letters in this order, as an ordinary word of the source, against any order."""
        ngrams = self._ngrams
        letters = f"^{word.lower()}$"
        score = 0.0
        for end in range(1, len(letters)):
            probability = alone = (ngrams[letters[end]] + 0.1) / (ngrams[""] + 1)
            for start in range(end - 1, max(-1, end - NGRAM), -1):
                seen = ngrams[letters[start : end + 1]] + PRIOR_COUNT * probability
                probability = seen / (ngrams[letters[start:end]] + PRIOR_COUNT)
            score += math.log(probability / alone)
        return score

    @cached_property
    def _ngrams(self) -> Counter[str]:
        """The letter n-grams of the vocabulary's lower-case tokens. The empty string counts all letters."""
        tokens = (token for token in self._tokens() if token.islower() and token.rstrip(JOINER).isalpha())
        spelt = [f"^{token[:-1]}" if token[-1] == JOINER else f"^{token}$" for token in tokens]
        return Counter(each[at : at + n] for each in spelt for n in range(NGRAM + 1) for at in range(len(each) - n + 1))

    @cached_property
    def _capitalises_nouns(self) -> bool:
        """Whether, as in German, many words have no lower-case form and yet are translated."""
        words = [token for token in self._tokens() if len(token) > 3 and token.isalpha()]
        nouns = (w for w in words if w.istitle() and w.lower() not in self._source.ids and w not in self._target.ids)
        return sum(1 for _ in nouns) > NOUN_FRACTION * len(words)

    def _tokens(self) -> Iterable[str]:
        return islice(self._source.ids, SPELLING_TOKENS)
