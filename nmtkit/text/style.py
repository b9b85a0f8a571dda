"""The ways in which one sentence can be written. SMT systems tokenise, escape, and lowercase or truecase their text."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

Case = Literal["natural", "truecased", "lowercased"]  # Truecased text has no capital merely for starting a sentence.

SAMPLE_LINES = 2000
ESCAPES = {
    "&": "&amp;", "|": "&#124;", "<": "&lt;", ">": "&gt;", "'": "&apos;", '"': "&quot;", "[": "&#91;", "]": "&#93;",
}  # fmt: skip
_UNESCAPES = {escaped: character for character, escaped in ESCAPES.items()}
_ESCAPED = re.compile("|".join(_UNESCAPES))
_DETACHED = re.compile(r" [.,](?!\S)")
_ATTACHED = re.compile(r"[^\s.][.,](?!\S)")
_SUBWORD_MARK = re.compile(r"(?<=\S)@@(?: |$)")
_FACTORED = re.compile(r"([^\s|]+)(?:\|[^\s|]+)+")
_OTHER_SPACE = re.compile(r"[^\S \t\n\r\f\v]")
FIRST_LETTER = re.compile(rf"^((?:{_ESCAPED.pattern}|\W)*+)([^\W\d_])")


@dataclass(frozen=True)
class Style:
    tokenized: bool = False
    escaped: bool = False
    case: Case = "natural"

    @classmethod
    def of_text(cls, lines: Sequence[str]) -> "Style":
        lines = lines[:: 1 + len(lines) // SAMPLE_LINES]
        text = "\n".join(lines)
        escapes = _ESCAPED.findall(text)
        # Text with no full stop or comma may still show Moses' hand, by its escapes for quotes.
        detached = len(_DETACHED.findall(text))
        attached = len(_ATTACHED.findall(text))
        tokenized = detached >= attached and bool(detached or {"&apos;", "&quot;"} & set(escapes))
        return cls(tokenized, tokenized and bool(escapes), _case(lines))

    def __str__(self) -> str:
        traits = ["tokenised" if self.tokenized else "raw", "escaped" * self.escaped]
        return ", ".join(filter(None, [*traits, self.case if self.case != "natural" else ""]))


def join_subwords(line: str) -> str:
    """Join the subwords of subword-nmt, as in `skate@@ board`, or of SentencePiece, as in `▁skate board`."""
    if line.startswith("▁"):
        return line.replace(" ", "").replace("▁", " ").strip()
    return _SUBWORD_MARK.sub("", line) if "@@" in line else line


def strip_factors(line: str) -> str:
    """Remove the factors that Moses writes after every word, as in `das|ART`."""
    return _FACTORED.sub(r"\1", line)


def has_subwords(lines: Sequence[str]) -> bool:
    """A stray `@@` is only text."""
    marked = sum(join_subwords(line) != line for line in lines[:SAMPLE_LINES])
    return marked > 1 and 20 * marked > len(lines[:SAMPLE_LINES])


def has_factors(lines: Sequence[str]) -> bool:
    words = " ".join(lines[:SAMPLE_LINES]).split()
    return len(words) > 1 and sum(map(bool, map(_FACTORED.fullmatch, words))) > 0.9 * len(words)


def unmarking_steps(lines: Sequence[str]) -> dict[str, Callable[[str], str]]:
    """Give the steps that turn a decoder's input or references back into words."""
    steps = {"stripped of factors": (has_factors, strip_factors), "joined": (has_subwords, join_subwords)}
    return {name: step for name, (needed, step) in steps.items() if needed(lines)}


def unmarked(lines: Sequence[str]) -> Sequence[str]:
    for step in unmarking_steps(lines).values():
        lines = list(map(step, lines))
    return lines


def with_ascii_spaces(line: str) -> str:
    """multi-bleu.perl reads bytes, so a no-break space is part of a word. It gets a stand-in that no file holds."""
    return _OTHER_SPACE.sub(lambda space: f"\0{ord(space[0]):x}", line)


def unescape(text: str) -> str:
    return _ESCAPED.sub(lambda match: _UNESCAPES[match[0]], text) if "&" in text else text


def escape(text: str) -> str:
    return text.translate(str.maketrans(ESCAPES))


def _case(lines: Sequence[str]) -> Case:
    initials = [match[2] for match in map(FIRST_LETTER.match, lines) if match]
    if sum(map(str.islower, initials)) <= len(initials) / 2:
        return "natural"
    return "lowercased" if "".join(lines).islower() else "truecased"
