"""The log-probabilities of given translations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from nmtkit.decoding.forced import forced_scores, read_along
from nmtkit.decoding.predictor import padded
from nmtkit.inference.engine import Engine, Source, check_length
from nmtkit.text.pipeline import Sentence

BATCH_SENTENCES = 128


def score_pairs(engine: Engine, lines: Sequence[Source], texts: Sequence[str]) -> list[tuple[float, int]]:
    """Each log-probability, and the number of tokens that it is of."""
    numbers: dict[str | int, int] = {}  # of the distinct sources; an array is the same only if it is the same object
    owners = [numbers.setdefault(line if isinstance(line, str) else id(line), len(numbers)) for line in lines]
    sources = {owner: engine.read(line) for owner, line in dict(zip(owners, lines, strict=True)).items()}
    pairs, longest = (
        list(zip(owners, texts, strict=True)),
        {owner: len(source.ids) for owner, source in sources.items()},
    )
    targets = {}
    for owner, text in set(pairs):
        targets[owner, text] = ids = engine.processor.in_decoder_order(engine.targets.as_written(text, sources[owner]))
        check_length(text, len(ids))
        longest[owner] = max(longest[owner], len(ids))

    def score_batch(batch: list[tuple[int, str]]) -> list[float]:
        rows: dict[int, int] = {}
        places = torch.tensor([rows.setdefault(owner, len(rows)) for owner, _ in batch], device=engine.device)
        source = engine.encoder_input([sources[owner] for owner in rows])
        target = padded([targets[pair] for pair in batch], engine.device)
        return forced_scores(engine.model, source, target, places).tolist()

    # A source's hypotheses stay together and sorted, so that it is encoded once and they share their prefixes.
    distinct = sorted(targets, key=lambda pair: (pair[0], targets[pair]))
    values = engine.in_batches(score_batch, distinct, [longest[owner] for owner, _ in distinct])
    scores = dict(zip(distinct, values, strict=True))
    return [(scores[pair], len(targets[pair]) + 1) for pair in pairs]


def sentence_vectors(engine: Engine, lines: Sequence[Source]) -> NDArray[np.float32]:
    """[lines, width]. An ensemble's members' vectors stand side by side."""
    sources = list(map(engine.read, lines))

    @torch.inference_mode()
    def embed_batch(batch: list[Sentence]) -> list[NDArray[np.float32]]:
        source = engine.encoder_input(batch)
        vectors = torch.cat([member.sentence_vectors(source) for member in engine.members], dim=1)
        return list(vectors.float().cpu().numpy())

    vectors = engine.in_batches(embed_batch, sources, [len(source.ids) for source in sources], BATCH_SENTENCES)
    return np.array(vectors, np.float32).reshape(len(lines), sum(member.config.width for member in engine.members))


class Reading(NamedTuple):
    """In reading order, however the model runs."""

    log_probs: list[float]  # [T + 1]: the end of the sentence comes last
    attention: NDArray[np.floating] | None  # [T, S], without the end tokens


def read_pairs(engine: Engine, pairs: Sequence[tuple[Sentence, list[int]]]) -> list[Reading]:
    """Of sources and their translations' ids."""
    processor = engine.processor

    def read_batch(batch: list[tuple[Sentence, list[int]]]) -> list[Reading]:
        sources, targets = zip(*batch, strict=True)
        target = padded([processor.in_decoder_order(ids) for ids in targets], engine.device)
        log_probs, weights = read_along(engine.model, engine.encoder_input(sources), target)
        readings = []
        for row, (source, ids) in enumerate(batch):
            rows = processor.in_decoder_order(list(range(len(ids))))
            columns = processor.in_encoder_order(list(range(len(source.ids))))
            attention = None if weights is None or not engine.attends else weights[row].numpy()[rows][:, columns]
            readings.append(Reading(log_probs[row, [*rows, len(ids)]].tolist(), attention))
        return readings

    return engine.in_batches(read_batch, pairs, [max(len(source.ids), len(ids)) for source, ids in pairs])
