"""Slots: the tokens that stand for a sentence's placeholders, and the order in which a translation may write them."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from nmtkit.text.placeholders import Placeholder
from nmtkit.text.processor import TextProcessor
from nmtkit.text.vocabulary import HINTS, SLOTS, Vocabulary
from nmtkit.text.words import Unit

_QUANTITY = re.compile(r"%[^A-Za-z]*[hlzjt]*[diu]$|[^\w%{]?\d")
_YEAR = re.compile(r"(?:1[5-9]|20)\d\d")


class Slot(NamedTuple):
    """A placeholder in a sentence."""

    placeholder: Placeholder
    position: int  # It indexes the source's ids. A tag has the position of the next token.
    token: int | None  # The model writes this id for it. A tag has none, as the model is not shown tags.


class SlotEncoder:
    def __init__(self, processor: TextProcessor, numbered: bool) -> None:
        """With `numbered`, each placeholder has a token of its own. Otherwise all are the unknown token."""
        self._processor = processor
        self._numbered = numbered
        # A model takes the unknown token for a name, so a number that it knows stands in for one that it does not.
        source = processor.source.vocabulary.ids
        target = processor.target.vocabulary.ids
        shared = (token for token in source if token.isdecimal() and token in target)
        self._numerals = [] if numbered else [token for token in shared if 12 < int(token) < 1000][:4]

    def source_ids(self, units: Sequence[Unit], first_slot: int = 0) -> tuple[list[int], list[Slot], list[int]]:
        """Give the ids, the slots, and the number of each id's unit. Slots are taken in turn, and again if need be."""
        side = self._processor.source
        ids = list[int]()
        slots = list[Slot]()
        unit_of = list[int]()
        numbers = count(first_slot)
        numerals = (numeral for numeral in self._numerals if numeral not in units)
        for number, unit in enumerate(units):
            if isinstance(unit, str):
                ids += side.encode_token(unit) if unit else ()
            elif unit.is_tag:
                slots.append(Slot(unit, len(ids), None))
            else:
                if self._numbered:
                    tokens = [SLOTS[next(numbers) % len(SLOTS)], *_hints(unit, side.vocabulary)]
                else:  # The empty string is the unknown token.
                    tokens = [next(numerals, "") if unit.kind == "number" else ""]
                slots.append(Slot(unit, len(ids), self._processor.target.vocabulary.lookup(tokens)[0]))
                ids += side.vocabulary.lookup(tokens)
            unit_of += [number] * (len(ids) - len(unit_of))
        return ids, slots, unit_of


def target_ids(units: Sequence[Unit], slots: Sequence[Slot], encode: Callable[[str], list[int]]) -> list[int]:
    """Encode a target's units. Equal placeholders take their slots in turn."""
    ids = list[int]()
    unused = list(slots)
    for unit in units:
        if isinstance(unit, str):
            ids += encode(unit)
            continue
        slot = next(slot for slot in (*unused, *slots) if slot.placeholder == unit)
        unused = [other for other in unused if other is not slot]
        ids += () if slot.token is None else (slot.token,)
    return ids


class SlotOrder:
    """It tells which slots a translation may write next: each once, and unnumbered fields in their order."""

    def __init__(self, slots: Sequence[Slot], backwards: bool = False) -> None:
        """A right-to-left model writes them `backwards`."""
        shown = [slot for slot in slots if slot.token is not None]
        self.tokens = {slot.token for slot in shown}
        # The slots that are left, and those that may come next, after each sequence of their tokens.
        self._states = {tuple[int, ...](): self._state(shown[::-1] if backwards else shown)}

    def options(self, hypothesis: Sequence[int]) -> dict[int, Slot]:
        """Give the tokens that may follow, and the slot that each then stands for."""
        tokens = tuple(filter(self.tokens.__contains__, hypothesis))
        known = len(tokens)
        while tokens[:known] not in self._states:
            known -= 1
        for end in range(known, len(tokens)):
            left, options = self._states[tokens[:end]]
            # A prefix may force a token that is not among the options.
            taken = options.get(tokens[end]) or next((slot for slot in left if slot.token == tokens[end]), None)
            self._states[tokens[: end + 1]] = self._state([slot for slot in left if slot is not taken])
        return self._states[tokens][1]

    def _state(self, left: list[Slot]) -> tuple[list[Slot], dict[int, Slot]]:
        first_field = next((slot for slot in left if slot.placeholder.ordered), None)
        free = [slot for slot in left if not slot.placeholder.ordered or slot is first_field]
        return left, {slot.token: slot for slot in reversed(free) if slot.token is not None}


def _hints(placeholder: Placeholder, vocabulary: Vocabulary) -> list[str]:
    """Give what the words around a placeholder must agree with: its kind, an initial vowel, a term's last letter."""
    kind = placeholder.kind
    text = placeholder.text
    if kind != "term" and _QUANTITY.match(text):
        return [HINTS["one" if text == "1" else "year" if _YEAR.fullmatch(text) else "number"]]
    if kind not in ("name", "term"):
        return [HINTS["symbol" if kind == "symbol" else "code"]]
    vowel = [HINTS["vowel"]] * (unicodedata.normalize("NFD", text)[0].lower() in "aeiou")
    last = text.split()[0][-1].lower()
    return [HINTS[kind], *vowel, *[last] * (kind == "term" and last.isalpha() and last in vocabulary.ids)]
