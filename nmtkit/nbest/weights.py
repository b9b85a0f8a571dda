"""The weights of a list's features: what `tune` writes, a moses.ini holds, or cdec reads."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from operator import mul

from nmtkit.errors import NmtkitError
from nmtkit.formats.lines import TextFile
from nmtkit.nbest.format import NEURAL, UNLABELLED, Features, Row, parse_features

log = logging.getLogger(__name__)

# Weights may use two features that no list prints. Moses' total also holds its penalty for unknown words.
TOTAL, LENGTH = "Total", "Length"

_SECTION = re.compile(r"\[(.+)\]")
_CDEC_NAME = re.compile(r"^([^\W\d]\S*(?<![=:]))\s+(?:=\s*)?(?=\S+$)")  # It matches a line such as `LanguageModel 0.5`.
_OLD_SECTIONS = {"weight-d": "d", "weight-l": "lm", "weight-t": "tm", "weight-w": "w", "weight-generation": "g"}


def all_features(row: Row, hypothesis: str) -> Features:
    return row.features | {TOTAL: [row.total], LENGTH: [len(hypothesis.split())]}


def format_weights(weights: Mapping[str, Sequence[float]]) -> Iterator[str]:
    for name, values in weights.items():
        yield f"{name}= {' '.join(f'{value:.7g}' for value in values)}"


class Weights:
    def __init__(self, lines: Iterable[str], name: str | None = None) -> None:
        self.file = file = name or str(lines)
        self.values: Features = {}
        section = "weight"
        for number, line in enumerate(map(str.strip, lines), 1):
            try:
                if heading := _SECTION.fullmatch(line):
                    section = heading[1]
                elif line and not line.startswith("#"):
                    self._add(section, line)
            except ValueError as error:
                raise NmtkitError(f"{file}, line {number}: {error}. A line looks like `LM0= 0.09`.") from None
        if not self.values:
            raise NmtkitError(f"{file} is empty of weights. Give a line such as `LM0= 0.09` for each feature.")

    def _add(self, section: str, line: str) -> None:
        if section in _OLD_SECTIONS:
            self.values.setdefault(_OLD_SECTIONS[section], []).extend(parse_features(f"old= {line}")["old"])
        elif section == "weight":
            found = parse_features(_CDEC_NAME.sub(r"\1= ", line))
            if UNLABELLED in found and not line.startswith(UNLABELLED):
                raise ValueError("it has no label")
            if repeated := found.keys() & self.values.keys():
                raise ValueError(f"{repeated.pop()} is given twice")
            self.values |= found

    def score(self, row: Row, nbest: TextFile) -> float:
        total = 0.0
        for name, values in all_features(row, row.hypothesis if LENGTH in self.values else "").items():
            if weights := self.values.get(name):
                if len(weights) != len(values):
                    raise NmtkitError(
                        f"{nbest}, line {row.line}: {name} has {len(values)} values, but {self.file} gives it "
                        f"{len(weights)} weights. Use weights that were tuned for this list."
                    )
                total += sum(map(mul, weights, values))
        return total

    def check_cover(self, features: Set[str], nbest: TextFile) -> None:
        unused = self.values.keys() - features - {TOTAL, LENGTH}
        if len(unused) == len(self.values):
            raise NmtkitError(f"{self.file} weights no feature of {nbest}, which has {_some(features)}.")
        if unscored := set(filter(NEURAL.fullmatch, unused)):
            raise NmtkitError(
                f"{nbest} lacks {_some(unscored)}, which {self.file} weights. Rescore it as the tuning list was."
            )
        # Moses never prints the first, and a sparse feature is often absent.
        if missing := {name for name in unused if not name.startswith("UnknownWordPenalty") and "_" not in name}:
            log.warning(f"Warning: {nbest} lacks {_some(missing)}, which {self.file} weights.")
        if unweighted := features - self.values.keys():
            log.info(f"{self.file} gives no weight to {_some(unweighted)}: taken as 0")


def _some(names: Set[str]) -> str:
    return ", ".join(sorted(names)[:10])
