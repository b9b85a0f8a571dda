"""Rewriting text in the style of a model's training text. Any other style gets scores that are wrong, in silence."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any

from nmtkit.text.codec import Side
from nmtkit.text.style import ESCAPES, FIRST_LETTER, Style, escape, unescape
from nmtkit.text.tokenizer import JOINER, Tokenizer, detokenize

CAPITAL_HANDICAP = 8  # on its rank in frequency: many a word has its capital only from starting sentences

_WORD = re.compile(r"[^\W\d_]+")


def style_of_model(side: Side) -> Style:
    """What its vocabulary shows. That is in order of frequency, and marks the punctuation that touched a word."""
    ids, never = side.vocabulary.ids, len(side.vocabulary)
    tokenized = side.tokenizer.tokenized or ids.get(".", never) < ids.get(f"{JOINER}.", never)
    escaped = tokenized and not {"'", '"'} & ids.keys() and any(token.startswith("&") for token in ids)
    return Style(tokenized, escaped, "lowercased" if "".join(ids).islower() else "natural")


class Restyler:
    """From the style of some sample lines to that of one side of a model."""

    def __init__(self, sample: Sequence[str], side: Side) -> None:
        self.side = side
        self.given = given = Style.of_text(sample)
        wanted = style_of_model(side)
        steps: dict[str, tuple[bool, Callable[[str], str]]] = {
            "unescaped": (given.escaped, unescape),
            "recased": (given.case == "lowercased" and wanted.case == "natural", self._recase),
            "detokenised": (given.tokenized and not wanted.tokenized, self._detokenize),
            "tokenised": (wanted.tokenized and not given.tokenized, self._tokenize),
            # A tokenised corpus may well be truecased, and a vocabulary does not tell.
            "capitalised": (given.case != "natural" == wanted.case and not wanted.tokenized, self._capitalize),
            "lowercased": (wanted.case == "lowercased" != given.case, str.lower),
            "escaped": (wanted.escaped and not (given.escaped or set(ESCAPES).isdisjoint("".join(sample))), escape),
        }
        if given.escaped and wanted.escaped:
            del steps["unescaped"]
        self.steps = {name: step for name, (needed, step) in steps.items() if needed}
        self._likeliest_case = lru_cache(1 << 17)(self._likeliest_case_of)

    def __call__(self, line: str) -> str:
        for step in self.steps.values():
            line = step(line)
        return line

    def _recase(self, line: str) -> str:
        return _WORD.sub(lambda match: self._likeliest_case(match[0]), line)

    def _likeliest_case_of(self, word: str) -> str:
        """The form that the model spells in the fewest subwords, or, as one subword, has seen far more often."""

        def rarity(form: str) -> tuple[bool, int, int]:
            ids = self.side.encode_token(form)
            rank = ids[0] * (1 if form == word else CAPITAL_HANDICAP) if len(ids) == 1 else 0
            return self.side.decode(ids) != form, len(ids), rank

        return min((word, word.capitalize(), word.upper()), key=rarity)

    def _capitalize(self, line: str) -> str:
        return FIRST_LETTER.sub(lambda match: match[1] + match[2].upper(), line)

    def _detokenize(self, line: str) -> str:
        return str(self._detokenizer.detokenize(line.split(), unescape=False))

    def _tokenize(self, line: str) -> str:
        tokenizer = self._raw_tokenizer
        return " ".join(detokenize([token]) for word in tokenizer.words(line) for token in tokenizer.tokens(word))

    @cached_property
    def _raw_tokenizer(self) -> Tokenizer:
        return Tokenizer(self.side.tokenizer.language)

    @cached_property
    def _detokenizer(self) -> Any:
        from sacremoses import MosesDetokenizer

        return MosesDetokenizer(self.side.tokenizer.language or "und")
