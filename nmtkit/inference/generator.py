"""The generator: it batches sentences, runs the search, and turns its hypotheses into text."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import tee
from typing import NamedTuple

import numpy as np

from nmtkit.config.options import SearchOptions
from nmtkit.decoding.beam_search import BeamConfig, Hypothesis, LogitsProcessor, beam_search, default_prune_threshold
from nmtkit.decoding.constrained import Constraint, ForcedPrefix, TokenMask
from nmtkit.decoding.forced import forced_decode
from nmtkit.decoding.predictor import Predictor, SourceBatch, pad_tokens
from nmtkit.decoding.repetition import RepetitionLimits
from nmtkit.decoding.sampling import Sampler
from nmtkit.inference.engine import Engine
from nmtkit.inference.inputs import Input, prefix_subwords
from nmtkit.inference.outputs import Output, Translation, first_distinct
from nmtkit.text.pipeline import Sentence
from nmtkit.text.postprocessing import needs_attention, restore
from nmtkit.text.slots import SlotOrder
from nmtkit.text.tokenizer import detokenize
from nmtkit.text.vocabulary import BOS, EOS, PAD, SLOTS, UNK
from nmtkit.text.words import Unit

LENGTH_OFFSETS = {"plain": 0, "gnmt": 5}
NBEST_SURPLUS = 1.3  # A long n-best list is searched for with some spare rows, since some will spell the same text.


class _Job(NamedTuple):
    input: Input
    prefix: list[Unit]
    max_length: int


class Generator:
    def __init__(self, engine: Engine, options: SearchOptions, nbest: int, scored: bool) -> None:
        """Unless they must be `scored`, translations may have a shortlist's scores, which are a little too high."""
        self.engine = engine
        self.options = options
        self._scored = scored
        self._shortlist = engine.shortlist if options.shortlist and not options.sample else None
        self.nbest = 1 if options.sample else nbest
        beam = 1 if options.sample else max(options.beam, nbest)
        config = BeamConfig(
            beam=beam,
            nbest=self.nbest,
            length_penalty=options.length_penalty,
            length_offset=LENGTH_OFFSETS[options.length_form],
            coverage_penalty=options.coverage_penalty,
            prune_threshold=default_prune_threshold(beam) if options.prune is None else options.prune or math.inf,
            needs_scores=scored or options.sample,
        )
        self.config = widened(config, NBEST_SURPLUS)

        settings = engine.processor.settings
        target = engine.processor.target
        # A translation writes no markup of its own, unless the model's text is escaped and so is full of it.
        self._markup = target.markup if engine.processor.translates_words and not settings.target_style.escaped else {}
        # Subwords can spell any word, so with them UNK stands only for a placeholder.
        slots = [target.vocabulary.ids[token] for token in SLOTS if token in target.vocabulary.ids]
        self._mask = TokenMask(
            banned=[PAD, BOS],
            banned_first=[EOS, *target.invisible_ids],  # A line with text never gets a blank translation.
            reserved=[*([*slots, UNK] if target.bpe else []), *self._markup],
        )
        # Speech, code and text that is spelt by the letter repeat themselves in ways that no source word shows.
        repeats_freely = settings.source_features or settings.keep_spaces or settings.characters
        self._repetition = None if repeats_freely else RepetitionLimits(target.letters)

    def generate(self, inputs: Sequence[Input], config: BeamConfig | None = None) -> list[list[Output]]:
        """Give each input's distinct translations, best first."""
        config = config or self.config
        jobs = [self._job(each) for each in inputs if each.fixed_text is None]
        lengths = [job.input.source.length for job in jobs]
        batch_size = self.options.batch_size or max(1, self.engine.max_hypotheses // max(config.beam, 3))
        searched = iter(self.engine.map_batches(partial(self._translate, config=config), jobs, lengths, batch_size))
        return [
            next(searched)
            if (text := each.fixed_text) is None
            else [Output(Translation(text, 0.0, 0.0), each.source, [], [])]
            for each in inputs
        ]

    def _job(self, each: Input) -> _Job:
        prefix = prefix_subwords(self.engine, each.prefix, each.source) if each.prefix else []
        usual = self.engine.processor.settings.longest_output or 2 * each.source.length + 10
        # Once it can repeat nothing, a translation that was truncated is likely to need more room.
        limit = each.completion_length or self.options.max_length or usual * (1 + each.was_truncated) + len(prefix)
        return _Job(each, prefix, max(len(prefix), limit))

    def _translate(self, batch: list[_Job], config: BeamConfig) -> list[list[Output]]:
        # Attention places a source's slots, and finds the words that a whole-word model lacks.
        may_need_attention = not self.engine.processor.target.bpe or any(job.input.source.slots for job in batch)
        found = self._search(batch, replace(config, keeps_attention=self.engine.attends and may_need_attention))
        return list(map(self._nbest, batch, found))

    def _search(self, batch: list[_Job], config: BeamConfig) -> list[list[Hypothesis]]:
        constraints = {row: each for row, each in enumerate(map(self._constraint, batch)) if any(each)}
        processors: list[LogitsProcessor] = [replace(self._mask, constraints=constraints)]
        if self.options.sample:
            processors.append(Sampler([job.input.seed for job in batch], self.options))
        prefixes = [
            self.engine.targets.prefix_ids(job.prefix, job.input.source.slots) if job.prefix else [] for job in batch
        ]
        if any(prefixes):
            processors = [ForcedPrefix(prefixes, processors)]
        model = self.engine.model
        source = self.engine.source_batch([job.input.source for job in batch])
        max_lengths = [job.max_length for job in batch]
        if not self._shortlist:
            return beam_search(model, source, max_lengths, config, processors)
        required = [
            [*prefix, *(slot.token for slot in job.input.source.slots if slot.token)]
            for job, prefix in zip(batch, prefixes, strict=True)
        ]
        found = beam_search(
            model, source, max_lengths, config, processors, self._shortlist.select(source.inputs, required)
        )
        return (
            _rescored(model, source, [each[: 2 * config.nbest - 1] for each in found], config)
            if self._scored
            else found
        )

    def _nbest(self, job: _Job, hypotheses: list[Hypothesis]) -> list[Output]:
        """Spare hypotheses take the place of faulty ones below the best, which saves a second search."""
        every, again = tee(self._output(job, each) for each in hypotheses)
        sound = (each for rank, each in enumerate(every) if not (rank and (each.loops or each.truncated)))
        found = first_distinct(sound, self.nbest)
        return found if len(found) == self.nbest else first_distinct(again, self.nbest)

    def _output(self, job: _Job, hypothesis: Hypothesis) -> Output:
        """Restore placeholders, case and ending."""
        engine = self.engine
        source = job.input.source
        ids = engine.processor.in_decoder_order(hypothesis.tokens)
        attention = None
        if hypothesis.attention and needs_attention(ids, source):
            attention = engine.in_reading_order(hypothesis.attention(), len(ids), source)
        tokens, inserted = restore(ids, source, engine.processor, attention, job.prefix)
        translation = Translation(detokenize(tokens) or " ".join(source.words), hypothesis.log_prob, hypothesis.score)
        loops = self._loops(hypothesis.tokens[len(job.prefix) :], source)
        return Output(translation, source, ids, tokens, inserted, len(ids) >= job.max_length, loops)

    def _constraint(self, job: _Job) -> Constraint:
        """Allow the source's own placeholders and markup. In a second search, ban loops or an early EOS."""
        source = job.input.source
        has_slots = any(slot.token for slot in source.slots)
        order = SlotOrder(source.slots, self.engine.processor.settings.reverse_target) if has_slots else None
        markup = self._markup_for(source)
        limits = self._repetition_limits(source, job.input.was_truncated) if job.input.bans_loops else None
        must_complete = bool(job.input.completion_length)

        def allowed(tokens: list[int]) -> list[int]:
            return [*(order.options(tokens) if order else ()), *markup]

        def banned(tokens: list[int]) -> list[int]:
            loops = limits.banned(tokens[len(job.prefix) :]) if limits else []
            return [*loops, EOS] if must_complete and order and order.options(tokens) else loops

        return Constraint(allowed if order or markup else None, banned if limits or must_complete else None)

    def _markup_for(self, source: Sentence) -> list[int]:
        """Give the target tokens whose markup characters the source has as plain text."""
        marks = self.engine.processor.source.markup if self._markup else {}
        if not marks or marks.keys().isdisjoint(source.ids):
            return []
        present = set().union(*(marks.get(token, ()) for token in source.ids))
        return [token for token, characters in self._markup.items() if characters <= present]

    def _repetition_limits(self, source: Sentence, strict: bool = False) -> RepetitionLimits | None:
        letters = self.engine.processor.source.letters
        return self._repetition and self._repetition.for_source(source.ids, letters, strict)

    def _loops(self, tokens: list[int], source: Sentence) -> bool:
        """Most translations pass the strictest limits, which spares working out their own."""
        suspect = self._repetition is not None and self._repetition.has_loop(tokens)
        return suspect and (limits := self._repetition_limits(source)) is not None and limits.has_loop(tokens)


def _rescored(
    model: Predictor, source: SourceBatch, found: list[list[Hypothesis]], config: BeamConfig
) -> list[list[Hypothesis]]:
    """Give hypotheses their log-probabilities under the whole vocabulary, and rank them by those."""
    rows = sorted((sentence, hypothesis) for sentence, hypotheses in enumerate(found) for hypothesis in hypotheses)
    rescored: list[list[Hypothesis]] = [[] for _ in found]
    if rows:
        target = pad_tokens([hypothesis.tokens for _, hypothesis in rows])
        forced = forced_decode(model, source, target, np.array([sentence for sentence, _ in rows])).log_probs
        for (sentence, hypothesis), log_prob in zip(rows, forced.sum(axis=1).tolist(), strict=True):
            gain = config.normalize(log_prob - hypothesis.log_prob, len(hypothesis.tokens) + 1)
            rescored[sentence].append(hypothesis._replace(log_prob=log_prob, score=hypothesis.score + gain))
    return [sorted(hypotheses, key=lambda each: -each.score) for hypotheses in rescored]


def widened(config: BeamConfig, factor: float) -> BeamConfig:
    nbest = math.floor(config.nbest * factor)
    return replace(config, nbest=nbest, beam=max(nbest, config.beam * math.floor(factor)))
