"""From requests to their translations as text."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from nmtkit.config.options import SearchOptions
from nmtkit.decoding.beam_search import Constraint, Hypothesis, Search, beam_search, default_margin
from nmtkit.decoding.constraints import RepetitionLimits
from nmtkit.decoding.sampling import Steer
from nmtkit.inference.engine import Engine
from nmtkit.inference.inputs import Request, prefix_subwords
from nmtkit.inference.outputs import Translation, first_distinct
from nmtkit.inference.scorer import read_pairs
from nmtkit.text.pipeline import Sentence
from nmtkit.text.placeholders import holds_all
from nmtkit.text.postprocessing import needs_attention, restore
from nmtkit.text.processor import LanguageProcessor
from nmtkit.text.slots import SlotOrder
from nmtkit.text.tokenizer import detokenize
from nmtkit.text.vocabulary import BOS, EOS, PAD, SLOTS, UNK
from nmtkit.text.words import Unit

MAX_WIDENINGS = 3
ROOM_PER_PLACEHOLDER = 3  # tokens. With more, a model that must write one invents a sentence for it.
SURPLUS = 0.3  # of a long n-best list is searched for as well, since different subwords can spell the same text


LENGTH_OFFSETS = {"plain": 0, "gnmt": 5}


class Found(NamedTuple):
    translation: Translation
    source: Sentence
    ids: list[int]  # in reading order; none if the model had no part in it
    tokens: list[str]  # their text, with placeholders, case and ending restored
    inserted: Sequence[str] = ()  # the placeholders that the model left out
    truncated: bool = False
    loops: bool = False

    @property
    def text(self) -> str:
        return self.translation.text


class Searcher:
    def __init__(self, engine: Engine, options: SearchOptions, nbest: int) -> None:
        self.engine, self.options = engine, options
        settings, search = engine.processor.settings, search_for(options, nbest, engine.processor.target)
        # A translation writes no markup of its own, unless the model's text is escaped and so is full of it.
        self._markup = (
            engine.processor.target.markup
            if engine.processor.translates_words and not settings.target_style.escaped
            else {}
        )
        self.search, self.nbest = replace(search, reserved=[*search.reserved, *self._markup]), search.nbest
        # Speech, code and text that is spelt by the letter repeat themselves in ways that no source word shows.
        free = settings.source_features or settings.keep_spaces or settings.characters
        self._repetition = None if free else RepetitionLimits(engine.processor.target.letters)

    def __call__(self, given: Sequence[Request]) -> list[list[Found]]:
        requests, results = list(given), [_copied(request) for request in given]
        rows, search = [row for row, found in enumerate(results) if not found], self._wider(self.search, 1 + SURPLUS)
        for _ in range(1 + MAX_WIDENINGS):
            pending = rows
            while pending:
                for row, found in zip(pending, self._run([requests[row] for row in pending], search), strict=True):
                    results[row] = found or results[row]
                revised = {row: again for row in pending if (again := _revised(requests[row], results[row]))}
                for row, request in revised.items():
                    requests[row] = request
                pending = list(revised)
            rows, search = [row for row in rows if len(results[row]) < self.nbest], self._wider(search, 2)
        if self.engine.pipeline.numbered and self.nbest == 1 < self.search.beam:
            self._complete(requests, results)
        return results

    def _complete(self, requests: list[Request], results: list[list[Found]]) -> None:
        """Where a placeholder was left out, a search that prunes nothing may find a translation that has it."""
        lacking = {
            row: request._replace(room=len(best.ids) + ROOM_PER_PLACEHOLDER * (1 + len(best.inserted)))
            for row, (request, (best,)) in enumerate(zip(requests, results, strict=True))
            if best.inserted and not self.options.max_length
        }
        for row, found in zip(
            lacking, self._run([*lacking.values()], replace(self.search, margin=math.inf)), strict=True
        ):
            if found and not (found[0].truncated or found[0].loops or found[0].inserted):
                results[row] = found

    def _wider(self, search: Search, factor: float) -> Search:
        nbest = math.floor(search.nbest * factor)
        return replace(search, nbest=nbest, beam=max(nbest, search.beam * math.floor(factor)))

    def _run(self, requests: list[Request], search: Search) -> list[list[Found]]:
        size = self.options.batch_size or max(1, self.engine.rows_at_once // search.beam)
        lengths = [len(request.source.ids) for request in requests]
        prefixes = [prefix_subwords(self.engine, request) for request in requests]
        limits = [self._limit(request, len(prefix)) for request, prefix in zip(requests, prefixes, strict=True)]
        jobs = list(zip(requests, prefixes, limits, strict=True))
        found = self.engine.in_batches(partial(self._search, search=search), jobs, lengths, size)
        return self._as_text(requests, prefixes, limits, found)

    def _search(self, jobs: list[tuple[Request, list[Unit], int]], search: Search) -> list[list[Hypothesis]]:
        engine, sampling = self.engine, self.options if self.options.sample else None
        batch, prefixes, limits = zip(*jobs, strict=True)
        steer = None
        if sampling or any(prefixes):
            ids = [engine.targets.prefix_ids(p, each.source.slots) for p, each in zip(prefixes, batch, strict=True)]
            steer = Steer(ids, [request.seed for request in batch], sampling)
        constraints = {row: each for row, each in enumerate(map(self._constraint, batch, prefixes)) if any(each)}
        source = engine.encoder_input([request.source for request in batch])
        return beam_search(engine.model, source, limits, search, steer, constraints)

    def _limit(self, request: Request, prefix: int) -> int:
        usual = self.engine.processor.settings.longest_output or 2 * len(request.source.ids) + 10
        # Once it can repeat nothing, a translation that goes on is likely to need the room.
        return max(prefix, request.room or self.options.max_length or usual * (1 + request.overran) + prefix)

    def _constraint(self, request: Request, prefix: Sequence[Unit]) -> Constraint:
        source, backwards = request.source, self.engine.processor.settings.reverse_target
        order, markup = (
            SlotOrder(source.slots, backwards) if any(s.token for s in source.slots) else None,
            self._markup_for(source),
        )
        allowed = (lambda tokens: [*(order.options(tokens) if order else ()), *markup]) if order or markup else None
        limits = self._limits_of(source, request.overran) if request.bans_loops else None

        def banned(tokens: list[int]) -> list[int]:
            unfinished = request.room and order is not None and bool(order.options(tokens))
            return [*(limits.banned(tokens[len(prefix) :]) if limits else ()), *[EOS] * unfinished]

        return Constraint(allowed, banned if limits or request.room else None)

    def _markup_for(self, source: Sentence) -> list[int]:
        """The tokens whose markup characters the source has as plain text."""
        marks = self.engine.processor.source.markup if self._markup else {}
        if not marks or marks.keys().isdisjoint(source.ids):
            return []
        present = set().union(*(marks.get(token, ()) for token in source.ids))
        return [token for token, characters in self._markup.items() if characters <= present]

    def _limits_of(self, source: Sentence, strict: bool = False) -> RepetitionLimits | None:
        return self._repetition and self._repetition.for_source(
            source.ids, self.engine.processor.source.letters, strict
        )

    def _loops(self, tokens: list[int], source: Sentence) -> bool:
        """Most translations pass the strictest limits, which spares working out their own."""
        suspect = self._repetition is not None and self._repetition.has_loop(tokens)
        return suspect and (limits := self._limits_of(source)) is not None and limits.has_loop(tokens)

    def _as_text(
        self, requests: list[Request], prefixes: list[list[Unit]], limits: list[int], found: list[list[Hypothesis]]
    ) -> list[list[Found]]:
        """Each request's first distinct texts. Attention is asked only where it is in doubt what goes where."""
        engine, in_reading_order = self.engine, self.engine.processor.in_decoder_order
        doubtful = {
            (row, rank): (request.source, ids)
            for row, request in enumerate(requests)
            for rank, hypothesis in enumerate(found[row][: 2 * self.nbest - 1])
            if engine.attends and needs_attention(ids := in_reading_order(hypothesis.tokens), request.source)
        }
        attention = {
            key: each.attention for key, each in zip(doubtful, read_pairs(engine, [*doubtful.values()]), strict=True)
        }

        def texts(row: int, source: Sentence) -> Iterator[Found]:
            for rank, (written, log_prob, score) in enumerate(found[row]):
                ids = in_reading_order(written)
                tokens, inserted = restore(ids, source, engine.processor, attention.get((row, rank)), prefixes[row])
                translation = Translation(detokenize(tokens) or " ".join(source.words), log_prob, score)
                loops = self._loops(written[len(prefixes[row]) :], source)
                yield Found(translation, source, ids, tokens, inserted, len(ids) >= limits[row], loops)

        return [first_distinct(texts(row, request.source), self.nbest) for row, request in enumerate(requests)]


def _copied(request: Request) -> list[Found]:
    """Layout needs no model. Nor does a sentence that is all placeholders, or one whose translation is given."""
    source = request.source
    text = request.given or (None if request.prefix and len(source.ids) else source.verbatim)
    return [] if text is None else [Found(Translation(text, 0.0, 0.0), source, [], [])]


def _revised(request: Request, results: Sequence[Found]) -> Request | None:
    """What to search for instead, if a translation lacks a term or a placeholder, or loops."""
    source = request.source
    if source.with_placeholders and not all(holds_all(found.text, source.spelt) for found in results):
        return request._replace(source=source.with_placeholders)
    if not request.bans_loops and any(found.loops or found.truncated for found in results):
        return request._replace(bans_loops=True, overran=any(found.truncated for found in results))
    return None


def search_for(options: SearchOptions, nbest: int, target: LanguageProcessor) -> Search:
    beam, nbest = (1, 1) if options.sample else (max(options.beam, nbest), nbest)
    slots = [target.vocabulary.ids[token] for token in SLOTS if token in target.vocabulary.ids]
    return Search(
        beam=beam,
        nbest=nbest,
        length_penalty=options.length_penalty,
        length_offset=LENGTH_OFFSETS[options.length_form],
        coverage_penalty=options.coverage_penalty,
        margin=default_margin(beam) if options.prune is None else options.prune or math.inf,
        reserved=[*slots, UNK] if target.bpe else [],  # subwords can spell all but placeholders
        banned=[PAD, BOS],
        banned_first=[EOS, *target.invisible_ids],  # a line with text never gets a blank translation
    )
