"""BLEU, chrF and TER, by sacreBLEU."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.metrics.base import Metric

from nmtkit.errors import NmtkitError
from nmtkit.text.languages import base_language


@dataclass(frozen=True)
class Result:
    score: float
    line: str  # as the sacrebleu command prints it, signature included
    details: dict[str, Any]


def corpus_score(
    hypotheses: Sequence[str],
    references: Sequence[Sequence[str]],
    metric: str = "bleu",
    *,
    language: str | None = None,
    lowercase: bool = False,
    tokenized: bool = False,
) -> Result:
    """`references` holds one or more whole translations. With `tokenized`, BLEU equals Moses' multi-bleu.perl."""
    for reference in references:
        if len(reference) != len(hypotheses):  # sacrebleu would score the lines that they have in common
            raise NmtkitError(f"there are {len(hypotheses)} hypotheses but {len(reference)} references.")
    scorer = _scorer(metric, base_language(language or ""), lowercase, tokenized)
    score = scorer.corpus_score(hypotheses, references)
    signature = scorer.get_signature().format()
    details = {"name": score.name, "score": score.score, "signature": signature}
    if metric == "bleu":
        details |= {name: getattr(score, name) for name in ("precisions", "bp", "sys_len", "ref_len")}
    return Result(score.score, score.format(width=2, signature=signature), details)


def paired_p_values(
    systems: Sequence[Sequence[str]],
    references: Sequence[Sequence[str]],
    metric: str = "bleu",
    *,
    language: str | None = None,
    lowercase: bool = False,
    tokenized: bool = False,
) -> list[float]:
    """For each system after the first, the chance of so great a difference from it by luck (Koehn 2004)."""
    from sacrebleu.significance import PairedTest

    scorer = _scorer(metric, base_language(language or ""), lowercase, tokenized)
    _, table = PairedTest([("", system) for system in systems], {metric: scorer}, references, "bs")()
    results: list[Any] = next(column for name, column in table.items() if name != "System")
    baseline, *others = results
    # sacreBLEU gives its smallest p to systems that score the same.
    return [1.0 if other.score == baseline.score else other.p_value for other in others]


def _scorer(metric: str, language: str, lowercase: bool, tokenized: bool) -> Metric:
    if metric == "chrf":
        return CHRF(lowercase=lowercase)
    if metric == "ter":
        return TER()  # always ignores case
    if tokenized:
        return BLEU(lowercase=lowercase, tokenize="none", smooth_method="none", force=True)
    try:
        return BLEU(lowercase=lowercase, trg_lang=language)
    except RuntimeError:
        raise NmtkitError(f"BLEU for {language} needs a tokeniser: pip install 'sacrebleu[{language}]'.") from None
