"""Neural machine translation with LSTM ensembles.

>>> translator = nmtkit.load("model")
>>> translator.translate(["A dog runs."])
['Un chien court.']
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from nmtkit.errors import NmtkitError

if TYPE_CHECKING:
    from os import PathLike

    from nmtkit.translator import Translator

__version__ = "0.1.0"
__all__ = ["NmtkitError", "load"]


def load(
    folder: str | PathLike[str],
    *more_folders: str | PathLike[str],
    device: str = "auto",
    threads: int | None = None,
    precision: str = "auto",
) -> Translator:
    """Open a model folder, or several as one ensemble. `threads` defaults to every core that the process may use."""
    from nmtkit.translator import Translator  # here, so that importing nmtkit does not import torch

    return Translator.from_folders([folder, *more_folders], device, threads, precision)
