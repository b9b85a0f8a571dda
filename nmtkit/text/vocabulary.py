"""Tokens and their ids."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from nmtkit.formats.folders import read_lines, write_lines
from nmtkit.text.tokenizer import JOINER

PAD, UNK, BOS, EOS = range(4)
SPECIALS = ("<pad>", "<unk>", "<s>", "</s>")

# These tokens stand for placeholders, and hint at what one holds. They have spaces, so no text is taken for one.
SLOTS = tuple(f"<placeholder {number}>" for number in range(1, 7))
HINTS = {hint: f"<hint {hint}>" for hint in ("code", "symbol", "name", "term", "vowel", "one", "number", "year")}

MIN_SUBWORD_COUNT = 5  # A rarer subword is learnt badly and slows the output layer, so it is spelt with smaller ones.


class Vocabulary:
    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = [*SPECIALS, *tokens]
        # The specials cannot be looked up, so `</s>` in a user's text is only text.
        self.ids = {token: index for index, token in enumerate(tokens, len(SPECIALS))}

    def __len__(self) -> int:
        return len(self.tokens)

    def extended(self, tokens: Sequence[str]) -> "Vocabulary":
        return Vocabulary([*self.tokens[len(SPECIALS) :], *tokens])

    def rank(self, token: str) -> int:
        """Tokens are in order of falling frequency. One that is missing comes after them all."""
        return self.ids.get(token, len(self.tokens))

    def usual_spacing(self, mark: str) -> str:
        """Give the token for a punctuation mark after a word: French has a space before `?`, and English has none."""
        return min(JOINER + mark, mark, key=self.rank)

    def lookup(self, tokens: Iterable[str]) -> list[int]:
        return [self.ids.get(token, UNK) for token in tokens]

    @classmethod
    def of_words(cls, counts: Mapping[str, int], size: int) -> "Vocabulary":
        """Keep the most frequent words. `size` includes the special tokens."""
        return cls(_by_frequency(counts)[: size - len(SPECIALS)])

    @classmethod
    def of_subwords(cls, counts: Mapping[str, int]) -> "Vocabulary":
        """Keep the frequent subwords, and the means to spell any other word of the same characters."""
        letters = {character + end: 0 for character in set("".join(counts)) | {JOINER} for end in ("", JOINER)}
        frequent = {subword: count for subword, count in counts.items() if count >= MIN_SUBWORD_COUNT}
        return cls(_by_frequency(letters | frequent))

    def save(self, path: Path) -> None:
        write_lines(path, self.tokens)

    @classmethod
    def load(cls, path: Path) -> "Vocabulary":
        return cls(read_lines(path)[len(SPECIALS) :])


def _by_frequency(counts: Mapping[str, int]) -> list[str]:
    return sorted(counts, key=lambda token: (-counts[token], token))
