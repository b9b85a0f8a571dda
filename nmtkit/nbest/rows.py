"""A row of an n-best list: `id ||| hypothesis ||| features ||| total`, and maybe further fields."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from nmtkit.errors import NmtkitError
from nmtkit.files import TextFile

SEPARATOR = "|||"
NEURAL_PREFIX = "NMT"
SEARCH_FEATURE = "LogProb0"

Features = dict[str, list[float]]

# Bars mean something in a separator and in a phrase mark. In text that looks like either, they get Moses' escape.
_BAR = "&#124;"
_MARKUP = re.compile(r"\|{3,}|\|\d+-\d+\|")
_ESCAPED_MARKUP = re.compile(rf"(?:{_BAR}){{3,}}|{_BAR}\d+-\d+{_BAR}")
_PHRASE_MARK = re.compile(r"\s\|\d+-\d+\|(?!\S)")


@dataclass(frozen=True, slots=True)
class Row:
    line: int  # in its file, from 1
    fields: list[str]  # exactly as written
    sentence: int
    features: Features
    total: float

    @property
    def hypothesis(self) -> str:
        text = _PHRASE_MARK.sub("", self.fields[1]).strip()
        return _ESCAPED_MARKUP.sub(lambda match: match[0].replace(_BAR, "|"), text)

    def with_feature(self, name: str, value: float) -> str:
        """The row as it was written, with one more feature."""
        features = f"{self.fields[2].rstrip()} {name}= {format_score(value)} "
        return SEPARATOR.join([*self.fields[:2], features, *self.fields[3:]])


def format_score(value: float) -> str:
    return f"{value:.4f}"


def format_row(sentence: int, text: str, log_prob: float, total: float) -> str:
    hypothesis = _MARKUP.sub(lambda match: match[0].replace("|", _BAR), text)
    features = f"{SEARCH_FEATURE}= {format_score(log_prob)}"
    return f" {SEPARATOR} ".join([str(sentence), hypothesis, features, format_score(total)])


def read_rows(file: TextFile) -> Iterator[Row]:
    empty = True
    for number, line in enumerate(file, 1):
        if line.strip():
            try:
                row = _parse_row(number, line)
            except ValueError as error:
                form = "0 ||| hypothesis ||| LM0= -4.2 ||| -3.1"
                raise NmtkitError(f"{file}, line {number}: {error}. A row looks like `{form}`.") from None
            empty = False
            yield row
    if empty:
        raise NmtkitError(f"{file} is empty. Give an n-best list in Moses' format.")


def parse_features(text: str) -> Features:
    """`LM0= -4.2 TM0= -1 -2`, or the older `lm: -4.2`: each label takes the numbers that follow it."""
    features: Features = {}
    values = None
    for token in text.split():
        if token.endswith(("=", ":")):
            values = features.setdefault(token[:-1], [])
        elif values is None:
            raise ValueError(f"{token[:40]!r} is not a feature's label")
        else:
            values.append(_number(token))
    for name, numbers in features.items():
        if not numbers:
            raise ValueError(f"the feature {name[:40]!r} has no value")
    return features


def _parse_row(number: int, line: str) -> Row:
    fields = line.split(SEPARATOR)
    if len(fields) < 4:
        raise ValueError(f"expected 4 fields but found {len(fields)}")
    if not fields[0].strip().isdecimal():
        raise ValueError(f"{fields[0].strip()[:40]!r} is not a sentence's id")
    return Row(number, fields, int(fields[0]), parse_features(fields[2]), _number(fields[3].strip()))


def _number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{text[:40]!r} is not a finite number")
    return value
