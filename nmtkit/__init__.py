"""Neural machine translation with LSTM ensembles.

>>> translator = nmtkit.load("model")
>>> translator.translate(["A dog runs."])
['Un chien court.']
"""

import logging

from nmtkit.api import export, load, prepare, rerank, rescore, score, train, tune
from nmtkit.errors import NmtkitError

__version__ = "0.2.0"
__all__ = ["NmtkitError", "export", "load", "prepare", "rerank", "rescore", "score", "train", "tune"]

# Without a handler, Python would print our warnings by itself.
logging.getLogger(__name__).addHandler(logging.NullHandler())
