"""Plots of attention and of sentence vectors."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nmtkit.inference.alignment import Part
from nmtkit.plots.canvas import drawing, label

CELL_INCHES = 0.28
MARGIN_INCHES = 1.5
MAX_INCHES = 14
COLUMNS = 3


def draw_attention(parts: Sequence[Part], out: Path) -> None:
    """Draw a heat map for each sentence: the source from left to right, and its translation from the top down."""
    columns = min(COLUMNS, len(parts))
    rows = math.ceil(len(parts) / columns)
    widest = max(len(part.source_words) for part in parts)
    tallest = max(len(part.target_words) for part in parts)
    width, height = (min(MAX_INCHES, MARGIN_INCHES + CELL_INCHES * words) for words in (widest, tallest))
    words = [word for part in parts for word in (*part.source_words, *part.target_words)]
    with drawing(out, (columns * width, rows * height), words) as figure:
        for number, part in enumerate(parts, 1):
            axes = figure.add_subplot(rows, columns, number, anchor="N")
            axes.imshow(np.asarray(part.attention), cmap="Blues", vmin=0, vmax=1)
            axes.xaxis.tick_top()
            axes.set_xticks(
                range(len(part.source_words)),
                map(label, part.source_words),
                rotation=60,
                ha="left",
                rotation_mode="anchor",
            )
            axes.set_yticks(range(len(part.target_words)), map(label, part.target_words))
            axes.tick_params(length=0)


def principal_components(vectors: NDArray[np.floating]) -> NDArray[np.floating]:
    """Project `vectors` [N, D] to [N, 2]."""
    left, sizes, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    return (left * sizes)[:, :2]


def draw_states(lines: Sequence[str], vectors: NDArray[np.floating], out: Path) -> None:
    """Draw figure 2 of Sutskever et al. 2014."""
    points = principal_components(vectors)
    with drawing(out, (9, max(5.0, min(MAX_INCHES, 0.25 * len(lines)))), lines) as figure:
        axes = figure.subplots()
        axes.scatter(points[:, 0], points[:, 1], s=18)
        gap = 0.7 * np.ptp(points[:, 1]) / max(14, len(lines))
        height = -math.inf
        for row in points[:, 1].argsort():  # Each label goes at least a line above the one before.
            height = max(points[row, 1], height + gap)
            place = points[row, 0] + 0.02 * np.ptp(points[:, 0]), height
            line = {"arrowstyle": "-", "color": "0.7", "linewidth": 0.5, "relpos": (0, 0.5)}
            axes.annotate(label(lines[row]), tuple(points[row]), place, fontsize=9, va="center", arrowprops=line)
        axes.set(xlabel="first principal component", ylabel="second principal component")
        axes.spines[["top", "right"]].set_visible(False)
