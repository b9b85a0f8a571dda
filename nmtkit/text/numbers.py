"""Writing a number's separators as the target language does. Its digits never change."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from nmtkit.text.tokenizer import JOINER

MIN_EVIDENCE = 5
MAJORITY = 0.75

_DECIMAL = re.compile(r"\d+([.,])\d{1,2}")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([.,])\d{3})+")
_NUMERAL = re.compile(r"[-−+]?(?:(?P<grouped>[1-9]\d{0,2}(?:[., ]\d{3})+)|\d+)(?:(?P<mark>[.,])\d+)?")
_LABEL = re.compile(r"(?:(?<=\S )[A-Z][a-z]+|\b[vV](?:ersi\w+)?|\b(?:section|paragraph|point|article|§)) ?$")


@dataclass(frozen=True)
class NumberMarks:
    source_decimal: str
    target_decimal: str
    target_thousands: str

    @classmethod
    def of(cls, source_counts: Mapping[str, int], target_counts: Mapping[str, int]) -> "NumberMarks | None":
        """Find the marks from each side's token counts, if these show clearly that the decimal marks differ."""
        (source, source_groups), (target, target_groups) = map(_conventions, (source_counts, target_counts))
        if not source or not target or source == target:
            return None
        # Thousands that spaces set off are several tokens, so they show only as a lack of other groups.
        return cls(source, target, source if target == "." or 2 * target_groups > source_groups else " ")

    def convert(self, number: str, before: str) -> str:
        """A number after a label such as `version` or `Python` is no quantity, and stays as it is."""
        match = _NUMERAL.fullmatch(number)
        if not match or match["mark"] not in (None, self.source_decimal) or _LABEL.search(before[-30:]):
            return number
        thousands = dict.fromkeys({".", ",", " "} - {self.source_decimal}, self.target_thousands)
        if number.count(self.source_decimal) > 1:
            return number
        return number.translate(str.maketrans(thousands | {self.source_decimal: self.target_decimal}))


def _conventions(counts: Mapping[str, int]) -> tuple[str | None, int]:
    """Give the decimal mark, if it is clear, and how many numbers have groups of thousands."""
    marks = Counter[str]()
    groups = 0
    for token in (token for token in counts if token[0].isdigit()):
        if decimal := _DECIMAL.fullmatch(token.rstrip(JOINER)):
            marks[decimal[1]] += counts[token]
        elif grouped := _GROUPED.fullmatch(token.rstrip(JOINER)):
            marks[",."[grouped[1] == ","]] += counts[token]
            groups += counts[token]
    return next((mark for mark, n in marks.items() if n >= max(MIN_EVIDENCE, MAJORITY * marks.total())), None), groups
