"""BLEU, chrF and TER as sacreBLEU defines them, word error rate, ROUGE, and the paired bootstrap.

Every metric reduces a line to a few sufficient statistics, and computes a corpus' score from their sum.
"""

import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import regex
import sacrebleu
from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.metrics.helpers import extract_all_char_ngrams

from nmtkit.errors import NmtkitError
from nmtkit.formats.languages import base_language
from nmtkit.text.scripts import UNSPACED, UNSPACED_LANGUAGES, unspaced_language
from nmtkit.text.style import with_ascii_spaces

BLOCK_LINES = 1000  # The n-grams of this many references are held at once.
# These are sacreBLEU's values, so that the bootstrap gives its results.
BOOTSTRAP_SAMPLES = 1000
BOOTSTRAP_SEED = 12345

# In a script with no spaces, each character counts as a word, with its combining marks.
_WORD = regex.compile(
    rf"(?=[\p{{L}}\p{{N}}]){UNSPACED.pattern}\p{{M}}*|(?:(?!{UNSPACED.pattern})[\p{{L}}\p{{N}}][\p{{M}}\u200c\u200d]*)+"
)
_CHARACTER_OR_WORD = regex.compile(rf"{UNSPACED.pattern}\p{{M}}*|(?:(?!{UNSPACED.pattern})\S)+")

Text = Sequence[str]
Statistics = Sequence[float]


@dataclass(frozen=True)
class Result:
    score: float
    line: str  # This is what the sacrebleu command prints, signature included.
    details: dict[str, Any]


class Comparison(NamedTuple):
    interval: tuple[float, float]  # This is the 95% confidence interval.
    p_value: float | None  # This tests the difference from the first system (Koehn 2004).


@dataclass(frozen=True)
class Measure:
    """A metric with its options. With `tokenized`, BLEU equals that of Moses' multi-bleu.perl.

    In every method, each of the `references` is a whole translation, with a line for each hypothesis.
    """

    metric: str = "bleu"
    lang: str | None = None
    lowercase: bool = False
    tokenized: bool = False
    as_is: bool = False

    def corpus(self, hypotheses: Text, references: Sequence[Text]) -> Result:
        metric = self._metric(references)
        blocks = [metric.statistics(*block) for block in self._blocks(hypotheses, references, BLOCK_LINES)]
        return metric.result(np.sum(blocks, axis=0).tolist(), len(references))

    def sentences(self, hypotheses: Text, references: Sequence[Text]) -> list[float]:
        metric = self._metric(references, by_sentence=True)
        return [metric.score(metric.statistics(*line)) for line in self._blocks(hypotheses, references, 1)]

    def compare(self, systems: Sequence[Text], references: Sequence[Text]) -> list[tuple[Result, Comparison]]:
        """Run sacreBLEU's paired bootstrap a sample at a time. Its own would hold 1,000 copies of the corpus."""
        metric = self._metric(references)
        tables = [  # [lines, statistics] each
            np.array([metric.statistics(*line) for line in self._blocks(system, references, 1)], np.float64)
            for system in systems
        ]
        results = [metric.result(table.sum(axis=0).tolist(), len(references)) for table in tables]

        generator = np.random.default_rng(BOOTSTRAP_SEED)
        lines = len(systems[0])
        samples = np.empty((len(systems), BOOTSTRAP_SAMPLES))
        for sample in range(BOOTSTRAP_SAMPLES):
            times_drawn = np.bincount(generator.choice(lines, lines), minlength=lines).astype(float)
            samples[:, sample] = [metric.score((times_drawn @ table).tolist()) for table in tables]

        comparisons = []
        for result, scores in zip(results, samples, strict=True):
            ordered = np.sort(scores)
            tail = BOOTSTRAP_SAMPLES // 40
            radius = float(ordered[-tail - 1] - ordered[tail]) / 2
            mean = float(scores.mean())
            gap = abs(result.score - results[0].score)
            gaps = abs(scores - samples[0])
            # sacreBLEU would give its smallest p-value to systems that score the same.
            p_value = float(1 + (gaps - gaps.mean() > gap).sum()) / (1 + BOOTSTRAP_SAMPLES) if gap else 1.0
            comparisons.append(Comparison((mean - radius, mean + radius), None if result is results[0] else p_value))
        return list(zip(results, comparisons, strict=True))

    def _blocks(self, hypotheses: Text, references: Sequence[Text], size: int) -> Iterator[tuple[Text, Sequence[Text]]]:
        for reference in references:
            if len(reference) != len(hypotheses) or not reference:  # sacreBLEU would score the lines in common.
                raise NmtkitError(f"there are {len(hypotheses)} hypotheses but {len(reference)} references.")
        for start in range(0, len(hypotheses), size):
            block = [list(map(self._normalized, text[start : start + size])) for text in (hypotheses, *references)]
            yield block[0], block[1:]

    def _normalized(self, line: str) -> str:
        line = line if self.as_is else unicodedata.normalize("NFC", line)
        return with_ascii_spaces(line) if self.tokenized and self.metric == "bleu" else line

    def _metric(self, references: Sequence[Text], by_sentence: bool = False) -> "_Metric":
        language = base_language(self.lang) if self.lang else unspaced_language(references[0])
        unspaced = language in UNSPACED_LANGUAGES and not self.tokenized
        if self.metric == "chrf":
            return _Chrf(self.lowercase)
        if self.metric == "ter":
            return _Ter(unspaced)
        if self.metric == "wer":
            return _Wer(self.lowercase, unspaced)
        if self.metric == "rouge":
            return _Rouge()
        # `force` silences sacreBLEU's warning about tokenised text, which `nmtkit score` words better.
        common: dict[str, Any] = {"lowercase": self.lowercase, "force": True, "effective_order": by_sentence}
        if self.tokenized:  # Without smoothing, most single sentences would score 0.
            return _Bleu(BLEU(tokenize="none", smooth_method="exp" if by_sentence else "none", **common))
        if language in ("ja", "ko"):
            with suppress(RuntimeError):  # MeCab is optional.
                return _Bleu(BLEU(trg_lang=language, **common))
        tokenizer = "zh" if language in ("zh", "yue") else "char" if unspaced or language == "ko" else "13a"
        return _Bleu(BLEU(tokenize=tokenizer, **common))


class _Metric(ABC):
    name: str

    @abstractmethod
    def statistics(self, hypotheses: Text, references: Sequence[Text]) -> Statistics:
        """Give the sum of these lines' statistics."""

    @abstractmethod
    def score(self, statistics: Statistics) -> float: ...

    @abstractmethod
    def signature(self, reference_count: int) -> str: ...

    def parts(self, statistics: Statistics) -> dict[str, float]:
        return {}

    def result(self, statistics: Statistics, reference_count: int) -> Result:
        score = self.score(statistics)
        signature = self.signature(reference_count)
        parts = self.parts(statistics)
        line = f"{self.name}|{signature} = {score:.2f}" + "".join(f" {name} = {n:.2f}" for name, n in parts.items())
        return Result(score, line, {"name": self.name, "score": score, "signature": signature, **parts})


class _LineMetric(_Metric):
    @abstractmethod
    def line_statistics(self, hypothesis: str, references: Sequence[str]) -> Statistics: ...

    def statistics(self, hypotheses: Text, references: Sequence[Text]) -> Statistics:
        lines = map(self.line_statistics, hypotheses, zip(*references, strict=True))
        return [sum(column) for column in zip(*lines, strict=True)]


class _Bleu(_Metric):
    """Papineni et al. 2002. The statistics are the matching and total n-grams, then the two lengths."""

    name = "BLEU"

    def __init__(self, bleu: BLEU) -> None:
        self.bleu = bleu

    def statistics(self, hypotheses: Text, references: Sequence[Text]) -> Statistics:
        found = self.bleu.corpus_score(hypotheses, references)
        return [*found.counts, *found.totals, found.sys_len, found.ref_len]

    def score(self, statistics: Statistics) -> float:
        return float(self._compute(statistics).score)

    def signature(self, reference_count: int) -> str:
        return _sacrebleu_signature(self.bleu, reference_count)

    def result(self, statistics: Statistics, reference_count: int) -> Result:
        found = self._compute(statistics)
        signature = self.signature(reference_count)
        details = {"name": self.name, "score": found.score, "signature": signature}
        details |= {name: getattr(found, name) for name in ("precisions", "bp", "sys_len", "ref_len")}
        return Result(found.score, found.format(width=2, signature=signature), details)

    def _compute(self, statistics: Statistics) -> Any:
        *ngrams, length, reference_length = map(int, statistics)
        options: dict[str, Any] = {"smooth_method": self.bleu.smooth_method}
        options["effective_order"] = self.bleu.effective_order
        return BLEU.compute_bleu(ngrams[:4], ngrams[4:], length, reference_length, **options)


class _Chrf(_LineMetric):
    """Popović 2015. sacreBLEU does not publish its statistics: hypothesis, reference and matching n-grams by order."""

    name = f"chrF{CHRF.BETA}"

    def __init__(self, lowercase: bool) -> None:
        self.lowercase = lowercase

    def line_statistics(self, hypothesis: str, references: Sequence[str]) -> Statistics:
        lines = [line.lower() if self.lowercase else line for line in (hypothesis, *references)]
        ngrams, *reference_ngrams = (extract_all_char_ngrams(line, CHRF.CHAR_ORDER) for line in lines)
        candidates = []
        for reference in reference_ngrams:
            statistics: list[float] = []
            for ours, theirs in zip(ngrams, reference, strict=True):
                matches = sum(min(ours[ngram], theirs[ngram]) for ngram in ours.keys() & theirs.keys())
                statistics += ours.total() if theirs else 0, theirs.total(), matches
            candidates.append(statistics)
        return max(candidates, key=self.score)

    def score(self, statistics: Statistics) -> float:
        orders = [statistics[start : start + 3] for start in range(0, len(statistics), 3)]
        orders = [order for order in orders if order[0] and order[1]]
        if not any(matches for _, _, matches in orders):
            return 0.0
        precision = sum(matches / ours for ours, _, matches in orders) / len(orders)
        recall = sum(matches / theirs for _, theirs, matches in orders) / len(orders)
        weight = CHRF.BETA**2
        return 100 * ((1 + weight) * precision * recall / (weight * precision + recall))

    def signature(self, reference_count: int) -> str:
        return _sacrebleu_signature(CHRF(lowercase=self.lowercase), reference_count)


class _Ter(_Metric):
    """Snover et al. 2006. It always ignores case. The statistics are the edits and the reference length."""

    name = "TER"

    def __init__(self, unspaced: bool) -> None:
        self.ter = TER(normalized=unspaced, asian_support=unspaced)

    def statistics(self, hypotheses: Text, references: Sequence[Text]) -> Statistics:
        found = self.ter.corpus_score(hypotheses, references)
        return [found.num_edits, found.ref_length]

    def score(self, statistics: Statistics) -> float:
        edits, length = statistics
        return 100 * (edits / length if length else float(edits > 0))

    def signature(self, reference_count: int) -> str:
        return _sacrebleu_signature(self.ter, reference_count)


class _Wer(_LineMetric):
    """Word error rate counts substitutions, deletions and insertions against the nearest reference."""

    name = "WER"

    def __init__(self, lowercase: bool, unspaced: bool) -> None:
        self.lowercase = lowercase
        self.unspaced = unspaced

    def line_statistics(self, hypothesis: str, references: Sequence[str]) -> Statistics:
        split = _CHARACTER_OR_WORD.findall if self.unspaced else str.split
        words, *reference_words = (
            split(line.lower() if self.lowercase else line) for line in (hypothesis, *references)
        )
        return min([_edit_distance(words, reference, 1), len(reference)] for reference in reference_words)

    def score(self, statistics: Statistics) -> float:
        errors, words = statistics
        return 100 * errors / max(words, 1)

    def signature(self, reference_count: int) -> str:
        options = f"case:{'lc' if self.lowercase else 'mixed'}{'|tok:char' * self.unspaced}"
        return f"nrefs:{reference_count}|{options}|version:{sacrebleu.__version__}"


class _Rouge(_LineMetric):
    """Lin 2004: mean F-measures of lowercased words, with no stemming. Of several references, the best counts."""

    name = "ROUGE-L"

    def line_statistics(self, hypothesis: str, references: Sequence[str]) -> Statistics:
        words = _WORD.findall(hypothesis.lower())
        scores = (_rouge_scores(words, _WORD.findall(reference.lower())) for reference in references)
        return [*map(max, zip(*scores, strict=True)), 1]

    def score(self, statistics: Statistics) -> float:
        return 100 * statistics[2] / statistics[3]

    def parts(self, statistics: Statistics) -> dict[str, float]:
        return {"ROUGE-1": 100 * statistics[0] / statistics[3], "ROUGE-2": 100 * statistics[1] / statistics[3]}

    def signature(self, reference_count: int) -> str:
        return f"nrefs:{reference_count}|case:lc|version:{sacrebleu.__version__}"


def _sacrebleu_signature(metric: BLEU | CHRF | TER, reference_count: int) -> str:
    metric.corpus_score(["a"], [["a"]] * reference_count)  # It learns the number of references by scoring.
    return str(metric.get_signature())


def _rouge_scores(words: list[str], reference: list[str]) -> list[float]:
    """Give the F-measures of ROUGE-1, ROUGE-2 and ROUGE-L."""
    scores = []
    for n in 1, 2:
        ours, theirs = (
            Counter(tuple(text[at : at + n]) for at in range(len(text) - n + 1)) for text in (words, reference)
        )
        scores.append(2 * (ours & theirs).total() / max(1, ours.total() + theirs.total()))
    # If a substitution costs a deletion and an insertion, what is not edited is the longest common subsequence.
    both = len(words) + len(reference)
    return [*scores, (both - _edit_distance(words, reference, 2)) / max(1, both)]


def _edit_distance(words: list[str], reference: list[str], substitution: int) -> int:
    row = list(range(len(reference) + 1))
    for word in words:
        above = row
        row = [above[0] + 1]
        for place, wanted in enumerate(reference):
            row.append(min(above[place] + substitution * (word != wanted), above[place + 1] + 1, row[-1] + 1))
    return row[-1]
