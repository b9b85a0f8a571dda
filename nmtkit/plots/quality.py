"""Plots of how good a model is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from nmtkit.metrics import Measure, Text
from nmtkit.plots.canvas import drawing, label
from nmtkit.storage.record import TrainingRecord
from nmtkit.text.scripts import UNSPACED

LENGTH_GROUPS = 8


class LengthGroup(NamedTuple):
    shortest: int  # Lengths are in source words.
    longest: int
    lines: int
    scores: list[float]  # There is one for each system.


def draw_curves(records: Mapping[str, TrainingRecord], out: Path) -> None:
    with drawing(out, (10, 3.8), records) as figure:
        losses, bleus = figure.subplots(1, 2)
        handles = []
        for record in records.values():
            steps = [each.step for each in record.validations]
            (line,) = bleus.plot(steps, [each.bleu for each in record.validations], "o-")
            losses.plot(steps, [each.loss for each in record.validations], "o-", color=line.get_color())
            losses.plot(*zip(*record.losses, strict=True), color=line.get_color(), alpha=0.4)
            handles.append(line)
        losses.set(xlabel="step", ylabel="loss for each token", title="validation (dots) and training (pale)")
        bleus.set(xlabel="step", ylabel="BLEU", title="validation", xlim=losses.get_xlim())
        _legend(bleus, handles, records)


def by_length(
    sources: Text, systems: Sequence[Text], references: Sequence[Text], measure: Measure
) -> Iterator[LengthGroup]:
    """Score the systems in groups of source length, each with about as many lines."""
    lengths = np.array([len(UNSPACED.sub(" x ", line).split()) for line in sources])
    groups = np.searchsorted(np.quantile(lengths, np.arange(1, LENGTH_GROUPS) / LENGTH_GROUPS), lengths)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group).tolist()
        wanted = [[reference[row] for row in rows] for reference in references]
        scores = [measure.corpus([system[row] for row in rows], wanted).score for system in systems]
        yield LengthGroup(int(lengths[rows].min()), int(lengths[rows].max()), len(rows), scores)


def draw_lengths(groups: Sequence[LengthGroup], names: Sequence[str], out: Path) -> None:
    """Draw figure 3 of Sutskever et al. 2014."""
    with drawing(out, (6.8, 3.8), names) as figure:
        axes = figure.subplots()
        handles = axes.plot([group.scores for group in groups], "o-")
        axes.set_xticks(range(len(groups)), [f"{group.shortest}–{group.longest}\n({group.lines})" for group in groups])
        axes.set(
            xlabel="source words (lines)",
            ylabel="BLEU",
            ylim=(0, 1 + 1.08 * max(max(group.scores) for group in groups)),
        )
        _legend(axes, handles, names)


def _legend(axes: Axes, handles: Sequence[Line2D], names: Iterable[str]) -> None:
    axes.grid(alpha=0.3)
    # The labels are set afterwards, since matplotlib leaves out one that begins with an underscore.
    for text, name in zip(axes.legend(handles, [" "] * len(handles)).get_texts(), names, strict=True):
        text.set_text(label(name))
