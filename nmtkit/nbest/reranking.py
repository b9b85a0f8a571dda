"""Choosing each sentence's best hypothesis."""

import logging
import re
from statistics import fmean

from nmtkit.errors import NmtkitError
from nmtkit.files import TextFile
from nmtkit.nbest.rows import NEURAL_PREFIX, Features, Row, parse_features, read_rows

log = logging.getLogger(__name__)

TOTAL = "Total"  # weights may use the total as a feature, as it holds Moses' unprinted penalty for unknown words
MAX_MISSING_SENTENCES = 1_000_000

_NEURAL = re.compile(rf"{NEURAL_PREFIX}\d*")


class Weights:
    """Moses-style weights: a line such as `TranslationModel0= 0.04 0.03` for each feature."""

    def __init__(self, file: TextFile) -> None:
        self.file = file
        self.values: Features = {}
        for number, line in enumerate(file, 1):
            try:
                found = {} if line.lstrip().startswith("#") else parse_features(line)
                if repeated := found.keys() & self.values.keys():
                    raise ValueError(f"{repeated.pop()} is given twice")
            except ValueError as error:
                raise NmtkitError(f"{file}, line {number}: {error}. A line looks like `LM0= 0.09`.") from None
            self.values |= found
        if not self.values:
            raise NmtkitError(f"{file} is empty. Give a line such as `LM0= 0.09` for each feature.")

    def score(self, row: Row, nbest: TextFile) -> float:
        total = 0.0
        for name, values in (row.features | {TOTAL: [row.total]}).items():
            if weights := self.values.get(name):
                if len(weights) != len(values):
                    raise NmtkitError(
                        f"{nbest}, line {row.line}: {name} has {len(values)} values, but {self.file} gives it "
                        f"{len(weights)} weights. Use weights that were tuned for this list."
                    )
                total += sum(weight * value for weight, value in zip(weights, values, strict=True))
        return total

    def check_cover(self, features: set[str], nbest: TextFile) -> None:
        unused = self.values.keys() - features - {TOTAL}
        if len(unused) == len(self.values):
            raise NmtkitError(f"{self.file} weights no feature of {nbest}, which has {', '.join(sorted(features))}.")
        if unused:
            log.warning(f"Warning: {nbest} lacks {', '.join(sorted(unused))}, which {self.file} weights.")
        if unweighted := features - self.values.keys():
            log.info(f"{self.file} gives no weight to {', '.join(sorted(unweighted)[:10])}: taken as 0")


def even_average(row: Row) -> float:
    """Sutskever et al. 2014, section 3.2."""
    return fmean([row.total, *(sum(values) for name, values in row.features.items() if _NEURAL.fullmatch(name))])


def best_hypotheses(nbest: TextFile, weights: Weights | None) -> list[str]:
    """A line for each id up to the last: blank where the list skips one. Of equal rows, the first wins."""
    best: dict[int, tuple[float, str]] = {}
    features: set[str] = set()
    for number, row in enumerate(read_rows(nbest)):
        if row.sentence > number + MAX_MISSING_SENTENCES:
            raise NmtkitError(f"{nbest}, line {row.line}: id {row.sentence} is too large. Ids count lines from 0.")
        score = weights.score(row, nbest) if weights else even_average(row)
        if row.sentence not in best or score > best[row.sentence][0]:
            best[row.sentence] = score, row.hypothesis
        features.update(row.features)
    if weights:
        weights.check_cover(features, nbest)
    elif not any(map(_NEURAL.fullmatch, features)):
        log.warning(f"Warning: {nbest} has no feature {NEURAL_PREFIX}0, so its totals alone rank it (see `rescore`).")
    sentences = max(best) + 1
    if len(best) < sentences:
        log.warning(
            f"Warning: {nbest} has no row for {sentences - len(best)} of its {sentences} ids; they get blank lines."
        )
    return [best[sentence][1] if sentence in best else "" for sentence in range(sentences)]
