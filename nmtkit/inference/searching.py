"""From requests to their translations as text."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from nmtkit.decoding.beam import Hypothesis, Search, beam_search
from nmtkit.decoding.constrained import SPARE_TOKENS, Constraints, constrained_search
from nmtkit.decoding.options import Options
from nmtkit.decoding.steering import Steer
from nmtkit.decoding.translations import Translation, first_distinct
from nmtkit.inference.engine import Engine
from nmtkit.inference.readings import read_pairs
from nmtkit.inference.requests import Request
from nmtkit.text.copying import insert
from nmtkit.text.glossary import holds
from nmtkit.text.tokenizer import detokenize, escape
from nmtkit.text.vocabulary import UNKNOWN

MAX_WIDENINGS = 3
MIN_CONSTRAINED_BEAM = 5
CONSTRAINED_SHARE = 0.4  # of the length penalty: with all of it, padding would pay, by spreading a term's cost thin
SURPLUS = 0.3  # of a long n-best list is searched for as well, since different subwords can spell the same text


class Found(NamedTuple):
    translation: Translation
    ids: list[int]  # in reading order; none if the model had no part in it
    tokens: list[str]  # their text, with spans copied

    @property
    def text(self) -> str:
        return self.translation.text


class Searcher:
    def __init__(self, engine: Engine, options: Options, nbest: int) -> None:
        self.engine, self.options = engine, options
        self.search = options.search(nbest, engine.codec.target)
        self.nbest = self.search.nbest

    def __call__(self, requests: Sequence[Request]) -> list[list[Found]]:
        results = [self._copied(request) for request in requests]
        rows = [row for row, found in enumerate(results) if not found]

        def redo(rows: list[int], search: Search, constrained: bool) -> None:
            for row, found in zip(rows, self._run([requests[row] for row in rows], search, constrained), strict=True):
                results[row] = found or results[row]

        def lacking(row: int) -> bool:
            return not all(holds(each.text, term) for each in results[row] for term in requests[row].terms)

        search = self._wider(self.search, 1 + SURPLUS)
        for _ in range(1 + MAX_WIDENINGS):
            redo(rows, search, constrained=False)
            redo([row for row in rows if requests[row].terms and lacking(row)], search, constrained=True)
            rows, search = [row for row in rows if len(results[row]) < self.nbest], self._wider(search, 2)
        return [
            _holding(found, request.terms) if request.terms else found
            for request, found in zip(requests, results, strict=True)
        ]

    def _wider(self, search: Search, factor: float) -> Search:
        nbest = math.floor(search.nbest * factor)
        return replace(search, nbest=nbest, beam=max(nbest, search.beam * math.floor(factor)))

    def _copied(self, request: Request) -> list[Found]:
        """A sentence that is all spans and punctuation needs no model, and nor does one whose translation is given."""
        if request.given:
            return [Found(Translation(request.given, 0.0, 0.0), [], [])]
        source, vocabulary = request.source, self.engine.codec.source.vocabulary
        if (
            request.prefix
            or request.terms
            or self.engine.codec.settings.task == "generate"
            or not source.is_all_spans(vocabulary)
        ):
            return []
        tokens = [
            escape(source.spans[at]) if at in source.spans else vocabulary.tokens[index]
            for at, index in enumerate(source.ids)
        ]
        return [Found(Translation(detokenize(tokens), 0.0, 0.0), [], [])]

    def _run(self, requests: list[Request], search: Search, constrained: bool) -> list[list[Found]]:
        work = partial(self._constrained if constrained else self._free, search=search)
        size = self.options.batch_size or max(1, self.engine.rows_at_once // search.beam // (1 + constrained))
        return self.engine.in_batches(work, requests, [len(request.source.ids) for request in requests], size)

    def _free(self, batch: list[Request], search: Search) -> list[list[Found]]:
        source, limits = self.engine.encoder_input([request.source for request in batch]), map(self._limit, batch)
        steer = self._steer(batch, self.options if self.options.sample else None)
        return self._as_text(batch, beam_search(self.engine.model, source, list(limits), search, steer))

    def _constrained(self, batch: list[Request], search: Search) -> list[list[Found]]:
        source, phrases = (
            self.engine.encoder_input([request.source for request in batch]),
            list(map(self._phrases, batch)),
        )
        limits = [
            self._limit(each, sum(map(len, wanted)) + SPARE_TOKENS) for each, wanted in zip(batch, phrases, strict=True)
        ]
        search = replace(
            search,
            beam=max(search.beam, MIN_CONSTRAINED_BEAM),
            length_penalty=CONSTRAINED_SHARE * search.length_penalty,
        )
        constraints = Constraints(phrases, self.engine.codec.target.unfinished_ids)
        found = constrained_search(self.engine.model, source, limits, search, self._steer(batch, None), constraints)
        return self._as_text(batch, found)

    def _limit(self, request: Request, needed: int = 0) -> int:
        needed += len(request.prefix)
        usual = self.engine.codec.settings.longest_output or 2 * len(request.source.ids) + 10
        return max(needed, self.options.max_length or usual + needed)

    def _steer(self, batch: list[Request], sampling: Options | None) -> Steer | None:
        if not sampling and not any(request.prefix for request in batch):
            return None
        prefixes = [self.engine.codec.target.vocabulary.lookup(request.prefix) for request in batch]
        return Steer(prefixes, [request.seed for request in batch], sampling)

    def _phrases(self, request: Request) -> list[tuple[int, ...]]:
        """The terms' ids, but for those that the prefix or a longer term holds."""
        terms, codec = request.terms, self.engine.codec
        others = [[detokenize(request.prefix), *(other for other in terms if other != term)] for term in terms]
        needed = [
            term for term, texts in zip(terms, others, strict=True) if not any(holds(text, term) for text in texts)
        ]
        return [tuple(codec.in_decoder_order(codec.target.encode(term))) for term in needed]

    def _as_text(self, requests: list[Request], found: list[list[Hypothesis]]) -> list[list[Found]]:
        """Each request's first distinct texts. Attention is asked only where it is in doubt which span goes where."""
        engine, in_reading_order = self.engine, self.engine.codec.in_decoder_order
        doubtful = {
            (row, rank): (request.source, in_reading_order(hypothesis.tokens))
            for row, request in enumerate(requests)
            for rank, hypothesis in enumerate(found[row][: 2 * self.nbest - 1])
            if engine.attends and not len(request.source.spans) == hypothesis.tokens.count(UNKNOWN) <= 1
        }
        attention = {
            key: each.attention for key, each in zip(doubtful, read_pairs(engine, [*doubtful.values()]), strict=True)
        }

        def texts(row: int, request: Request) -> Iterator[Found]:
            for rank, (written, log_prob, score) in enumerate(found[row]):
                ids = in_reading_order(written)
                tokens = engine.copier.write(ids, request.source, attention.get((row, rank)), request.prefix)
                yield Found(Translation(detokenize(tokens), log_prob, score), ids, tokens)

        return [first_distinct(texts(row, request), self.nbest) for row, request in enumerate(requests)]


def _holding(found: list[Found], terms: Sequence[str]) -> list[Found]:
    """Those that hold every term. If the search has glued a stray subword to one in all, the best gets it again."""
    if holding := [each for each in found if all(holds(each.text, term) for term in terms)]:
        return holding
    translation, ids, tokens = found[0]
    for term in terms:
        if not holds(translation.text, term):
            insert(tokens, term)
    return [Found(translation._replace(text=detokenize(tokens)), ids, tokens)]
