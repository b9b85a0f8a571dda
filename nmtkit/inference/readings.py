"""What a model makes of each token of its translations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtkit.decoding.forced import read_along
from nmtkit.decoding.predictor import padded
from nmtkit.inference.engine import Engine
from nmtkit.text.pipeline import Sentence


class Reading(NamedTuple):
    """In reading order, however the model runs."""

    log_probs: list[float]  # [T + 1]: the end of the sentence comes last
    attention: NDArray[np.floating] | None  # [T, S], without the end tokens


def read_pairs(engine: Engine, pairs: Sequence[tuple[Sentence, list[int]]]) -> list[Reading]:
    """Of sources and their translations' ids."""
    codec = engine.codec

    def read_batch(batch: list[tuple[Sentence, list[int]]]) -> list[Reading]:
        sources, targets = zip(*batch, strict=True)
        target = padded([codec.in_decoder_order(ids) for ids in targets], engine.device)
        log_probs, weights = read_along(engine.model, engine.encoder_input(sources), target)
        readings = []
        for row, (source, ids) in enumerate(batch):
            rows = codec.in_decoder_order(list(range(len(ids))))
            columns = codec.in_encoder_order(list(range(len(source.ids))))
            attention = None if weights is None or not engine.attends else weights[row].numpy()[rows][:, columns]
            readings.append(Reading(log_probs[row, [*rows, len(ids)]].tolist(), attention))
        return readings

    return engine.in_batches(read_batch, pairs, [max(len(source.ids), len(ids)) for source, ids in pairs])
