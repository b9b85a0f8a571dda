"""Tiny networks: every preset, and a seeded sample of the combinations of parts."""

import random
from contextlib import suppress
from itertools import cycle

import numpy as np
import torch

from nmtkit.backends.devices import Hardware
from nmtkit.backends.torch_predictor import TorchPredictor
from nmtkit.config.loading import preset_names, resolve_config
from nmtkit.decoding.forced import forced_decode
from nmtkit.decoding.predictor import SourceBatch, pad_sources, pad_tokens
from nmtkit.errors import NmtkitError
from nmtkit.models.attention import ATTENTIONS
from nmtkit.models.cells import CELLS
from nmtkit.models.seq2seq import DECODERS, ENCODERS, Seq2Seq
from nmtkit.training.step import TrainState

VOCABULARY = 12
SOURCES = [[4, 5, 6, 7, 8, 9], [10], [7, 7, 5]]
TARGETS = [[4, 5], [6, 7, 8, 9, 4], [11, 4, 4]]

CHOICES = {
    "encoder": [*ENCODERS],
    "decoder": [*DECODERS, "plain"],
    "encoder_cell": [*CELLS],
    "decoder_cell": [*CELLS],
    "encoder_width": [16, 24],
    "encoder_layers": [1, 2, 3],
    "decoder_layers": [1, 2, 3],
    "kernel_width": [1, 2, 3, 4],
    "summary": ["last", "transform", "mean", "max"],
    "summary_to": ["none", "first_state", "every_step", "both", "first_input"],
    "attention": ["none", *ATTENTIONS],
    "attend_from": ["current", "previous"],
    "readout": ["none", "tanh", "maxout"],
    **{
        flag: [False, True]
        for flag in ("encoder_residual", "encoder_norm", "decoder_residual", "decoder_norm", "input_feeding")
    },
    "tie_output": [False, True],
    "encoder_shortcut": [False, True],
}


def settings(preset="default", **model):
    return resolve_config(preset, overrides=[f"model.{key}={value}" for key, value in ({"width": 16} | model).items()])


def _combinations(count):
    chance, found, decoders = random.Random(1), [], cycle(CHOICES["decoder"])
    base = settings().model
    while len(found) < count:
        decoder, wanted = next(decoders), len(found) + 1
        while len(found) < wanted:
            model = {key: chance.choice(values) for key, values in CHOICES.items()} | {"decoder": decoder}
            with suppress(ValueError, NmtkitError):
                base.model_validate(base.model_dump() | model)
                found.append(settings(**model))
    return found


CONFIGS = {name: settings(name) for name in preset_names()}
CONFIGS |= {f"mixed-{number}": config for number, config in enumerate(_combinations(12))}


def network(config=CONFIGS["default"], seed=0):
    """With weights large enough for every part to matter."""
    torch.manual_seed(seed)
    made = Seq2Seq(config.model.model_copy(update={"init_range": 0.5}), VOCABULARY, VOCABULARY)
    made.initialize()
    return made.requires_grad_(False)


def scores(model, sources=SOURCES, targets=TARGETS):
    """Give the log-probabilities of the pairs under a network or a predictor."""
    predictor = TorchPredictor(model) if isinstance(model, Seq2Seq) else model
    forced = forced_decode(predictor, pad_sources(sources), pad_tokens(targets), np.arange(len(sources)))
    return torch.from_numpy(forced.log_probs.sum(axis=1))


def source_tensors(sources=SOURCES):
    return SourceBatch(*map(torch.from_numpy, pad_sources(sources)))


def whole_sequence(model, tokens, sources=SOURCES):
    """Give log-probabilities [B, T, V] in one pass, as in training."""
    return model.log_probs(model.decode(torch.as_tensor(tokens), *model.encode(source_tensors(sources))).features)


PAIRS = [([4, 5, 6], [7, 8]), ([9], [4, 5, 6, 7]), ([5, 5], [9, 9, 4]), ([8, 7, 6, 5], [4]), ([4], [6, 6])]


def train_state(preset, *overrides, threads=1, precision="fp32", vocabulary=10, **options):
    config = resolve_config(preset, overrides=["model.width=16", *overrides])
    torch.manual_seed(0)
    network = Seq2Seq(config.model, 10, vocabulary)
    network.initialize()
    hardware = Hardware.choose("cpu", threads, precision)
    return TrainState(network, config.training, hardware, hardware.workers(), **options)
