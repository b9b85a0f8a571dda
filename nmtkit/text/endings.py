"""Final marks. A model that has learnt sentences with a stop does not end one that has none, so it is shown one."""

from collections import Counter
from collections.abc import Sequence

from nmtkit.text.placeholders import CLOSE
from nmtkit.text.processor import TextProcessor
from nmtkit.text.tokenizer import JOINER
from nmtkit.text.vocabulary import Vocabulary

STOPS = ".。।։።"
FINAL_MARKS = STOPS + "!?…！？؟:;,：；，、"
CLOSERS = f"\"'’”»)]」』）{CLOSE}"
MIN_ENDING = 0.004  # A model is taken to have learnt a final mark that ends this fraction of its training lines.
# If more than this fraction has no final mark, it is taken to have learnt that a line may have none.
MAX_BARE_ENDS = 0.2


def is_final_mark(unit: object) -> bool:
    """Whether a token, or anything else that stands among tokens, is a final mark."""
    return isinstance(unit, str) and bool(unit.strip(JOINER)) and not unit.strip(JOINER + FINAL_MARKS)


def common_endings(lines: Sequence[str]) -> tuple[str, ...]:
    """Give the marks that these lines commonly end in, the commonest first. If many have none, any ending will do."""
    ends = Counter(last if (last := line.rstrip(CLOSERS + " ")[-1:]) in FINAL_MARKS else "" for line in lines)
    if ends.pop("", 0) > MAX_BARE_ENDS * len(lines):
        return ("",)
    return tuple(mark for mark, count in ends.most_common() if count >= MIN_ENDING * len(lines))


def likely_endings(vocabulary: Vocabulary) -> tuple[str, ...]:
    """Estimate the endings for a model of format 1 or 2. A stop that ends most lines is a very common token."""
    ranks = {mark: min(vocabulary.rank(mark), vocabulary.rank(JOINER + mark)) for mark in STOPS + "?!？！"}
    marks = sorted((mark for mark in ranks if ranks[mark] < min(200, len(vocabulary) / 4)), key=ranks.__getitem__)
    return tuple(marks) if marks and marks[0] in STOPS and ranks[marks[0]] < 8 else ("",)


def ending_tokens(mark: str, processor: TextProcessor) -> tuple[str, str]:
    """Give a final mark as the source's token, and as the one that the target's script has for it."""
    source = processor.source.vocabulary
    target = processor.target.vocabulary
    alike = next((marks for marks in (STOPS, "?？؟", "!！") if mark in marks), mark)
    return source.usual_spacing(mark), min(map(target.usual_spacing, alike), key=target.rank)
