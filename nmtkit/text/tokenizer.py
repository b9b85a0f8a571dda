"""Moses' token boundaries, without Moses' loss of information.

A word is what whitespace separates. Where a word is cut into tokens, one of the two gets a joiner, so that
detokenising needs no rules: `l'homme.` is `l'￭ homme ￭.`. Subwords are joined in the same way.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from typing import Any

JOINER = "￭"
MAX_TOKEN_CHARACTERS = 100  # BPE takes time quadratic in a token's length

# Two strings have a meaning of their own: ours, and subword-nmt's end of word. In users' text they are replaced
# with characters that NFC always rewrites, and which therefore cannot be text themselves.
_STAND_INS = {JOINER: "\u2329", "</w>": "\u232a"}
_JOINT = re.compile(f" ?{JOINER}+ ?")


class Tokenizer:
    def __init__(self, language: str | None, tokenized: bool = False, lowercase: bool = False) -> None:
        self.language = language
        self.tokenized = tokenized
        self.lowercase = lowercase

    def words(self, line: str) -> list[str]:
        return unicodedata.normalize("NFC", line.lower() if self.lowercase else line).split()

    def tokens(self, word: str) -> list[str]:
        """The tokens of one word. They do not depend on its neighbours, so each distinct word is cut only once."""
        plain = self.tokenized or (word.isascii() and word.isalnum())
        pieces = [
            piece[start : start + MAX_TOKEN_CHARACTERS]
            for piece in ([word] if plain else self._moses_pieces(word))
            for start in range(0, len(piece), MAX_TOKEN_CHARACTERS)
        ]
        tokens = [_escape(piece) for piece in pieces]
        for right in range(1, len(pieces)):
            # The joiner goes on the punctuation, so that a word is the same token wherever it stands.
            if pieces[right][0].isalnum() and not pieces[right - 1][-1].isalnum():
                tokens[right - 1] += JOINER
            else:
                tokens[right] = JOINER + tokens[right]
        return tokens

    def _moses_pieces(self, word: str) -> list[str]:
        straight = word.replace("’", "'")  # Moses knows only the straight apostrophe
        # Its rules for quotes and commas look at both neighbours, so the word needs some.
        tokens = self._moses.tokenize(f"| {straight} |", escape=False)[1:-1]
        if "".join(tokens) != straight:  # it drops control characters and rewrites DOTMULTI
            return [word]
        pieces, start = [], 0
        for token in tokens:
            pieces.append(word[start : start + len(token)])
            start += len(token)
        return pieces

    @cached_property
    def _moses(self) -> Any:
        from sacremoses import MosesTokenizer  # slow to import, and tokenised text never needs it

        return MosesTokenizer(self.language or "und")


def detokenize(tokens: Iterable[str]) -> str:
    text = _JOINT.sub("", " ".join(tokens))
    for literal, stand_in in _STAND_INS.items():
        text = text.replace(stand_in, literal)
    return text


def _escape(piece: str) -> str:
    for literal, stand_in in _STAND_INS.items():
        piece = piece.replace(literal, stand_in)
    return piece
