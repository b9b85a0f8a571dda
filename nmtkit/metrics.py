"""BLEU, chrF and TER by sacreBLEU, and word error rate and ROUGE in its manner."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.metrics.base import Metric

from nmtkit.errors import NmtkitError
from nmtkit.formats.languages import base_language
from nmtkit.text.scripts import UNSPACED_LANGUAGES, unspaced_language
from nmtkit.text.style import with_ascii_spaces
from nmtkit.word_metrics import Rouge, Wer

BLOCK_LINES = 1000  # whose references' n-grams are held at once
SAMPLES, SEED = 1000, 12345  # of the bootstrap, as in sacreBLEU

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
    lang: str | None = None
    lowercase: bool = False
    tokenized: bool = False
    as_is: bool = False

    def corpus(self, hypotheses: Text, references: Sequence[Text]) -> Result:
        scorer = self._scorer(references)
        return self._result(scorer, self._statistics(scorer, hypotheses, references))

    def sentences(self, hypotheses: Text, references: Sequence[Text]) -> list[float]:
        scorer = self._scorer(references, by_sentence=True)
        return [_score(scorer, row).score for row in self._statistics(scorer, hypotheses, references)]

    def compare(self, systems: Sequence[Text], references: Sequence[Text]) -> list[tuple[Result, Comparison]]:
        """By sacreBLEU's paired bootstrap, but a sample at a time: it would hold all 1,000 copies of the corpus."""
        scorer, random = self._scorer(references), np.random.default_rng(SEED)
        tables = [self._statistics(scorer, system, references) for system in systems]
        results, lines = [self._result(scorer, table) for table in tables], len(systems[0])
        draws = (np.bincount(random.choice(lines, lines), minlength=lines).astype(float) for _ in range(SAMPLES))
        samples = np.array([[_score(scorer, times @ table).score for table in tables] for times in draws]).T
        comparisons = []
        for result, scores in zip(results, samples, strict=True):
            ordered, gaps, gap = np.sort(scores), abs(scores - samples[0]), abs(result.score - results[0].score)
            mean, radius = float(scores.mean()), float(ordered[-SAMPLES // 40 - 1] - ordered[SAMPLES // 40]) / 2
            # sacreBLEU gives its smallest p to systems that score the same.
            p_value = float(1 + (gaps - gaps.mean() > gap).sum()) / (1 + SAMPLES) if gap else 1.0
            comparisons.append(Comparison((mean - radius, mean + radius), None if result is results[0] else p_value))
        return list(zip(results, comparisons, strict=True))

    def _statistics(self, scorer: Metric, hypotheses: Text, references: Sequence[Text]) -> NDArray[np.float64]:
        """[lines, statistics]. A corpus' score follows from their sum."""
        for reference in references:
            if len(reference) != len(hypotheses) or not reference:  # sacrebleu would score the lines in common
                raise NmtkitError(f"there are {len(hypotheses)} hypotheses but {len(reference)} references.")
        blocks = []
        for start in range(0, len(hypotheses), BLOCK_LINES):
            ours, *theirs = (
                list(map(self._prepared, text[start : start + BLOCK_LINES])) for text in (hypotheses, *references)
            )
            blocks.append(np.array(scorer._extract_corpus_statistics(ours, theirs), np.float64))
        return np.concatenate(blocks)

    def _prepared(self, line: str) -> str:
        line = line if self.as_is else unicodedata.normalize("NFC", line)
        return with_ascii_spaces(line) if self.tokenized and self.metric == "bleu" else line

    def _result(self, scorer: Metric, statistics: NDArray[np.float64]) -> Result:
        score, signature = _score(scorer, statistics.sum(axis=0)), scorer.get_signature().format()
        details = {"name": score.name, "score": score.score, "signature": signature}
        if self.metric == "bleu":
            details |= {name: getattr(score, name) for name in ("precisions", "bp", "sys_len", "ref_len")}
        details |= getattr(score, "parts", {})
        return Result(score.score, score.format(width=2, signature=signature), details)

    def _scorer(self, references: Sequence[Text], by_sentence: bool = False) -> Metric:
        language = base_language(self.lang) if self.lang else unspaced_language(references[0])
        unspaced = language in UNSPACED_LANGUAGES and not self.tokenized
        if self.metric == "chrf":
            return CHRF(lowercase=self.lowercase)
        if self.metric == "ter":  # always ignores case
            return TER(normalized=unspaced, asian_support=unspaced)
        if self.metric in ("wer", "rouge"):
            return Wer(self.lowercase, unspaced) if self.metric == "wer" else Rouge()
        # `force` silences its own warning about tokenised text, which `nmtkit score` words better.
        common: dict[str, Any] = {"lowercase": self.lowercase, "force": True, "effective_order": by_sentence}
        if self.tokenized:  # unsmoothed, most single sentences would score 0
            return BLEU(tokenize="none", smooth_method="exp" if by_sentence else "none", **common)
        if language in ("ja", "ko"):
            with suppress(RuntimeError):  # MeCab is optional
                return BLEU(trg_lang=language, **common)
        words = "zh" if language in ("zh", "yue") else "char" if unspaced or language == "ko" else "13a"
        return BLEU(tokenize=words, **common)


def _score(scorer: Metric, statistics: NDArray[np.float64]) -> Any:
    return scorer._compute_score_from_stats([int(each) if each.is_integer() else each for each in statistics.tolist()])
