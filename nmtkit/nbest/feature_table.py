"""A list as numbers: each row's features and BLEU counts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtkit.errors import NmtkitError
from nmtkit.formats.lines import TextFile
from nmtkit.nbest.bleu import BleuCounts
from nmtkit.nbest.format import Features, Row
from nmtkit.nbest.references import References
from nmtkit.nbest.weights import LENGTH, TOTAL, all_features

Vector = NDArray[np.float64]


class Candidates(NamedTuple):
    columns: NDArray[np.intp]  # [F]: which features vary among its rows. Sparse ones make this differ by sentence.
    values: NDArray[np.float32]  # [rows, F]. The first row's values are subtracted from all.
    counts: NDArray[np.float32]  # [rows, bleu.WIDTH]

    def scores(self, weights: Vector) -> Vector:
        return (self.values @ weights[self.columns].astype(np.float32)).astype(np.float64)


def chosen_counts(sentences: Iterable[Candidates], weights: Vector) -> BleuCounts:
    """Give the summed counts of the rows that the weights choose."""
    return np.array([each.counts[each.scores(weights).argmax()] for each in sentences], np.float64).sum(axis=0)


@dataclass(frozen=True)
class FeatureTable:
    """Features are scaled to vary alike within a sentence, so that one step size suits them all."""

    sentences: list[Candidates]
    layout: dict[str, range]  # It gives each feature's columns.
    scales: Vector
    skipped: BleuCounts  # These count the sentences that have no rows.

    @classmethod
    def read(cls, nbest: TextFile, references: References) -> "FeatureTable":
        layout: dict[str, range] = {}
        runs: dict[int, list[Candidates]] = defaultdict(list)
        for rows, hypotheses, counts in references.counted(nbest):
            runs[rows[0].sentence].append(
                Candidates(*_table(rows, hypotheses, layout, nbest), counts.astype(np.float32))
            )
        skipped = references.of_blanks(set(runs))
        sentences = [_joined(runs.pop(sentence)) for sentence in sorted(runs)]
        variances, occurrences = np.zeros((2, _width(layout)))
        for sentence in sentences:
            variances[sentence.columns] += sentence.values.var(axis=0)
            occurrences[sentence.columns] += 1
        scales = np.where(occurrences, np.sqrt(variances / np.maximum(occurrences, 1)), 1)
        for sentence in sentences:
            np.divide(sentence.values, scales[sentence.columns], out=sentence.values)
        return cls(sentences, layout, scales, skipped)

    def only(self, name: str) -> Vector:
        """Give the weights that rank by one feature alone."""
        return (np.arange(len(self.scales)) == self.layout[name][0]).astype(np.float64)

    def named(self, weights: Vector) -> Features:
        """Give the weights by name, for unscaled features and with an L1 norm of 1, as Moses' tuners leave them."""
        unscaled = weights / self.scales
        unscaled /= np.abs(unscaled).sum()
        names = sorted(self.layout, key=lambda name: name in (TOTAL, LENGTH))
        return {name: unscaled[self.layout[name]].tolist() for name in names}


def _width(layout: dict[str, range]) -> int:
    return next(reversed(layout.values())).stop if layout else 0


def _table(
    rows: Sequence[Row], hypotheses: Sequence[str], layout: dict[str, range], nbest: TextFile
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Give the columns that some row has, and the rows' values in them. New features are added to `layout`."""
    features = list(map(all_features, rows, hypotheses))
    forms = [(*each, *map(len, each.values())) for each in features]  # All the rows usually have the same form.
    places: dict[tuple[object, ...], list[int]] = {}
    for row, each, form in zip(rows, features, forms, strict=True):
        if form not in places:
            for name, values in each.items():
                start = _width(layout)
                if len(layout.setdefault(name, range(start, start + len(values)))) != len(values):
                    raise NmtkitError(
                        f"{nbest}, line {row.line}: {name} has {len(values)} values, but had {len(layout[name])} "
                        "before. Give the list of one system."
                    )
            places[form] = [column for name in each for column in layout[name]]
    columns = np.unique(list(chain(*places.values())))
    within = {form: np.searchsorted(columns, place) for form, place in places.items()}
    cells = [within[form] for form in forms]
    table = np.zeros((len(rows), len(columns)), np.float32)
    table[np.repeat(np.arange(len(rows)), list(map(len, cells))), np.concatenate(cells)] = np.fromiter(
        chain.from_iterable(chain.from_iterable(map(dict.values, features))), np.float32
    )
    return columns, table


def _joined(runs: Sequence[Candidates]) -> Candidates:
    columns = np.unique(np.concatenate([run.columns for run in runs]))
    tables = [np.zeros((len(run.values), len(columns)), np.float32) for run in runs]
    for run, table in zip(runs, tables, strict=True):
        table[:, np.searchsorted(columns, run.columns)] = run.values
    values = np.concatenate(tables) - tables[0][0]
    varying = values.any(axis=0)
    return Candidates(columns[varying], values[:, varying], np.concatenate([run.counts for run in runs]))
