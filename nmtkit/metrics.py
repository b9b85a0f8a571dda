"""BLEU, chrF and TER by sacreBLEU, and word error rate and ROUGE in its manner."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.metrics.base import Metric

from nmtkit.errors import NmtkitError
from nmtkit.formats.languages import base_language
from nmtkit.word_metrics import Rouge, Wer

METRICS = "bleu", "chrf", "ter", "wer", "rouge"

Text = Sequence[str]


@dataclass(frozen=True)
class Result:
    score: float
    line: str  # as the sacrebleu command prints it, signature included
    details: dict[str, Any]


class Comparison(NamedTuple):
    interval: tuple[float, float]  # of 95% confidence
    p_value: float | None  # the chance of so great a difference from the first system by luck (Koehn 2004)


@dataclass(frozen=True)
class Measure:
    """With `tokenized`, BLEU equals Moses' multi-bleu.perl. `references` are one or more whole translations."""

    metric: str = "bleu"
    language: str | None = None
    lowercase: bool = False
    tokenized: bool = False

    def corpus(self, hypotheses: Text, references: Sequence[Text]) -> Result:
        for reference in references:
            if len(reference) != len(hypotheses) or not reference:  # sacrebleu would score the lines in common
                raise NmtkitError(f"there are {len(hypotheses)} hypotheses but {len(reference)} references.")
        scorer = self._scorer()
        score = scorer.corpus_score(hypotheses, references)
        signature = scorer.get_signature().format()
        details = {"name": score.name, "score": score.score, "signature": signature}
        if self.metric == "bleu":
            details |= {name: getattr(score, name) for name in ("precisions", "bp", "sys_len", "ref_len")}
        details |= getattr(score, "parts", {})
        return Result(score.score, score.format(width=2, signature=signature), details)

    def sentences(self, hypotheses: Text, references: Sequence[Text]) -> list[float]:
        scorer = self._scorer(by_sentence=True)
        return [
            scorer.sentence_score(line, wanted).score for line, *wanted in zip(hypotheses, *references, strict=True)
        ]

    def compare(self, systems: Sequence[Text], references: Sequence[Text]) -> list[Comparison]:
        """By paired bootstrap."""
        from sacrebleu.significance import PairedTest

        _, table = PairedTest([("", system) for system in systems], {self.metric: self._scorer()}, references, "bs")()
        results: list[Any] = next(column for name, column in table.items() if name != "System")
        # sacreBLEU gives its smallest p to systems that score the same.
        p_values = [None, *(1.0 if other.score == results[0].score else float(other.p_value) for other in results[1:])]
        intervals = [(float(each.mean - each.ci), float(each.mean + each.ci)) for each in results]
        return list(map(Comparison, intervals, p_values))

    def _scorer(self, by_sentence: bool = False) -> Metric:
        language = base_language(self.language or "")
        if self.metric not in METRICS:
            raise NmtkitError(f"unknown metric {self.metric!r}. Choose from {', '.join(METRICS)}.")
        if self.metric == "chrf":
            return CHRF(lowercase=self.lowercase)
        if self.metric == "ter":
            return TER()  # always ignores case
        if self.metric in ("wer", "rouge"):
            return Wer(self.lowercase) if self.metric == "wer" else Rouge()
        # `force` silences its own warning about tokenised text, which `nmtkit score` words better.
        common: dict[str, Any] = {"lowercase": self.lowercase, "force": True, "effective_order": by_sentence}
        if self.tokenized:  # unsmoothed, most single sentences would score 0
            return BLEU(tokenize="none", smooth_method="exp" if by_sentence else "none", **common)
        try:
            return BLEU(trg_lang=language, **common)
        except RuntimeError:
            raise NmtkitError(f"BLEU for {language} needs a tokeniser: pip install 'sacrebleu[{language}]'.") from None
