"""The log-probabilities of given translations."""

from collections.abc import Sequence

import torch

from nmtkit.decoding.forced import forced_scores
from nmtkit.decoding.predictor import padded
from nmtkit.inference.engine import Engine, Source, check_length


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
        targets[owner, text] = ids = engine.codec.in_decoder_order(engine.targets.as_written(text, sources[owner]))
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
