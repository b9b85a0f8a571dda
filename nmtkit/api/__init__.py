"""A function for every command. None prints or exits, and each imports what it needs when it is called."""

from nmtkit.api.evaluation import plot_attention, plot_curves, plot_lengths, plot_states, score, score_files
from nmtkit.api.nbest import rerank, rescore, tune
from nmtkit.api.training import export, features, info, prepare, presets, train
from nmtkit.api.translation import chat, embed, load, translate

__all__ = [
    "chat",
    "embed",
    "export",
    "features",
    "info",
    "load",
    "plot_attention",
    "plot_curves",
    "plot_lengths",
    "plot_states",
    "prepare",
    "presets",
    "rerank",
    "rescore",
    "score",
    "score_files",
    "train",
    "translate",
    "tune",
]
