"""Word error rate and ROUGE, as sacreBLEU metrics, so that they get its signatures and its bootstrap."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import regex
from sacrebleu.metrics.base import Metric, Score, Signature

from nmtkit.text.scripts import UNSPACED

# In a script with no spaces, each character counts as a word, with its combining marks.
_WORD = regex.compile(
    rf"(?=[\p{{L}}\p{{N}}]){UNSPACED.pattern}\p{{M}}*|(?:(?!{UNSPACED.pattern})[\p{{L}}\p{{N}}][\p{{M}}\u200c\u200d]*)+"
)
_CHARACTER_OR_WORD = regex.compile(rf"{UNSPACED.pattern}\p{{M}}*|(?:(?!{UNSPACED.pattern})\S)+")


class _Signature(Signature):
    def __init__(self, args: dict[str, Any]) -> None:
        super().__init__(args)
        self._abbr["case"] = "c"
        self.info["case"] = "lc" if args["lowercase"] else "mixed"
        if args.get("unspaced"):
            self._abbr["tok"], self.info["tok"] = "tok", "char"


class _Result(Score):
    def __init__(self, name: str, score: float, **parts: float) -> None:
        super().__init__(name, score)
        self.parts = parts
        self._verbose = " ".join(f"{part} = {value:.2f}" for part, value in parts.items())


class _WordMetric(Metric):
    """A segment's statistics are a list of numbers, and a corpus' are their sums."""

    _SIGNATURE_TYPE = _Signature

    def __init__(self, lowercase: bool) -> None:
        super().__init__()
        self.lowercase = lowercase

    def _preprocess_segment(self, sent: str) -> str:
        return sent.lower() if self.lowercase else sent

    def _extract_reference_info(self, refs: Sequence[str]) -> dict[str, Any]:
        return {"references": refs}

    def _aggregate_and_compute(self, stats: list[list[float]]) -> Any:
        return self._compute_score_from_stats([sum(column) for column in zip(*stats, strict=True)])


class Wer(_WordMetric):
    """Substitutions, deletions and insertions for each 100 reference words. The nearest reference counts."""

    def __init__(self, lowercase: bool, unspaced: bool) -> None:
        super().__init__(lowercase)
        self.unspaced = unspaced

    def _compute_segment_statistics(self, hypothesis: str, ref_kwargs: dict[str, Any]) -> list[float]:
        ours, *references = map(
            _CHARACTER_OR_WORD.findall if self.unspaced else str.split, [hypothesis, *ref_kwargs["references"]]
        )
        return min([_distance(ours, words, 1), len(words)] for words in references)

    def _compute_score_from_stats(self, stats: list[float]) -> Any:
        errors, words = stats
        return _Result("WER", 100 * errors / max(words, 1))


class Rouge(_WordMetric):
    """Lin 2004: mean F-measures of lowercased words, with no stemming. Of several references, the best counts."""

    def __init__(self) -> None:
        super().__init__(lowercase=True)

    def _compute_segment_statistics(self, hypothesis: str, ref_kwargs: dict[str, Any]) -> list[float]:
        words = _WORD.findall(hypothesis)
        scores = (_rouges(words, _WORD.findall(reference)) for reference in ref_kwargs["references"])
        return [*map(max, zip(*scores, strict=True)), 1]

    def _compute_score_from_stats(self, stats: list[float]) -> Any:
        first, second, longest = (100 * total / stats[3] for total in stats[:3])
        return _Result("ROUGE-L", longest, **{"ROUGE-1": first, "ROUGE-2": second})


def _rouges(words: list[str], reference: list[str]) -> list[float]:
    scores = []
    for n in 1, 2:
        ours, theirs = (
            Counter(tuple(text[at : at + n]) for at in range(len(text) - n + 1)) for text in (words, reference)
        )
        scores.append(2 * (ours & theirs).total() / max(1, ours.total() + theirs.total()))
    # If a substitution costs a deletion and an insertion, what is not edited is the longest common subsequence.
    both = len(words) + len(reference)
    return [*scores, (both - _distance(words, reference, 2)) / max(1, both)]


def _distance(words: list[str], reference: list[str], substitution: int) -> int:
    row = list(range(len(reference) + 1))
    for word in words:
        above, row = row, [row[0] + 1]
        for place, wanted in enumerate(reference):
            row.append(min(above[place] + substitution * (word != wanted), above[place + 1] + 1, row[-1] + 1))
    return row[-1]
