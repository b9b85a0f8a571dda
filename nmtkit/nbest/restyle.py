"""Rewriting text in the style of a model's training text. Any other style gets scores that are wrong, in silence."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

from nmtkit.text.casing import likeliest_case
from nmtkit.text.processor import LanguageProcessor
from nmtkit.text.style import ESCAPES, FIRST_LETTER, Style, escape, unescape, unmarked, unmarking_steps
from nmtkit.text.tokenizer import Tokenizer, detokenize

_WORD = re.compile(r"(?<![\w&])[^\W\d_]+")  # It does not match the name of an escape.
# Moses joins "l' eau" and "it 's" only if it is told the language, and "l ’ eau" never.
_SPLIT_APOSTROPHE = re.compile(r"(?<=\w)(?:' | '| ’ )(?=\w)")


def knows_marks(side: LanguageProcessor) -> bool:
    """Whether the model was trained on text that still had another system's subword marks or factors."""
    return any(mark in token for token in side.vocabulary.tokens[:30] for mark in ("@@", "▁", "|"))


class Restyler:
    """It rewrites lines from their own style to the `wanted` one, which is that of one side of a model."""

    def __init__(self, lines: Sequence[str], wanted: Style, side: LanguageProcessor) -> None:
        self.side = side
        unmarking = {} if knows_marks(side) else unmarking_steps(lines)
        self.given = given = Style.of_text(unmarked(lines) if unmarking else lines)
        cases = given.case, wanted.case
        escapable = any(not ESCAPES.keys().isdisjoint(line) for line in lines)
        steps: dict[str, tuple[bool, Callable[[str], str]]] = {
            "unescaped": (given.escaped and not wanted.escaped, unescape),
            "recased": (given.case == "lowercased" != wanted.case, self._recase),
            "truecased": (cases == ("natural", "truecased"), partial(self._recase, words=1)),
            "capitalised": (given.case != "natural" == wanted.case, self._capitalize),
            "lowercased": (given.case != "lowercased" == wanted.case, str.lower),
            "detokenised": (given.tokenized and not wanted.tokenized, self._detokenize),
            "tokenised": (wanted.tokenized and not given.tokenized, self._tokenize),
            "escaped": (wanted.escaped and not given.escaped and escapable, escape),
        }
        self.steps = unmarking | {name: step for name, (needed, step) in steps.items() if needed}
        self._likeliest_case = lru_cache(1 << 17)(partial(likeliest_case, side=side))

    def __call__(self, line: str) -> str:
        for step in self.steps.values():
            line = step(line)
        return line

    def _recase(self, line: str, words: int = 0) -> str:
        return _WORD.sub(lambda match: self._likeliest_case(match[0].lower()), line, count=words)

    def _capitalize(self, line: str) -> str:
        return FIRST_LETTER.sub(lambda match: match[1] + match[2].upper(), line)

    def _detokenize(self, line: str) -> str:
        if "'" in line or ("’" in line and "‘" not in line):
            line = _SPLIT_APOSTROPHE.sub(lambda match: match[0].strip(), line)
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
