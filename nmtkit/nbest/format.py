"""A row of an n-best list, `id ||| hypothesis ||| features ||| total`, in any decoder's dialect."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from nmtkit.errors import NmtkitError
from nmtkit.formats.lines import TextFile
from nmtkit.formats.records import peek
from nmtkit.text.style import has_factors, join_subwords, strip_factors

SEPARATOR = "|||"
NEURAL_PREFIX = "NMT"
NEURAL = re.compile(rf"{NEURAL_PREFIX}\d*")  # It matches the names of the features that `rescore` adds.
SEARCH_FEATURE = "LogProb0"
UNLABELLED = "Unlabelled"  # Any numbers that come before the first label form this feature.
MAX_MISSING_SENTENCES = 1_000_000
SAMPLE_ROWS = 200

Features = dict[str, list[float]]

# Bars mean something in a separator and in a phrase mark. In text that looks like either, they get Moses' escape.
_BAR = "&#124;"
_SPAN = r"\d+-\d+(?:,wa=[^|]*?)?"  # Moses' -tt adds the phrase's alignment and scores.
_MARKUP = re.compile(rf"\|{{3,}}|\|{_SPAN}\|")
_ESCAPED_MARKUP = re.compile(rf"(?:{_BAR}){{3,}}|{_BAR}{_SPAN}{_BAR}")
_PHRASE_MARK = re.compile(rf"(?:\s|^)\|{_SPAN}\|(?!\S)")
# It matches `0-0 1-2`, or Marian's soft `0.9,0.1 0.2,0.8`.
_ALIGNMENT = re.compile(r"\s*\d+-\d[\d\s-]*|\s*[\d.e-]+,[\d\s.,e-]*")


class Row(NamedTuple):
    line: int  # It counts from 1 in the file.
    fields: list[str]  # They are exactly as written.
    features_at: int  # It indexes `fields`.
    sentence: int
    features: Features
    written_total: float | None  # It stands in the field after the features.
    factored: bool = False

    @property
    def hypothesis(self) -> str:
        """The hypothesis in whole words. Our own lists have no subwords, so there `@@` is text."""
        text = strip_factors(self.tokens) if self.factored else self.tokens
        return text if SEARCH_FEATURE in self.features else join_subwords(text)

    @property
    def tokens(self) -> str:
        """The hypothesis as the decoder wrote it, but without phrase marks."""
        text = self.fields[1]
        if "|" in text:
            text = _PHRASE_MARK.sub("", text)
        if _BAR in text:
            text = _ESCAPED_MARKUP.sub(lambda match: match[0].replace(_BAR, "|"), text)
        return text.strip()

    @property
    def total(self) -> float:
        """More is better. Nematus gives costs or log-probabilities in its place, and with neither it is 0."""
        return -abs(sum(self.features.get(UNLABELLED, ()))) if self.written_total is None else self.written_total

    @property
    def neural_scores(self) -> list[float]:
        return [sum(values) for name, values in self.features.items() if NEURAL.fullmatch(name)]

    def with_feature(self, name: str, value: float) -> str:
        """Give the row as it was written, with one more feature, labelled as its first one is."""
        field = self.fields[self.features_at]
        written = field.rstrip()
        first = (written.split(maxsplit=1) or [""])[0]
        mark = ": " if first.endswith(":") else "=" if "=" in first and not first.endswith("=") else "= "
        fields = self.fields.copy()
        fields[self.features_at] = f"{written} {name}{mark}{format_score(value)}{field[len(written) :]}"
        return SEPARATOR.join(fields)

    def with_total(self, total: float) -> str:
        """Give the row as it was written, but for its total."""
        before = self.fields[: self.features_at + 1]
        after = self.fields[self.features_at + 1 :]
        if self.written_total is None:
            before[-1] = f"{before[-1].rstrip()} "
        else:
            del after[0]
        return SEPARATOR.join([*before, f" {total:.7g}{' ' if after else ''}", *after])


def format_score(value: float) -> str:
    return f"{value:.4f}"


def escape_bars(text: str) -> str:
    return _MARKUP.sub(lambda match: match[0].replace("|", _BAR), text)


def format_row(sentence: int, text: str, log_prob: float, total: float) -> str:
    features = f"{SEARCH_FEATURE}= {format_score(log_prob)}"
    return f" {SEPARATOR} ".join([str(sentence), escape_bars(text), features, format_score(total)])


def read_rows(file: TextFile) -> Iterator[Row]:
    sample, rows = peek(_rows(file), SAMPLE_ROWS)
    factored = SEARCH_FEATURE not in sample[0].features and has_factors([row.tokens for row in sample])
    return (row._replace(factored=True) for row in rows) if factored else rows


def _rows(file: TextFile) -> Iterator[Row]:
    first = None
    signs = set[bool]()
    for number, line in enumerate(file, 1):
        if line.strip():
            try:
                row = _parse_row(number, line)
                first = first or row
                if (row.written_total is None) != (first.written_total is None):
                    raise ValueError(f"only one of this row and line {first.line} has a total")
                if row.written_total is None:
                    signs.update(value > 0 for value in row.features.get(UNLABELLED, ()) if value)
                    if len(signs) > 1:
                        raise ValueError("scores of both signs are neither costs nor log-probabilities, so add a total")
            except ValueError as error:
                form = "0 ||| hypothesis ||| LM0= -4.2 ||| -3.1"
                raise NmtkitError(f"{file}, line {number}: {error}. A row looks like `{form}`.") from None
            yield row
    if first is None:
        raise NmtkitError(f"{file} is empty. Give an n-best list, such as Moses writes.")


def read_groups(file: TextFile) -> Iterator[list[Row]]:
    """Give each run of rows with one id. That is a sentence's whole list, unless lists have been joined."""
    for _, rows in groupby(read_rows(file), lambda row: row.sentence):
        yield list(rows)


def parse_features(text: str) -> Features:
    """Parse `LM0= -4.2 TM0= -1 -2`, the older `lm: -4.2`, or `lm=-4.2`. Each label takes the numbers that follow it."""
    features: Features = {}
    values = None
    for token in text.split():
        if token[-1] in "=:":
            values = features.setdefault(token[:-1], [])
            continue
        if "=" in token:
            name, _, token = token.rpartition("=")
            values = features.setdefault(name, [])
        elif values is None:
            values = features[UNLABELLED] = []
        try:
            values.append(float(token))
        except ValueError:
            raise ValueError(f"{token[:40]!r} is neither a feature's label nor a number") from None
    for name, numbers in features.items():
        if not numbers or not math.isfinite(sum(numbers)):
            raise ValueError(f"the feature {name[:40]!r} has no finite value")
    return features


def _parse_row(number: int, line: str) -> Row:
    fields = line.split(SEPARATOR)
    if len(fields) < 3:
        raise ValueError(f"expected 3 fields or more but found {len(fields)}")
    if not fields[0].strip().isdecimal():
        raise ValueError(f"{fields[0].strip()[:40]!r} is not a sentence's id")
    sentence = int(fields[0])
    if sentence > number + MAX_MISSING_SENTENCES:
        raise ValueError(f"id {sentence} is too large, as ids count lines from 0")
    at, total = _find_features(fields)
    features = parse_features(fields[at])
    if total is None and not features:
        raise ValueError("it has neither features nor a total")
    return Row(number, fields, at, sentence, features, total)


def _find_features(fields: list[str]) -> tuple[int, float | None]:
    """Give the features' field and the total that follows it. Marian puts an alignment and word scores before them."""
    at = 2
    while at + 1 < len(fields):
        total = None
        with suppress(ValueError):
            total = float(fields[at + 1])
        if total is not None:
            if not math.isfinite(total):
                raise ValueError(f"the total {total} is not finite")
            return at, total
        if fields[at].strip() and not (_ALIGNMENT.fullmatch(fields[at]) or "WordScores=" in fields[at]):
            break
        at += 1
    # Alignments may follow, of words (0-0) or phrases (0=0 1-2=1).
    if at + 1 < len(fields) and not re.fullmatch(r"[\d\s,=-]*", fields[at + 1]):
        raise ValueError(f"{fields[at + 1].strip()[:40]!r} is neither a total nor an alignment")
    return at, None
