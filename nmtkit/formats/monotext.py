"""Pairs made from one text: each line with itself, or with the lines before it."""

from collections import deque
from collections.abc import Iterable, Iterator

from nmtkit.files import TextFile, aligned_lines
from nmtkit.formats.bitext import Bitext
from nmtkit.formats.markup import SOURCE
from nmtkit.formats.segments import Segments

TURN_MARK = " ⏎ "


def as_context(lines: Iterable[str]) -> str:
    return TURN_MARK.join(lines)


def monotext(file: TextFile, context: int, language: str | None) -> Bitext:
    lines = (line for (line,) in aligned_lines(Segments(file, SOURCE)))
    pairs = _following(lines, context) if context else ((line, line) for line in lines if line.strip())
    return Bitext(str(file), pairs, (language, language))


def _following(lines: Iterable[str], context: int) -> Iterator[tuple[str, str]]:
    """A blank line ends a dialogue, a stanza or a function."""
    before: deque[str] = deque(maxlen=context)
    for line in lines:
        if not line.strip():
            before.clear()
            continue
        if before:
            yield as_context(before), line
        before.append(line)
