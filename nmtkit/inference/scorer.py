"""What a model says of given text: the scores of translations and their tokens, and sentence vectors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtkit.decoding.forced import forced_decode
from nmtkit.decoding.predictor import pad_tokens
from nmtkit.inference.engine import Engine, Source, check_length
from nmtkit.text.pipeline import Sentence

EMBEDDING_BATCH = 128


class TokenScores(NamedTuple):
    """Both are in reading order, whichever way the model reads and writes."""

    log_probs: list[float]  # [T + 1]. That of EOS comes last.
    attention: NDArray[np.floating] | None  # [T, S]. EOS is left out on both sides.


def score_pairs(engine: Engine, lines: Sequence[Source], texts: Sequence[str]) -> list[tuple[float, int]]:
    """Give each translation's log-probability, and its number of tokens."""
    # Equal sources get one number. An array counts as equal only if it is the same object.
    numbers: dict[str | int, int] = {}
    source_of = [numbers.setdefault(line if isinstance(line, str) else id(line), len(numbers)) for line in lines]
    sources = {number: engine.read_whole(line) for number, line in dict(zip(source_of, lines, strict=True)).items()}
    longest = {number: source.length for number, source in sources.items()}
    pairs = list(zip(source_of, texts, strict=True))
    targets = {}
    for number, text in set(pairs):
        ids = engine.processor.in_decoder_order(engine.targets.as_written(text, sources[number]))
        check_length(text, len(ids))
        targets[number, text] = ids
        longest[number] = max(longest[number], len(ids))

    def score_batch(batch: list[tuple[int, str]]) -> list[float]:
        rows: dict[int, int] = {}
        sentence_index = np.array([rows.setdefault(number, len(rows)) for number, _ in batch])
        source = engine.source_batch([sources[number] for number in rows])
        target = pad_tokens([targets[pair] for pair in batch])
        return forced_decode(engine.model, source, target, sentence_index).log_probs.sum(axis=1).tolist()

    # A source's hypotheses stay together and sorted, so that it is encoded once and they share their prefixes.
    distinct = sorted(targets, key=lambda pair: (pair[0], targets[pair]))
    values = engine.map_batches(score_batch, distinct, [longest[number] for number, _ in distinct])
    scores = dict(zip(distinct, values, strict=True))
    return [(scores[pair], len(targets[pair]) + 1) for pair in pairs]


def score_tokens(engine: Engine, pairs: Sequence[tuple[Sentence, list[int]]]) -> list[TokenScores]:
    """Force-decode pairs of a source and its translation's ids."""
    processor = engine.processor

    def score_batch(batch: list[tuple[Sentence, list[int]]]) -> list[TokenScores]:
        sources, targets = zip(*batch, strict=True)
        target = pad_tokens([processor.in_decoder_order(ids) for ids in targets])
        log_probs, weights = forced_decode(
            engine.model, engine.source_batch(sources), target, np.arange(len(batch)), engine.attends
        )
        results = []
        for row, (source, ids) in enumerate(batch):
            steps = processor.in_decoder_order(list(range(len(ids))))
            attention = None if weights is None else engine.in_reading_order(weights[row], len(ids), source)
            results.append(TokenScores(log_probs[row, [*steps, len(ids)]].tolist(), attention))
        return results

    return engine.map_batches(score_batch, pairs, [max(source.length, len(ids)) for source, ids in pairs])


def sentence_vectors(engine: Engine, lines: Sequence[Source]) -> NDArray[np.float32]:
    """Give [lines, width]. The vectors of an ensemble's members are concatenated."""
    sources = list(map(engine.read_whole, lines))

    def embed_batch(batch: list[Sentence]) -> list[NDArray[np.float32]]:
        source = engine.source_batch(batch)
        return list(np.hstack([member.sentence_vectors(source) for member in engine.members], dtype=np.float32))

    vectors = engine.map_batches(embed_batch, sources, [source.length for source in sources], EMBEDDING_BATCH)
    return np.array(vectors, np.float32).reshape(len(lines), sum(member.width for member in engine.members))
