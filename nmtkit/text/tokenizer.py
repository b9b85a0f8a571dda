"""Moses' token boundaries, without Moses' loss of information.

A word is what whitespace separates. Where a word is cut into tokens, one of the two gets a joiner, so that
detokenising needs no rules: `l'homme.` is `l'￭ homme ￭.`. Subwords are joined in the same way.
"""

import re
import string
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise, product
from typing import Any

JOINER = "￭"
MAX_TOKEN_CHARACTERS = 100  # BPE takes time quadratic in a token's length.

# Two strings have a meaning of their own: ours, and subword-nmt's end of word. In users' text they are replaced
# with characters that NFC always rewrites, and which therefore cannot be text themselves.
_STAND_INS = {JOINER: "\u2329", "</w>": "\u232a"}
# Indentation, where it is kept, is a word of two more such characters.
_BLANKS = str.maketrans(" \t", "\u0387\u037e")
_UNBLANKS = {stand_in: blank for blank, stand_in in _BLANKS.items()}
_INDENTATION = re.compile(r"^[ \t]+|[ \t]{2,}|\t")
_KEPT_BLANKS = re.compile(" ?([\u0387\u037e][ \u0387\u037e]*)")
_JOINT = re.compile(f" ?{JOINER}+ ?")

# Moses treats these letters alike, but for abbreviations and "1990's". It never cuts a run of letters or of digits,
# and tells only a run of one from a longer one. It knows only the straight apostrophe.
_LETTERS = string.ascii_letters + "".join(filter(str.isalpha, map(chr, range(0xC0, 0x180))))
_ALPHANUMERIC_RUN = re.compile(f"[{_LETTERS}]+|[0-9]+")
_RUN = re.compile(f"{_ALPHANUMERIC_RUN.pattern}|.", re.DOTALL)
_KINDS = dict.fromkeys(_LETTERS, "a") | dict.fromkeys(string.digits, "0")
_FIRST_KINDS = _KINDS | {"’": "'", "s": "s"}
_DOTS = re.compile(r"(\.{20,})")
_CACHED_SHAPES = 1 << 16

# The commonest shapes of word are a stem with an opener or a closer.
_RUNS = "a", "s", "aa", "sa"
_AMOUNTS = "0", "00", "$a", "£a", "€a", "a%"  # A placeholder is cut as a letter would be.
_STEMS = *_RUNS, *_AMOUNTS, *map("".join, [*product(_RUNS, "'-", _RUNS), *product(["0", "00"], ".,", ["0", "00"])])
_OPENERS = "", *"\"'(“«¿"
_CLOSERS = *".,;:!?\"')”»%", "...", '."', ',"', '".', '",', ").", "),"


@dataclass(frozen=True)
class MosesAnswers:
    """What sacremoses says of the commonest words. It is slow to import, and with these a short job may not need it."""

    abbreviations: frozenset[str]  # These are the runs of letters or digits in its abbreviations.
    cuts: dict[str, list[int]]  # A shape has the number of runs before each boundary.


class Tokenizer:
    def __init__(
        self, language: str | None, tokenized: bool = False, lowercase: bool = False, keep_spaces: bool = False
    ) -> None:
        self.language = language
        self.tokenized = tokenized
        self.lowercase = lowercase
        self.keep_spaces = keep_spaces
        self.answers: MosesAnswers | None = None
        self._cuts = lru_cache(_CACHED_SHAPES)(self._moses_cuts)

    def words(self, line: str) -> list[str]:
        line = unicodedata.normalize("NFC", line.lower() if self.lowercase else line)
        if self.keep_spaces:
            line = _INDENTATION.sub(lambda blanks: f" {blanks[0].translate(_BLANKS)} ", line.rstrip())
        return line.split()

    def tokens(self, word: str) -> list[str]:
        """Give the tokens of one word. They do not depend on its neighbours, so each distinct word is cut only once."""
        if word.isascii() and word.isalnum() and len(word) <= MAX_TOKEN_CHARACTERS:
            return [word]
        return with_joiners(self.pieces(word))

    def pieces(self, word: str) -> list[str]:
        """Give the tokens of one word, without their joiners."""
        return [
            piece[start : start + MAX_TOKEN_CHARACTERS]
            for piece in ([word] if self.tokenized or ord(word[0]) in _UNBLANKS else self._moses_pieces(word))
            for start in range(0, len(piece), MAX_TOKEN_CHARACTERS)
        ]

    def _moses_pieces(self, word: str) -> list[str]:
        """Words of one shape, such as `l'homme,` and `d'abord,`, are cut at the same places."""
        if len(word) > MAX_TOKEN_CHARACTERS and _DOTS.search(word):  # Moses takes quadratic time over these.
            return [
                piece
                for part in _DOTS.split(word)
                if part
                for piece in ([part] if _DOTS.match(part) else self._moses_pieces(part))
            ]
        runs = _RUN.findall(word)
        shape = "".join([_FIRST_KINDS.get(run[0], run) + (_KINDS[run[1]] if run[1:] else "") for run in runs])
        if "." in word and not self._abbreviations.isdisjoint(_ALPHANUMERIC_RUN.findall(f"{word} {shape}")):
            shape = word.replace("’", "'")
        return ["".join(runs[start:end]) for start, end in pairwise(self._cuts(shape))]

    def common_answers(self) -> MosesAnswers:
        shapes = map("".join, [*product(_OPENERS, _STEMS), *product(["", *_STEMS], _CLOSERS), *"-–—«…/&"])
        return self.answers or MosesAnswers(self._abbreviations, {shape: self._cuts(shape) for shape in shapes})

    def _moses_cuts(self, shape: str) -> list[int]:
        if self.answers and shape in self.answers.cuts:
            return self.answers.cuts[shape]
        # Its rules for quotes and commas look at both neighbours, so the word needs some.
        tokens = self._moses.tokenize(f"| {shape} |", escape=False)[1:-1]
        if "".join(tokens) != shape:  # It drops control characters and rewrites DOTMULTI.
            tokens = [shape]
        return list(accumulate((len(_RUN.findall(token)) for token in tokens), initial=0))

    @cached_property
    def _abbreviations(self) -> frozenset[str]:
        if self.answers:
            return self.answers.abbreviations
        return frozenset(_ALPHANUMERIC_RUN.findall(" ".join(self._moses.NONBREAKING_PREFIXES)))

    @cached_property
    def _moses(self) -> Any:
        from sacremoses import MosesTokenizer  # It is slow to import, and tokenised text never needs it.

        class FastMosesTokenizer(MosesTokenizer):  # type: ignore[misc]
            lower_case = frozenset(MosesTokenizer.IsLower)

            def islower(self, text: str) -> bool:
                """The parent class builds this set anew at every call."""
                return self.lower_case.issuperset(text)

        return FastMosesTokenizer(self.language or "und")


def with_joiners(pieces: Sequence[str]) -> list[str]:
    """The joiner goes on the punctuation, so that a word is the same token wherever it stands."""
    tokens = [escape_reserved(piece) for piece in pieces]
    for right in range(1, len(pieces)):
        if pieces[right][0].isalnum() and not pieces[right - 1][-1].isalnum():
            tokens[right - 1] += JOINER
        else:
            tokens[right] = JOINER + tokens[right]
    return tokens


def detokenize(tokens: Iterable[str]) -> str:
    text = _JOINT.sub("", " ".join(filter(None, tokens)))
    for literal, stand_in in _STAND_INS.items():
        text = text.replace(stand_in, literal)
    return _KEPT_BLANKS.sub(lambda blanks: blanks[1].replace(" ", "").translate(_UNBLANKS), text)


def escape_reserved(piece: str) -> str:
    for literal, stand_in in _STAND_INS.items():
        piece = piece.replace(literal, stand_in)
    return piece
