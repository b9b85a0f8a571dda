"""From lines to their translations: cut each into requests, search them all together, and join the results."""

import secrets
from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

from nmtkit.decoding.options import Options
from nmtkit.decoding.translations import Translation, join_parts
from nmtkit.inference.engine import Engine, Source
from nmtkit.inference.requests import requests_for
from nmtkit.inference.searching import Found, Searcher
from nmtkit.text.copying import Sentence
from nmtkit.text.glossary import Glossary


class Line(NamedTuple):
    source: Source
    number: int  # in its file
    prefix: str


class Answer(NamedTuple):
    translations: list[Translation]  # best first
    parts: list[tuple[Sentence, Found]]  # the sentences of which the best is made


def answer(engine: Engine, n: int, lines: Sequence[Line], options: Options, glossary: Glossary | None) -> list[Answer]:
    """With `n` distinct translations of each line, or `n` samples."""
    searcher, draws = Searcher(engine, options, n), n if options.sample else 1
    seed = secrets.randbits(64) if options.seed is None else options.seed
    asked = [
        requests_for(engine, source, prefix, glossary, (seed, number, draw))
        for source, number, prefix in lines
        for draw in range(draws)
    ]
    results, answers = iter(searcher(list(chain.from_iterable(asked)))), []
    for requests in asked:
        lists = list(islice(results, len(requests)))
        translations = join_parts([[each.translation for each in found] for found in lists], searcher.nbest)
        parts = [(request.source, found[0]) for request, found in zip(requests, lists, strict=True)]
        answers.append(Answer(translations, parts))
    return [_pooled(answers[start : start + draws]) for start in range(0, len(answers), draws)]


def _pooled(samples: list[Answer]) -> Answer:
    """One line's samples as one list. A blank line keeps a single row."""
    best, *others = sorted(samples, key=lambda sample: -sample.translations[0].score)
    return Answer(best.translations + [other.translations[0] for other in others if other.parts], best.parts)
