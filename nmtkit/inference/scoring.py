"""The log-probabilities of given translations."""

from collections.abc import Sequence

import torch

from nmtkit.decoding.forced import forced_scores
from nmtkit.inference.engine import Engine, check_length
from nmtkit.interface import padded


def score_pairs(engine: Engine, pairs: Sequence[tuple[str, str]]) -> list[float]:
    codec, copier = engine.codec, engine.copier
    sources = {line: copier.read(line) for line in {source for source, _ in pairs}}
    targets = {pair: codec.in_decoder_order(copier.target_ids(pair[1], sources[pair[0]])) for pair in set(pairs)}
    longest = {line: len(source.ids) for line, source in sources.items()}
    for (line, _), ids in targets.items():
        longest[line] = max(longest[line], len(ids))
        check_length(line, longest[line])

    def score_batch(batch: list[tuple[str, str]]) -> list[float]:
        rows: dict[str, int] = {}
        owners = torch.tensor([rows.setdefault(line, len(rows)) for line, _ in batch], device=engine.device)
        source = engine.encoder_input([sources[line] for line in rows])
        return forced_scores(
            engine.model, source, padded([targets[pair] for pair in batch], engine.device), owners
        ).tolist()

    # A source's hypotheses stay together and sorted, so that it is encoded once and they share their prefixes.
    distinct = sorted(targets, key=lambda pair: (pair[0], targets[pair]))
    values = engine.in_batches(score_batch, distinct, [longest[line] for line, _ in distinct])
    scores = dict(zip(distinct, values, strict=True))
    return [scores[pair] for pair in pairs]
