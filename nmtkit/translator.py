"""Text in, text out: the Python API, which the commands and validation use too."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from nmtkit.checkpoint import ModelFolder
from nmtkit.corpus.batches import cut_batches
from nmtkit.decoding.beam import Hypothesis, Search, beam_search, default_margin
from nmtkit.decoding.ensemble import Ensemble
from nmtkit.decoding.forced import forced_scores
from nmtkit.decoding.translations import Translation, first_distinct, join_parts
from nmtkit.errors import NmtkitError
from nmtkit.hardware import Hardware, Workers
from nmtkit.interface import Predictor, padded
from nmtkit.text.codec import Codec
from nmtkit.text.sentences import encode_in_parts
from nmtkit.text.vocabulary import END

log = logging.getLogger(__name__)

DEFAULT_BEAM = 5
DEFAULT_LENGTH_PENALTY = 1.0
MAX_BEAM = 10_000
MAX_WIDENINGS = 3
# For each kind of device: the hypotheses in a batch, and their scores over the vocabulary.
ROWS = {"cpu": 640, "cuda": 2560}
MAX_SCORES = {"cpu": 8_000_000, "cuda": 100_000_000}
SHORT_SENTENCE = 32  # batches of longer sentences are made smaller in proportion

Item = TypeVar("Item")
Result = TypeVar("Result")


class Translator:
    def __init__(self, model: Predictor, codec: Codec, device: torch.device, workers: Workers) -> None:
        self.model = model
        self.codec = codec
        self.device = device
        self.workers = workers
        self._rows_at_once = max(1, min(ROWS[device.type], MAX_SCORES[device.type] // len(codec.target.vocabulary)))
        self._banned_first = [END, *codec.target.invisible_ids()]  # a line with text never gets a blank translation

    @classmethod
    def from_folders(
        cls, paths: Sequence[str | PathLike[str]], device: str, threads: int | None, precision: str
    ) -> "Translator":
        hardware = Hardware.choose(device, threads, precision)
        first, *others = folders = [ModelFolder.open(Path(path)) for path in paths]
        for other in others:
            if difference := first.codec.difference(other.codec):
                raise NmtkitError(
                    f"{first.path} and {other.path} have different {difference}, so they cannot form an ensemble. "
                    "Train its members on one prepared folder."
                )
        members = [member for folder in folders for member in folder.load_members(hardware)]
        for folder in folders:
            if not all(folder.record_path(member).exists() for member in folder.members):
                log.warning("%s has not finished training; using the weights that it has so far.", folder.path)
        model = Ensemble(members) if len(members) > 1 else members[0]
        return cls(model, first.codec, hardware.device, Workers(hardware))

    def translate(
        self,
        lines: Iterable[str],
        *,
        beam: int = DEFAULT_BEAM,
        length_penalty: float = DEFAULT_LENGTH_PENALTY,
        max_length: int | None = None,
        batch_size: int | None = None,
        prune: float | None = None,
    ) -> list[str]:
        """The best translation of each line. The options are those of `nbest`."""
        lists = self.nbest(
            lines,
            1,
            beam=beam,
            length_penalty=length_penalty,
            max_length=max_length,
            batch_size=batch_size,
            prune=prune,
        )
        return [translations[0].text for translations in lists]

    def nbest(
        self,
        lines: Iterable[str],
        n: int,
        *,
        beam: int = DEFAULT_BEAM,
        length_penalty: float = DEFAULT_LENGTH_PENALTY,
        max_length: int | None = None,
        batch_size: int | None = None,
        prune: float | None = None,
    ) -> list[list[Translation]]:
        """The `n` best distinct translations of each line, best first. A blank line has one, which is blank.

        A score is the log-probability divided by length ** `length_penalty`. `max_length` is in subwords, and by
        default twice the source's plus ten. `batch_size` is in sentences. A hypothesis that falls `prune` behind in
        log-probability is dropped; by default that grows with the beam, and 0 turns it off.
        """
        for name, value in ("n", n), ("beam", beam), ("max_length", max_length), ("batch_size", batch_size):
            if value is not None and value < 1:
                raise NmtkitError(f"{name} must be 1 or more, not {value}.")
        if max(n, beam) > MAX_BEAM:
            raise NmtkitError(f"a beam or n-best list of {max(n, beam)} is too large. The limit is {MAX_BEAM}.")
        if not 0 <= length_penalty <= 10:
            raise NmtkitError(f"the length penalty must be from 0 to 10, not {length_penalty}.")
        if prune is not None and not prune >= 0:
            raise NmtkitError(f"prune must be 0 or more, not {prune}.")
        beam = max(beam, n)
        margin = default_margin(beam) if prune is None else prune or math.inf
        search = Search(beam, n, length_penalty, margin, self.codec.target.unwritable_ids(), self._banned_first)
        parts = [encode_in_parts(line, self.codec.source, self.codec.settings.max_length) for line in _listed(lines)]
        sources = [self.codec.in_encoder_order(part) for line in parts for part in line]
        found = iter(self._search(sources, search, max_length, batch_size))
        return [join_parts(list(islice(found, len(line))), n) for line in parts]

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """log P(target | source) for each pair: the natural logarithm, end of sentence included."""
        sources, targets = _listed(sources), _listed(targets)
        if len(sources) != len(targets):
            raise NmtkitError(f"there are {len(sources)} sources but {len(targets)} targets. Give one for each.")
        distinct = dict.fromkeys(zip(sources, targets, strict=True))
        source_ids = {line: self.codec.in_encoder_order(self.codec.source.encode(line)) for line in set(sources)}
        target_ids = {line: self.codec.in_decoder_order(self.codec.target.encode(line)) for line in set(targets)}
        # A source's hypotheses stay together and sorted, so that it is encoded once and they share their prefixes.
        pairs = sorted(distinct, key=lambda pair: (pair[0], target_ids[pair[1]]))
        longest = {line: len(ids) for line, ids in source_ids.items()}
        for source, target in pairs:
            longest[source] = max(longest[source], len(target_ids[target]))

        def score_batch(batch: list[tuple[str, str]]) -> list[float]:
            rows: dict[str, int] = {}
            owners = torch.tensor([rows.setdefault(source, len(rows)) for source, _ in batch], device=self.device)
            source = padded([source_ids[line] for line in rows], self.device)
            target = padded([target_ids[line] for _, line in batch], self.device)
            return forced_scores(self.model, source, target, owners).tolist()

        values = self._in_batches(score_batch, pairs, [longest[source] for source, _ in pairs], self._rows_at_once)
        scores = dict(zip(pairs, values, strict=True))
        return [scores[pair] for pair in zip(sources, targets, strict=True)]

    def _search(
        self,
        sources: list[list[int]],
        search: Search,
        max_length: int | None,
        batch_size: int | None,
        widenings: int = 0,
    ) -> list[list[Translation]]:
        def search_batch(batch: list[list[int]]) -> list[list[Translation]]:
            limits = [max_length or 2 * len(source) + 10 for source in batch]
            return [
                first_distinct(map(self._as_text, found), search.nbest)
                for found in beam_search(self.model, padded(batch, self.device), limits, search)
            ]

        size = batch_size or max(1, self._rows_at_once // search.beam)
        results = self._in_batches(search_batch, sources, [len(source) for source in sources], size)
        # Different subwords can spell the same text, and leave a list short.
        short = [row for row, translations in enumerate(results) if len(translations) < search.nbest]
        if short and widenings < MAX_WIDENINGS:
            wider = replace(search, beam=2 * search.beam, nbest=2 * search.nbest)
            again = self._search([sources[row] for row in short], wider, max_length, batch_size, widenings + 1)
            for row, translations in zip(short, again, strict=True):
                results[row] = translations[: search.nbest]
        return results

    def _as_text(self, hypothesis: Hypothesis) -> Translation:
        ids, log_prob, score = hypothesis
        return Translation(self.codec.target.decode(self.codec.in_decoder_order(ids)), log_prob, score)

    def _in_batches(
        self,
        work: Callable[[list[Item]], list[Result]],
        items: list[Item],
        lengths: list[int],
        size: int,
    ) -> list[Result]:
        """Run `work` on batches of like length, side by side, and give its results in the order of `items`."""
        costs = np.maximum(np.array(lengths, np.int64), SHORT_SENTENCE)
        fair_share = math.ceil(costs.sum() / self.workers.count)  # so that a small input still uses every worker
        batches = cut_batches(np.argsort(lengths, kind="stable"), costs, min(size * SHORT_SENTENCE, fair_share))[::-1]
        results = self.workers.map(work, ([items[row] for row in batch] for batch in batches))
        by_row = dict(zip(chain.from_iterable(batches), chain.from_iterable(results), strict=True))
        return [by_row[row] for row in range(len(items))]


def _listed(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, str):
        raise NmtkitError("expected a list of lines, not one string. Put it in a list.")
    return list(lines)
