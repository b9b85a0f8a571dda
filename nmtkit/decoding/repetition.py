"""Loops, in which a translation repeats a word or a phrase more often than its source gives reason to."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

LONG_PHRASE = 6  # A phrase with fewer letters may stand twice in a row, as in "nous nous".
LONG_TOKEN = 5  # Tokens with fewer letters are mostly function words, which any long sentence repeats.
TOKENS_PER_REPEAT = 20  # For each this many source tokens, one further repeat is put down to chance.

_RUN = re.compile(r"(.{1,20}?)\1+", re.DOTALL)


class RepetitionLimits(NamedTuple):
    # It counts the letters of each target token. A placeholder's count is negative, and it never counts as a repeat.
    letters: Sequence[int]
    extra_copies: int = 0  # This many further copies of a phrase may stand in a row.
    tokens: int = 3  # One long token may occur this often.
    trigrams: int = 2
    marks: int = 3  # This many punctuation marks of one kind may stand in a row.

    def for_source(self, source: Sequence[int], letters: Sequence[int], strict: bool) -> "RepetitionLimits":
        """Relax the limits by as much as the source repeats itself. `letters` is for the source's vocabulary.

        `strict` limits put nothing down to chance. They are for a translation that has rambled on to the length limit.
        """
        words = [token for token in source if letters[token] > 0]
        copies = max((len(run[0]) // len(run[1]) - 1 for run in _RUN.finditer("".join(map(chr, words)))), default=0)
        tokens = max(Counter(token for token in words if letters[token] >= LONG_TOKEN - 2).values(), default=1)
        bigrams = max(Counter(pairwise(words)).values(), default=1)
        slack = len(source) // TOKENS_PER_REPEAT
        marks = max((len(list(run)) for token, run in groupby(source) if not letters[token]), default=0)
        if strict:
            return RepetitionLimits(self.letters, copies, tokens + 1, bigrams, max(self.marks, marks))
        return RepetitionLimits(
            self.letters, copies, tokens + 2 + slack, max(tokens, bigrams, 2) + slack, max(self.marks, marks)
        )

    def has_loop(self, hypothesis: Sequence[int]) -> bool:
        seen: set[int] = set()
        for length, token in enumerate(hypothesis):
            if token in seen and token in self.banned(hypothesis[:length]):
                return True
            seen.add(token)
        return False

    def banned(self, hypothesis: Sequence[int]) -> list[int]:
        """Give the next tokens that would make a loop.

        Punctuation between two copies of a phrase does not separate them.
        """
        letters = self.letters
        words = [token for token in hypothesis if letters[token]]
        ending = hypothesis[-self.marks :]
        long = sorted([token for token in words if letters[token] >= LONG_TOKEN])
        found = [token for token, later in zip(long, long[self.tokens - 1 :], strict=False) if token == later]
        if len(ending) == self.marks and len(set(ending)) == 1 and not letters[ending[0]]:
            found.append(ending[0])
        # `followers` gets the tokens that have followed the last two words before.
        last = len(words) - 1
        followers = []
        alike = [place for place, word in enumerate(words[:-2]) if word == words[last]]
        for earlier in [*alike, last - 1] if words else ():
            matched = 0
            while matched <= earlier and words[earlier - matched] == words[last - matched]:
                matched += 1
            phrase = words[earlier + 1 :]
            if matched + 1 >= len(phrase) and matched + 1 >= len(phrase) * self._copies(phrase):
                found.append(phrase[0])
            followers += [phrase[0]] * (matched >= 2)
        found += [token for token in set(followers) if followers.count(token) >= self.trigrams]
        return [token for token in found if letters[token] >= 0]

    def _copies(self, phrase: Sequence[int]) -> float:
        """Give the number of times that a phrase may stand in a row."""
        sizes = [self.letters[token] for token in phrase]
        return math.inf if min(sizes) < 0 else self.extra_copies + (1 if sum(sizes) >= LONG_PHRASE else 2)
