"""From a model's output to a translation that has its source's placeholders, letter case and final marks.

The model writes the placeholders, and any that it leaves out go where its attention points. Tags always do: a model
that is shown them puts them no better, and translates the words worse.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtkit.text.casing import LETTERS, likeliest_case
from nmtkit.text.endings import CLOSERS, is_final_mark
from nmtkit.text.pipeline import Sentence
from nmtkit.text.placeholders import Placeholder, locate
from nmtkit.text.processor import Task, TextProcessor
from nmtkit.text.scripts import CASED, UNSPACED
from nmtkit.text.slots import Slot, SlotOrder
from nmtkit.text.tokenizer import JOINER, detokenize, escape_reserved
from nmtkit.text.vocabulary import UNK
from nmtkit.text.words import SHOUT_CLOSE, SHOUT_OPEN, Unit

AttentionMatrix = NDArray[np.floating]  # [T, S]. Both are in reading order.

_ALPHANUMERIC = re.compile(f"[{CASED}0-9]")


class Restored(NamedTuple):
    tokens: list[str]  # Each id has its text, with joiners.
    inserted: Sequence[str] = ()  # The model did not place these placeholders itself.


class _Item(NamedTuple):
    unit: str | Slot
    step: int  # It is, or stands beside, the token of this step of the model's output.


def needs_attention(ids: Sequence[int], source: Sentence) -> bool:
    """Whether it is in doubt where a placeholder goes, or which source word an unknown token stands for."""
    tokens = [slot.token for slot in source.slots]
    if None in tokens or not tokens.count(UNK) == ids.count(UNK) <= 1:
        return True
    return any(ids.count(token) < tokens.count(token) for token in tokens)


def restore(
    ids: Sequence[int],
    source: Sentence,
    processor: TextProcessor,
    attention: AttentionMatrix | None,
    given: Sequence[Unit] = (),
) -> Restored:
    """Restore a translation's `ids` [T], which are in reading order. Its first tokens may be `given` by the user."""
    tokens = [processor.target.vocabulary.tokens[index] for index in ids]
    items: list[_Item] = []
    inserted: list[Slot] = []
    if source.slots or given or UNK in ids:
        items = _placed(ids, source, tokens, attention, given)
        if processor.settings.task == Task.GENERATE:  # A summary need not have all that its source does.
            inserted = _insert(
                items, [s for s in source.slots if s.placeholder.kind == "term"], source, attention, len(given)
            )
        else:
            inserted = _insert(items, source.slots, source, attention, len(given))
            inserted += _enclose(items, source, processor, attention, len(given))
            _sort_fields(items)
    units: list[Unit] = [unit if isinstance(unit, str) else unit.placeholder for unit, _ in items] or [*tokens]
    fixed = sum(step < len(given) for _, step in items)
    _restore_case(units, source, processor, fixed)
    ending = _remove_ending(units, source, processor, fixed)
    if items:
        tokens = [""] * len(ids)
        for text, (_, step) in zip(_spaced(units), items, strict=True):
            tokens[step] = f"{tokens[step]} {text}" if tokens[step] and text else tokens[step] or text
    else:
        tokens = [unit for unit in units if isinstance(unit, str)]
    if ending:
        tokens[-1] = f"{tokens[-1]} {ending}".lstrip()
    return Restored(tokens, [slot.placeholder.text for slot in inserted if slot.placeholder.text])


def _placed(
    ids: Sequence[int], source: Sentence, tokens: list[str], attention: AttentionMatrix | None, given: Sequence[Unit]
) -> list[_Item]:
    """Give the output, with a slot for each token that stands for one."""
    order = SlotOrder(source.slots)
    units = list[str | Slot](tokens)
    unused = [slot for slot in source.slots if slot.token is not None]
    for step, unit in enumerate(given):
        slot = next((slot for slot in unused if slot.placeholder == unit), None)
        units[step] = slot or (unit if isinstance(unit, str) else escape_reserved(unit.text))
        unused = [other for other in unused if other is not slot]
    for step, index in enumerate(ids[len(given) :], len(given)):
        if index == UNK and (unknown := [slot for slot in unused if slot.token == UNK]):
            looked = 0 if attention is None else int(attention[step, [slot.position for slot in unknown]].argmax())
            units[step] = unused.pop(unused.index(unknown[looked]))
        elif index == UNK and attention is not None:  # A whole-word model lacks the word, so the source's serves.
            units[step] = escape_reserved(source.words[source.word_of[int(attention[step].argmax())]])
        elif index in order.tokens and index != UNK:
            alike = [slot for slot in unused if slot.token == index]
            expected = order.options(ids[:step]).get(index)
            units[step] = unused.pop(unused.index(expected if expected in alike else alike[0])) if alike else ""
    return [_Item(unit, step) for step, unit in enumerate(units)]


def _insert(
    items: list[_Item], slots: Sequence[Slot], source: Sentence, attention: AttentionMatrix | None, fixed: int
) -> list[Slot]:
    """Put each missing placeholder after the word that looked at it most, and never before the `fixed` tokens."""
    present = {id(unit) for unit, _ in items}
    missing = [slot for slot in slots if id(slot) not in present and not slot.placeholder.is_tag]
    steps = items[-1].step + 1
    for slot in missing:
        looked = int(_attention(attention, steps, source)[:, slot.position].argmax()) if slot.position else -1
        lettered = [
            at for at, (unit, _) in enumerate(items) if not isinstance(unit, str) or any(map(str.isalnum, unit))
        ]
        last = lettered[-1] + 1 if lettered else 0
        gaps = (
            at
            for at in _gaps(items)
            if at <= last and (items[at - 1].step >= max(looked, fixed - 1) if at else looked < 0 == fixed)
        )
        at = next((at for at in gaps if not at or not _touches(items[at - 1].unit, -1)), max(last, fixed))
        items.insert(at, _Item(slot, items[max(0, at - 1)].step))
    return missing


def _enclose(
    items: list[_Item], source: Sentence, processor: TextProcessor, attention: AttentionMatrix | None, fixed: int
) -> list[Slot]:
    """Put each pair of tags around the words that looked most between the two. Gives those placed by a guess."""
    tags = [slot for slot in source.slots if slot.placeholder.is_tag]
    if not tags:
        return []
    if given := detokenize(unit for unit, step in items if step < fixed and isinstance(unit, str)):
        had = locate(given, [slot.placeholder for slot in tags]).placeholders
        if had:  # The prefix has begun them, so the others follow in their own order.
            items += [_Item(slot, items[-1].step) for slot in tags[len(had) :]]
            return tags[len(had) :]
    rows = _attention(attention, items[-1].step + 1, source)
    pairs = []
    opened = list[Slot]()
    for slot in tags:
        if slot.placeholder.kind == "open":
            opened.append(slot)
        else:
            pairs.append((len(opened), opened.pop(), slot, opened[-1] if opened else None))
    for _, opening, closing, parent in sorted(pairs, key=lambda pair: pair[0]):
        inside = range(opening.position, closing.position)
        masses = rows[:, opening.position : closing.position].sum(1)
        mass = [masses[step] if isinstance(unit, str) else 9 if unit.position in inside else -9 for unit, step in items]
        start, end = _best_stretch(items, mass, parent, fixed)
        if closing.position and is_final_mark(processor.source.vocabulary.tokens[source.ids[closing.position - 1]]):
            end += end < len(items) and is_final_mark(items[end].unit)  # The source has its punctuation inside.
        items.insert(end, _Item(closing, items[max(0, end - 1)].step))
        items.insert(start, _Item(opening, items[start].step))
    return tags if attention is None else []


def _best_stretch(items: list[_Item], mass: list[float], parent: Slot | None, fixed: int) -> tuple[int, int]:
    """Give the whole words with the most attention, directly inside `parent` and around no other tag."""
    threshold = min(1.0, max(each for each, item in zip(mass, items, strict=True) if not _is_tag(item))) / 2
    words = []
    opened = list[str | Slot]()
    fallback = len(items)
    for start, end in pairwise(_gaps(items)):
        unit = items[start].unit
        if not isinstance(unit, str) and unit.placeholder.is_tag:
            fallback = start if opened and opened[-1] is parent and unit.placeholder.kind == "close" else fallback
            opened = [*opened, unit] if unit.placeholder.kind == "open" else opened[:-1]
        elif (opened[-1] if opened else None) is parent and items[start].step >= fixed:
            words.append((start, end, sum(mass[start:end]) / (end - start) - threshold))
    best = (-np.inf, fallback, fallback)
    run = (0.0, 0, -1)
    for start, end, gain in words:
        run = (run[0] + gain, run[1], end) if run[0] > 0 and run[2] == start else (gain, start, end)
        # An example is `l'`.
        elided = _touches(items[end - 1].unit, -1) and not UNSPACED.search(str(items[end - 1].unit))
        if not elided and any(not isinstance(unit, str) or any(map(str.isalnum, unit)) for unit, _ in items[start:end]):
            best = max(best, run)
    return best[1], best[2]


def _attention(attention: AttentionMatrix | None, steps: int, source: Sentence) -> AttentionMatrix:
    """A model with no attention is taken to keep the order of the source."""
    if attention is not None:
        return attention
    distances = np.linspace(0, len(source.ids) - 1, steps)[:, None] - np.arange(len(source.ids))
    return np.exp(-2 * np.abs(distances))


def _gaps(items: Sequence[_Item]) -> list[int]:
    """Give the places between items that are not inside a word."""

    def inside_word(left: str | Slot, right: str | Slot) -> bool:
        if not (isinstance(left, str) and isinstance(right, str) and (_touches(left, -1) or _touches(right, 0))):
            return False
        letters = left.strip(JOINER)[-1:] + right.strip(JOINER)[:1]
        return len(letters) < 2 or (letters.replace("-", "a").isalnum() and not UNSPACED.search(letters))

    return [0, *(at for at, (a, b) in enumerate(pairwise(items), 1) if not inside_word(a.unit, b.unit)), len(items)]


def _touches(unit: str | Slot, side: int) -> bool:
    return isinstance(unit, str) and bool(unit) and unit[side] == JOINER


def _is_tag(item: _Item) -> bool:
    return not isinstance(item.unit, str) and item.unit.placeholder.is_tag


def _sort_fields(items: list[_Item]) -> None:
    fields = [
        (at, unit) for at, (unit, _) in enumerate(items) if not isinstance(unit, str) and unit.placeholder.ordered
    ]
    for (at, _), slot in zip(fields, sorted((slot for _, slot in fields), key=lambda slot: slot.position), strict=True):
        items[at] = items[at]._replace(unit=slot)


def _restore_case(units: list[Unit], source: Sentence, processor: TextProcessor, fixed: int) -> None:
    shouting = source.case == "upper"
    for at, unit in enumerate(units if shouting or source.slots else ()):
        if unit in (SHOUT_OPEN, SHOUT_CLOSE):
            shouting = unit == SHOUT_OPEN
            units[at] = ""
        elif shouting and isinstance(unit, str) and at >= fixed:
            units[at] = unit.upper()
    if source.case not in ("capital", "small") or fixed:
        return
    for at, unit in enumerate(units):
        if isinstance(unit, str) and (letters := LETTERS.search(unit)):
            if source.case == "capital" or _may_be_small(units[at:], processor):
                first = letters[0][0].upper() if source.case == "capital" else letters[0][0].lower()
                units[at] = unit[: letters.start()] + first + unit[letters.start() + 1 :]
            return
        if any(map(str.isalnum, unit)) if isinstance(unit, str) else not unit.is_tag:
            return


def _may_be_small(units: Sequence[Unit], processor: TextProcessor) -> bool:
    """A name keeps its capital, and so do the English `I` and a German noun."""
    word = LETTERS.findall(detokenize(unit if isinstance(unit, str) else "-" for unit in units[:8]))[0]
    suspect = word in processor.source.vocabulary.ids or processor.settings.target_language in ("de", "lb")
    return not word[1:].isupper() and (not suspect or likeliest_case(word, processor.target).islower())


def _remove_ending(units: list[Unit], source: Sentence, processor: TextProcessor, fixed: int) -> str:
    """Where the model was shown another ending than the user's, remove its own. Give the user's, as a token."""
    if source.ending is None:
        return ""
    marks = []
    for at in reversed(range(fixed, len(units))):
        unit = units[at]
        if is_final_mark(unit):
            marks.append(at)
        elif unit.strip(JOINER + CLOSERS) if isinstance(unit, str) else unit.kind != "close":
            break
    if any(unit.strip(JOINER) if isinstance(unit, str) else True for at, unit in enumerate(units) if at not in marks):
        for at in marks:
            units[at] = ""
    mark = source.ending[:1]  # French has a space before these four, and no language has before the others.
    spaced = mark in tuple(":;!?") and processor.target.vocabulary.usual_spacing(mark) == mark
    return source.ending and (source.ending if spaced or processor.settings.tokenized else JOINER + source.ending)


def _spaced(units: list[Unit]) -> list[str]:
    """Give each unit as a token. A placeholder touches its neighbours as it did in the source."""
    texts = [unit if isinstance(unit, str) else escape_reserved(unit.text) for unit in units]
    shown = [at for at, text in enumerate(texts) if text]
    for left, right in pairwise(shown):
        a = units[left]
        b = units[right]
        if isinstance(a, str) and isinstance(b, str):
            continue
        joined = _touching(a, b, JOINER in (texts[left][-1:], texts[right][:1]))
        texts[left], texts[right] = texts[left].rstrip(JOINER) + JOINER * joined or JOINER, texts[right].lstrip(JOINER)
    return texts


def _touching(a: Unit, b: Unit, by_model: bool) -> bool:
    if isinstance(a, Placeholder) and a.kind == "open":
        return a.glued[1]
    if isinstance(b, Placeholder) and b.kind == "close":
        return b.glued[0]
    for placeholder, other, side in (a, b, 1), (b, a, 0):
        if isinstance(placeholder, str):
            continue
        if placeholder.is_tag:
            if not placeholder.glued[1 - side]:  # As in `<b>Note: </b>this`, the space is inside the tag.
                return placeholder.glued[side]
        elif placeholder.kind != "number":
            text = other.strip(JOINER) if isinstance(other, str) else "" if other.is_tag else other.text
            if text and _ALPHANUMERIC.match(text[side - 1]):
                return placeholder.glued[side]
    return by_model
