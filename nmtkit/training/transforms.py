"""The transforms of augmentation. Each teaches a model something that people write and that clean corpora lack.

A transform takes a pair and gives the pairs to train on in its place. To add one, write a function, and give it a row
in `TRANSFORMS` and a field in `AugmentationConfig`.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

from nmtkit.text.endings import ending_tokens, is_final_mark
from nmtkit.text.pipeline import TextPipeline
from nmtkit.text.placeholders import Kind, Placeholder
from nmtkit.text.tokenizer import JOINER, detokenize
from nmtkit.text.words import Unit
from nmtkit.training.lexicon import Lexicon, Links

ATTEMPTS = 8  # It makes this many attempts to find a phrase whose translation is clear.


class Example(NamedTuple):
    source: list[Unit]
    target: list[Unit]


class Context(NamedTuple):
    pipeline: TextPipeline
    lexicon: Lexicon
    random: Random
    draw: Callable[[], Example]  # It draws another pair of the corpus.


class Phrase(NamedTuple):
    source: slice
    target: slice


_Edit = tuple[Phrase, Placeholder]
_KINDS: tuple[Kind, ...] = "term", "term", "name", "name", "code", "number", "symbol"
# These are the most words in a phrase that gets a placeholder of each kind.
_LENGTHS = {"name": (1, 3), "code": (1, 3), "symbol": (1, 1, 4)}


def joined(example: Example, context: Context) -> list[Example]:
    """Put two sentences on a line, so that a boundary which the splitter misses costs nothing."""
    if not all(is_final_mark(side[-1]) for side in example):
        return [example]
    other = context.draw()
    if context.random.random() < 0.2:
        other = case(other, context)[0]
    return [Example(example.source + other.source, example.target + other.target)]


def fragments(example: Example, context: Context) -> list[Example]:
    """Add one of the pair's words or phrases alone, as in a heading, a label or a dictionary."""
    random = context.random
    phrases = _phrases(example, context.lexicon.links(*example), random, random.choice((1, 1, 3, 6)))
    candidates = (Example(example.source[source], example.target[target]) for source, target in phrases)
    # Short words are mostly function words, with which a fragment seldom ends.
    fragment = next(
        (each for each in candidates if all(_is_word(side[-1], 4) and _is_word(side[0], 1) for side in each)), None
    )
    if not fragment:
        return [example]
    if random.random() < 0.3:
        fragment = _recased(fragment, str.capitalize, context)
    return [example, _completed(fragment, context)]


def placeholders(example: Example, context: Context) -> list[Example]:
    """Put placeholders in the place of some words and their translations, or beside them."""
    if not context.pipeline.numbered:
        return [example]
    random = context.random
    links = context.lexicon.links(*example)
    edits = list[_Edit]()
    for _ in range(random.choice((1, 1, 2, 3))):
        kind = random.choice(_KINDS)
        for source, target in _phrases(example, links, random, random.choice(_LENGTHS.get(kind, (1,)))):
            words = example.source[source]
            translation = example.target[target]
            if not all(isinstance(unit, str) for unit in words + translation):
                continue
            text = detokenize(unit for unit in translation if isinstance(unit, str))
            precedes = links.get(source.stop) == target.stop and _is_word(example.source[source.stop], len(text) + 1)
            if kind == "number":  # It stands where an article does: before a longer word, in both languages.
                fits = precedes
                text = "25"
            elif kind == "symbol" and len(words) == 1:  # Like `&amp;`, it stands for a short word between two others.
                fits = precedes and source.start - 1 in links
            elif kind == "symbol":  # Like an emoji, it follows a phrase and replaces nothing.
                fits = True
                source = slice(source.stop, source.stop)
                target = slice(target.stop, target.stop)
            else:
                fits = kind == "code" or _is_word(words[-1], 3 + (kind == "term"))
            phrase = Phrase(source, target)
            if fits and all(_apart(phrase, other) for other, _ in edits):
                edits.append((phrase, Placeholder(kind, str(len(edits)), text)))
                break
    return [_edited(example, edits)]


def case(example: Example, context: Context) -> list[Example]:
    """Put the first word in its other case. The pipeline shows the case that it finds likelier, and may be wrong."""
    first = example.source[0]
    if not isinstance(first, str) or not context.pipeline.recaser.usual(first.strip(JOINER)).islower():
        return [example]
    return [_recased(example, str.capitalize if first.islower() else str.lower, context)]


def final_punctuation(example: Example, context: Context) -> list[Example]:
    """Drop the final mark. The pipeline shows the usual one instead, so a question then ends in a full stop."""
    if not all(len(side) > 1 and is_final_mark(side[-1]) for side in example):
        return [example]
    return [_completed(Example(example.source[:-1], example.target[:-1]), context)]


TRANSFORMS: dict[str, Callable[[Example, Context], list[Example]]] = {
    "joined": joined,
    "fragments": fragments,
    "case": case,
    "final_punctuation": final_punctuation,
    "placeholders": placeholders,
}


def _phrases(example: Example, links: Links, random: Random, longest: int) -> Iterator[Phrase]:
    """Give some phrases that begin and end in linked words, and whose translations hold no word linked elsewhere."""
    starts = sorted(links)
    for _ in range(ATTEMPTS * bool(starts)):
        start = starts[int(random.random() * len(starts))]
        end = starts[bisect_left(starts, start + longest) - 1] + 1
        places = [links[i] for i in range(start, end) if i in links]
        first = min(places)
        last = max(places)
        if last - first + 1 > 1.5 * (end - start) + 1 or 3 * len(places) < 2 * (end - start):
            continue
        if any(first <= j <= last and not start <= i < end for i, j in links.items()):
            continue
        phrase = Phrase(slice(start, end), slice(first, last + 1))
        if all(_is_whole(side[at]) for side, at in zip(example, phrase, strict=True)):
            yield phrase


def _is_whole(units: list[Unit]) -> bool:
    """Whether it neither begins nor ends inside a word."""
    first = units[0]
    last = units[-1]
    return not ((isinstance(first, str) and first[0] == JOINER) or (isinstance(last, str) and last[-1] == JOINER))


def _apart(a: Phrase, b: Phrase) -> bool:
    return all(x.stop <= y.start or y.stop <= x.start for x, y in zip(a, b, strict=True)) and a != b


def _edited(example: Example, edits: list[_Edit]) -> Example:
    """Replace each phrase with its placeholder."""
    sides = [list(units) for units in example]
    for side, units in enumerate(sides):
        for phrase, placeholder in sorted(edits, key=lambda edit: (-edit[0][side].start, -edit[0][side].stop)):
            units[phrase[side]] = [placeholder]
    return Example(*sides)


def _is_word(unit: Unit, letters: int) -> bool:
    return isinstance(unit, str) and len(unit) >= letters and unit[0].isalpha() and unit[-1] != JOINER


def _completed(example: Example, context: Context) -> Example:
    """Add the final marks that the pipeline gives to text that has none."""
    if "" in context.pipeline.endings:
        return example
    marks = ending_tokens(context.pipeline.endings[0], context.pipeline.processor)
    return Example(*([*side, mark] for side, mark in zip(example, marks, strict=True)))


def _recased(example: Example, recase: Callable[[str], str], context: Context) -> Example:
    """Recase each side's first word, if its vocabulary has it whole in that form."""
    processor = context.pipeline.processor
    sides = []
    for (first, *rest), side in zip(example, (processor.source, processor.target), strict=True):
        known = isinstance(first, str) and recase(first) in side.vocabulary.ids
        sides.append([recase(first) if known and isinstance(first, str) else first, *rest])
    return Example(*sides)
