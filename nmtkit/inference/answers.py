"""From lines to their translations: cut each into requests, search them all together, and join the results."""

import re
import secrets
from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

from nmtkit.config.options import SearchOptions
from nmtkit.inference.engine import Engine, Source
from nmtkit.inference.generator import Found, Searcher
from nmtkit.inference.inputs import Request, read_source, requests_for
from nmtkit.inference.outputs import Translation, join_parts
from nmtkit.text.placeholder_finder import PlaceholderFinder

LOST_SHARE = 0.8  # of the length of its halves' translations, below which a translation has lost one of them
MAX_GROWTH = 1.5  # in characters

_INNER_MARK = re.compile(r"[.!?…؟।։።。！？]+\W*\w")


class Line(NamedTuple):
    source: Source
    number: int  # in its file
    prefix: str


class Job(NamedTuple):
    lines: Sequence[Line]
    finder: PlaceholderFinder
    options: SearchOptions


class Answer(NamedTuple):
    line: Line
    translations: list[Translation]  # best first
    parts: list[Found]  # the sentences and layout of which the best is made


def answer(engine: Engine, job: Job, n: int) -> list[Answer]:
    """With `n` distinct translations of each line, or `n` samples."""
    searcher, draws = Searcher(engine, job.options, n), n if job.options.sample else 1
    seed = secrets.randbits(64) if job.options.seed is None else job.options.seed
    asked = [
        (line, requests_for(engine, sentences, line.prefix, (seed, line.number, draw)))
        for line in job.lines
        for sentences in [read_source(engine, line.source, job.finder, job.options.split)]
        for draw in range(draws)
    ]
    results, answers = iter(_with_no_sentence_lost(searcher, [each for _, some in asked for each in some])), []
    for line, requests in asked:
        lists = list(chain.from_iterable(islice(results, len(requests))))
        texts, best = [[each.translation for each in found] for found in lists], [found[0] for found in lists]
        answers.append(Answer(line, join_parts(texts, [each.source.separator for each in best], searcher.nbest), best))
    return [_pooled(answers[start : start + draws]) for start in range(0, len(answers), draws)]


def _with_no_sentence_lost(searcher: Searcher, requests: Sequence[Request]) -> list[list[list[Found]]]:
    """For each request, the results of its parts. It has several where a doubtful boundary proves to be a real one."""
    results = [[found] for found in searcher(requests)]
    halves = {
        row: [Request(half, (*request.seed, number)) for number, half in enumerate(request.source.halves)]
        for row, request in enumerate(requests)
        if request.source.halves and not (request.prefix or request.given) and _seems_short(results[row][0][0])
    }
    apart = iter(searcher(list(chain.from_iterable(halves.values()))))
    for row, some in halves.items():
        lists = list(islice(apart, len(some)))
        if _has_lost_a_part(results[row][0][0], [found[0] for found in lists]):
            results[row] = lists
    return results


def _seems_short(found: Found) -> bool:
    marks, source_marks = (len(_INNER_MARK.findall(text)) for text in (found.text, " ".join(found.source.words)))
    return marks < source_marks or len(found.ids) < len(found.source.ids)


def _has_lost_a_part(whole: Found, parts: Sequence[Found]) -> bool:
    """A part that is no sentence may make the model ramble, so it counts for little more than its source's length."""
    lengths = (min(len(part.text), MAX_GROWTH * len(" ".join(part.source.words))) for part in parts)
    return len(whole.text) < LOST_SHARE * sum(lengths) or ("?" in parts[-1].text and "?" not in whole.text)


def _pooled(samples: list[Answer]) -> Answer:
    """One line's samples as one list. A blank line keeps a single row."""
    best, *others = sorted(samples, key=lambda sample: -sample.translations[0].score)
    return best._replace(translations=best.translations + [other.translations[0] for other in others if other.parts])
