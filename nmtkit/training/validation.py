"""Loss and BLEU on the validation text, by the code that `translate` and `score` run."""

import time
from collections.abc import Sequence

from nmtkit.inference.engine import Source, check_length
from nmtkit.inference.scorer import score_pairs
from nmtkit.inference.translator import Translator
from nmtkit.metrics import Measure
from nmtkit.text.processor import TextProcessor

CAUTION = 6  # A poor model rambles to the length limit, and can take several times as long as expected.


class Validator:
    def __init__(self, processor: TextProcessor, pairs: Sequence[tuple[Source, str]]) -> None:
        self.settings = processor.settings
        self.pairs = pairs
        self.lengths = [len(processor.target.encode(target)) + 1 for _, target in pairs]
        # It is checked now, and not when the run is over.
        for (source, target), length in zip(pairs, self.lengths, strict=True):
            check_length(target, max(length, len(processor.source.encode(source)) if isinstance(source, str) else 0))

    def measure(
        self, translator: Translator, allowed_seconds: float, expected_seconds: float
    ) -> tuple[float, float, int]:
        """Give loss, BLEU, and the lines that they cover: all, or the even sample that fitted in the time allowed."""
        rounds = min(len(self.pairs), 1 + int(CAUTION * expected_seconds / max(allowed_seconds, 0.1)))
        rows: list[int] = []
        hypotheses: list[str] = []
        scored: list[tuple[float, int]] = []
        started = time.monotonic()
        for done in range(1, rounds + 1):
            chosen = range(done - 1, len(self.pairs), rounds)
            sources, targets = zip(*(self.pairs[row] for row in chosen), strict=True)
            rows += chosen
            hypotheses += translator.translate(sources)
            scored += score_pairs(translator.engine, sources, targets)
            if (time.monotonic() - started) * (done + 1) / done > allowed_seconds:
                break
        log_prob, tokens = map(sum, zip(*scored, strict=True))
        return -log_prob / tokens, self._bleu(hypotheses, rows), len(rows)

    def _bleu(self, hypotheses: list[str], rows: list[int]) -> float:
        settings = self.settings
        measure = Measure("bleu", settings.target_language, settings.lowercase, settings.tokenized)
        return measure.corpus(hypotheses, [[self.pairs[row][1] for row in rows]]).score
