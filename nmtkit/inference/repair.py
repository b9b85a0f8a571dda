"""Second searches, for the few sentences whose first search went wrong."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice

from nmtkit.decoding.beam_search import BeamConfig
from nmtkit.inference.generator import Generator, widened
from nmtkit.inference.inputs import Input
from nmtkit.inference.outputs import Output
from nmtkit.text.placeholders import holds_all

MAX_WIDENINGS = 3
TOKENS_PER_PLACEHOLDER = 3  # With more room, a model that must write a placeholder invents a sentence for it.
LOST_FRACTION = 0.8  # A translation shorter than this fraction of its halves' translations has lost one of them.
MAX_GROWTH = 1.5  # A half's translation counts for at most this many times its source's characters.

_INNER_MARK = re.compile(r"[.!?…؟।։።。！？]+\W*\w")

NbestList = list[Output]


def repair(generator: Generator, inputs: Sequence[Input], outputs: Sequence[NbestList]) -> list[list[NbestList]]:
    """Give the n-best lists of each input's parts. It has several where a doubtful boundary proves to be real."""
    results = [[nbest] for nbest in _Repair(generator, inputs, outputs).run()]
    halves = {
        row: [Input(half, (*each.seed, number)) for number, half in enumerate(each.source.halves)]
        for row, each in enumerate(inputs)
        if each.source.halves and not (each.prefix or each.given) and _seems_short(results[row][0][0])
    }
    if halves:
        flat = list(chain.from_iterable(halves.values()))
        apart = iter(_Repair(generator, flat, generator.generate(flat)).run())
        for row, parts in halves.items():
            lists = list(islice(apart, len(parts)))
            if _has_lost_a_part(results[row][0][0], [nbest[0] for nbest in lists]):
                results[row] = lists
    return results


class _Repair:
    def __init__(self, generator: Generator, inputs: Sequence[Input], outputs: Sequence[NbestList]) -> None:
        self.generator = generator
        self.inputs = list(inputs)
        self.outputs = list(outputs)

    def run(self) -> list[NbestList]:
        generator = self.generator
        rows = [row for row, each in enumerate(self.inputs) if each.fixed_text is None]
        self._revise(rows, generator.config)
        self._fill_short_lists(rows)
        if generator.engine.pipeline.numbered and generator.nbest == 1 < generator.config.beam:
            self._place_missing_placeholders()
        return self.outputs

    def _search(self, rows: list[int], config: BeamConfig) -> None:
        for row, nbest in zip(rows, self.generator.generate([self.inputs[row] for row in rows], config), strict=True):
            self.outputs[row] = nbest or self.outputs[row]

    def _revise(self, rows: list[int], config: BeamConfig) -> None:
        while revised := {row: each for row in rows if (each := _revised(self.inputs[row], self.outputs[row]))}:
            for row, each in revised.items():
                self.inputs[row] = each
            rows = list(revised)
            self._search(rows, config)

    def _fill_short_lists(self, rows: list[int]) -> None:
        config = self.generator.config
        for _ in range(MAX_WIDENINGS):
            rows = [row for row in rows if len(self.outputs[row]) < self.generator.nbest]
            if not rows:
                return
            config = widened(config, 2)
            self._search(rows, config)
            self._revise(rows, config)

    def _place_missing_placeholders(self) -> None:
        """A search that prunes nothing may find a translation that has the placeholders which were left out."""
        lacking = {
            row: each._replace(completion_length=len(best.ids) + TOKENS_PER_PLACEHOLDER * (1 + len(best.inserted)))
            for row, (each, (best,)) in enumerate(zip(self.inputs, self.outputs, strict=True))
            if best.inserted and not self.generator.options.max_length
        }
        unpruned = replace(self.generator.config, prune_threshold=math.inf)
        for row, nbest in zip(lacking, self.generator.generate(list(lacking.values()), unpruned), strict=True):
            if nbest and not (nbest[0].truncated or nbest[0].loops or nbest[0].inserted):
                self.outputs[row] = nbest


def _revised(each: Input, nbest: NbestList) -> Input | None:
    """Give what to search for instead, if a translation lacks a term or a placeholder, loops or is truncated."""
    source = each.source
    if source.with_placeholders and not all(holds_all(output.text, source.spelt) for output in nbest):
        return each._replace(source=source.with_placeholders)
    if not each.bans_loops and any(output.loops or output.truncated for output in nbest):
        return each._replace(bans_loops=True, was_truncated=any(output.truncated for output in nbest))
    return None


def _seems_short(output: Output) -> bool:
    marks = len(_INNER_MARK.findall(output.text))
    source_marks = len(_INNER_MARK.findall(" ".join(output.source.words)))
    return marks < source_marks or len(output.ids) < output.source.length


def _has_lost_a_part(whole: Output, parts: Sequence[Output]) -> bool:
    """A part that is no sentence may make the model ramble, so it counts for little more than its source's length."""
    lengths = (min(len(part.text), MAX_GROWTH * len(" ".join(part.source.words))) for part in parts)
    return len(whole.text) < LOST_FRACTION * sum(lengths) or ("?" in parts[-1].text and "?" not in whole.text)
