"""Whether a list belongs with its source, its references and its model.

A check stops only on strong evidence, which a weak model or a weak system does not give.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from nmtkit.errors import NmtkitError
from nmtkit.formats.lines import TextFile
from nmtkit.nbest.format import SEARCH_FEATURE, Row, read_groups
from nmtkit.text.processor import LanguageProcessor, TextProcessor
from nmtkit.text.scripts import UNSPACED
from nmtkit.text.style import unescape
from nmtkit.text.vocabulary import UNK

log = logging.getLogger(__name__)

MAX_UNCOVERED_FRACTION, MAX_UNCOVERED_LINES = 0.1, 2  # A decoder may give up on a few sentences, the last ones too.
MIN_SENTENCES, MAX_SENTENCES = 10, 500  # A statistic is taken from between this many sentences.
MIN_WORDS = 10
OVERRIDE = "If all is as it should be, add --no-checks."

_WORD = re.compile(rf"{UNSPACED.pattern}|(?:(?!{UNSPACED.pattern})[^\W\d_])+")


def check_id(row: Row, nbest: TextFile, file: object, lines: int) -> None:
    if row.sentence >= lines:
        raise NmtkitError(
            f"{nbest}, line {row.line}: id {row.sentence} is past the end of {file}, which has {lines} lines "
            "(ids start at 0). Give the file that belongs with the list."
        )


def check_coverage(covered: int, nbest: TextFile, file: object, lines: Sequence[str]) -> None:
    """Refuse a list that stops far short of the file. `covered` is the list's greatest id plus one."""
    uncovered = sum(bool(line.strip()) for line in lines[covered:])
    fact = f"{file}, line {covered + 1}: {nbest} has no rows for this line or the rest of the {len(lines)}."
    if uncovered > max(MAX_UNCOVERED_LINES, MAX_UNCOVERED_FRACTION * len(lines)):
        raise NmtkitError(f"{fact} Give the file that belongs with the list, or cut it with `head -n {covered}`.")
    if uncovered:
        log.warning(f"Warning: {fact}")


def checked_groups(nbest: TextFile, checks: bool) -> Iterator[list[Row]]:
    """Read as `read_groups` does. An id may come again only if its rows translate the same sentence."""
    firsts: dict[int, str] = {}
    again: dict[int, Row] = {}
    for rows in read_groups(nbest):
        row = rows[0]
        if row.sentence not in firsts:
            firsts[row.sentence] = row.hypothesis
        elif len(again) < MAX_SENTENCES:
            again.setdefault(row.sentence, row)
        yield rows
    if checks and again:
        earlier = [firsts[sentence] for sentence in again]
        later = [row.hypothesis for row in again.values()]
        if _unrelated(later, earlier, least_shared=0.2):
            row = next(iter(again.values()))
            raise NmtkitError(
                f"{nbest}, line {row.line}: id {row.sentence} comes again with another sentence, as when shards that "
                f"each count from 0 are joined. Give the shards one by one, or renumber them. {OVERRIDE}"
            )


def check_reference(hypotheses: Mapping[int, str], nbest: TextFile, file: object, lines: Sequence[str]) -> None:
    """Refuse a reference that is unrelated to the list. `hypotheses` has one for each id."""
    ids = sorted(hypotheses)[:: 1 + len(hypotheses) // MAX_SENTENCES]
    if _unrelated([hypotheses[each] for each in ids], [lines[each] for each in ids]):
        raise NmtkitError(
            f"{file} is not the reference of {nbest}: each hypothesis is no more like its own line than like others. "
            f"Give the file that belongs with the list. {OVERRIDE}"
        )


def check_source(
    rows: Sequence[Row],
    nbest: TextFile,
    file: object,
    lines: Sequence[str],
    score: Callable[[Sequence[str], Sequence[str]], list[float]],
) -> None:
    """Refuse a source if its lengths are unrelated to the hypotheses' and the model does not prefer it either."""
    best = [
        row
        for row in {row.sentence: row for row in reversed(rows)}.values()
        if row.hypothesis and lines[row.sentence].strip()
    ][-100:]
    sources = [lines[row.sentence] for row in best]
    hypotheses = [row.hypothesis for row in best]
    # A search that found nothing likely has written noise, whatever its source was.
    searched = [sum(row.features.get(SEARCH_FEATURE, [0])) / (len(row.hypothesis.split()) + 1) for row in best]
    if len(best) < 2 * MIN_SENTENCES or not _are_varied(hypotheses) or np.median(searched) < -2.5:
        return
    lengths = np.log([[len(text) for text in side] for side in (sources, hypotheses)])  # [2, sentences]
    # Real translations' lengths have a correlation of 0.7 or more, unless they hardly vary.
    bound = min(0.5, np.tanh(np.arctanh(0.7) - 2 / np.sqrt(len(best) - 3)))
    if lengths.std(axis=1).min() < 0.12 or np.corrcoef(lengths)[0, 1] > bound:
        return
    half = len(best) // 2
    own, others = np.array(score([*sources, *sources[half:], *sources[:half]], hypotheses * 2)).reshape(2, -1)
    if (own > others).mean() < 0.8:
        raise NmtkitError(
            f"{file} is not the source of {nbest}: neither the lengths nor the model link its lines to their "
            f"hypotheses. Give the file that belongs with the list. {OVERRIDE}"
        )


def check_direction(lines: Sequence[str], processor: TextProcessor, swap: bool) -> None:
    """Even an untrained model's vocabularies tell its two languages apart. `lines` are what it is about to read."""
    sample = list(dict.fromkeys(lines))[:MAX_SENTENCES]
    as_source, as_target = (_cost(sample, side) for side in (processor.source, processor.target))
    if as_source > 1.25 * as_target + MIN_WORDS:
        what, remedy = ("hypotheses are", "Leave out --swap") if swap else ("source is", "Check --source, add --swap")
        raise NmtkitError(
            f"the {what} in the language that the model writes, not the one that it reads. "
            f"{remedy}, or give a model of the other direction. {OVERRIDE}"
        )


def _cost(lines: Sequence[str], side: LanguageProcessor) -> int:
    """Count the tokens of some lines. An unknown word counts as the several subwords that it would be."""
    return sum(3 if index == UNK else 1 for line in lines for index in side.encode(line))


def _unrelated(hypotheses: Sequence[str], partners: Sequence[str], least_shared: float = 0) -> bool:
    """Whether hypotheses share no more words with their own partners than with the neighbouring ones.

    A few hypotheses count as unrelated if they share no more than `least_shared` of their words.
    """
    ours, theirs = (
        [Counter(_WORD.findall(unescape(text).lower())) for text in side] for side in (hypotheses, partners)
    )
    own, before, after = (
        np.array([(words & theirs[(row + shift) % len(theirs)]).total() for row, words in enumerate(ours)])
        for shift in (0, -1, 1)
    )
    words = min(sum(map(Counter.total, side)) for side in (ours, theirs))
    if words < MIN_WORDS or not _are_varied(hypotheses):
        return False
    if len(ours) < MIN_SENTENCES:
        return bool(own.sum() <= least_shared * words)
    gains = own - (before + after) / 2
    significant = gains.sum() > 2.5 * np.linalg.norm(gains)
    return not significant and bool(gains.sum() <= 0.25 * own.sum())


def _are_varied(hypotheses: Sequence[str]) -> bool:
    """A very weak system writes the same for every source."""
    return len(set(hypotheses)) > 0.7 * len(hypotheses)
