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
MIN_ENDING = 0.004  # of the lines of training, from which a model is taken to have learnt a final mark
MAX_BARE_ENDS = 0.2  # of those lines, above which it is taken to have learnt that a line may have none


def is_final_mark(unit: object) -> bool:
    """For a token, or for anything else that stands among tokens."""
    return isinstance(unit, str) and bool(unit.strip(JOINER)) and not unit.strip(JOINER + FINAL_MARKS)


def common_endings(lines: Sequence[str]) -> tuple[str, ...]:
    """The marks that these lines commonly end in, the commonest first. If many have none, any ending will do."""
    ends = Counter(last if (last := line.rstrip(CLOSERS + " ")[-1:]) in FINAL_MARKS else "" for line in lines)
    if ends.pop("", 0) > MAX_BARE_ENDS * len(lines):
        return ("",)
    return tuple(mark for mark, count in ends.most_common() if count >= MIN_ENDING * len(lines))


def likely_endings(vocabulary: Vocabulary) -> tuple[str, ...]:
    """For a model of format 1 or 2. Where nearly every line ends in a stop, that is among the commonest tokens."""
    ranks = {mark: min(vocabulary.rank(mark), vocabulary.rank(JOINER + mark)) for mark in STOPS + "?!？！"}
    marks = sorted((mark for mark in ranks if ranks[mark] < min(200, len(vocabulary) / 4)), key=ranks.__getitem__)
    return tuple(marks) if marks and marks[0] in STOPS and ranks[marks[0]] < 8 else ("",)


def ending_tokens(mark: str, processor: TextProcessor) -> tuple[str, str]:
    """A final mark as the source's token, and as the one that the target's script has for it."""
    source, target = processor.source.vocabulary, processor.target.vocabulary
    alike = next((marks for marks in (STOPS, "?？؟", "!！") if mark in marks), mark)
    return source.usual_spacing(mark), min(map(target.usual_spacing, alike), key=target.rank)
