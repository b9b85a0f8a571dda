"""Scores and plots."""

import logging
import unicodedata
from collections.abc import Sequence
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from nmtkit.api.translation import Model, loaded, open_text
from nmtkit.config.options import (
    Encoding,
    Language,
    Option,
    ReplaceFile,
    checked,
)
from nmtkit.errors import NmtkitError, UsageError, as_nmtkit_errors, needing
from nmtkit.formats.lines import STANDARD_INPUT, FilePath

if TYPE_CHECKING:
    from nmtkit.metrics import Comparison, Result
    from nmtkit.plots.quality import LengthGroup


log = logging.getLogger(__name__)

MAX_HEAT_MAPS = 24
MAX_POINTS = 200


class SystemScore(NamedTuple):
    name: str
    result: "Result | None" = None
    comparison: "Comparison | None" = None
    sentences: Sequence[float] = ()


@checked
def score(
    hypotheses: Sequence[str],
    *references: Sequence[str],
    metric: Annotated[Literal["bleu", "chrf", "ter", "wer", "rouge"], Option()] = "bleu",
    lang: Language = None,
    lowercase: Annotated[bool, Option("Ignore case.")] = False,
    tokenized: Annotated[bool, Option("Both sides are tokenised: BLEU as by Moses' multi-bleu.perl.")] = False,
    as_is: Annotated[bool, Option("Do not compose accents by Unicode's NFC, as sacreBLEU does not.")] = False,
) -> "Result":
    """Score lines as `nmtkit score` does. Each reference is a whole translation, with a line for each hypothesis."""
    from nmtkit.metrics import Measure

    if not references:
        raise UsageError("expected a list of hypotheses, then one or more lists of references.")
    return Measure(metric, lang, lowercase, tokenized, as_is).corpus(hypotheses, references)


@as_nmtkit_errors()
@checked
def score_files(
    hypotheses: Sequence[FilePath],
    references: Sequence[FilePath],
    *,
    bootstrap: bool | None = None,
    sentence_level: Annotated[bool, Option("Print a score for each line, with a column for each system.")] = False,
    encoding: Encoding = "utf-8",
    **options: Any,
) -> list[SystemScore]:
    """Run `nmtkit score`. `options` are those of `score`. By default, several systems are bootstrapped."""
    from nmtkit.formats.segments import read_test_set
    from nmtkit.metrics import Measure

    measure = Measure(**options)
    systems, named_references, _ = read_test_set(hypotheses or [STANDARD_INPUT], references, encoding)
    _warn_about_text([*systems, *named_references], measure.as_is, measure.metric == "bleu" and not measure.tokenized)
    truths = [lines for _, lines in named_references]
    if sentence_level:
        return [SystemScore(name, sentences=measure.sentences(lines, truths)) for name, lines in systems]
    if len(systems) > 1 if bootstrap is None else bootstrap:
        compared = measure.compare([lines for _, lines in systems], truths)
        return [SystemScore(name, *each) for (name, _), each in zip(systems, compared, strict=True)]
    return [SystemScore(name, measure.corpus(lines, truths)) for name, lines in systems]


def _warn_about_text(texts: Sequence[tuple[str, Sequence[str]]], as_is: bool, scored_as_raw: bool) -> None:
    """The user may mean any of these, and only the user knows how the text was cut up."""
    from nmtkit.text.style import Style, has_subwords

    for name, lines in [] if as_is else texts:
        if count := sum(not unicodedata.is_normalized("NFC", line) for line in lines):
            log.info(f"{count} lines of {name} are not in Unicode's NFC, and are scored as if they were (see --as-is)")
    for name, lines in texts:
        if has_subwords(lines):
            log.warning(f"Warning: {name} seems to be in BPE subwords. Join them before scoring.")
    if scored_as_raw and (names := [name for name, lines in texts if Style.of_text(lines).tokenized]):
        remedy = "Give --tokenized." if len(names) == len(texts) else "Detokenise it."
        log.warning(f"Warning: {names[0]} seems tokenised, but is scored as raw text. {remedy}")


@as_nmtkit_errors()
@checked
def plot_attention(
    model: "Model", source: FilePath, out: FilePath, *, force: ReplaceFile = False, encoding: Encoding = "utf-8"
) -> None:
    """Run `nmtkit plot attention`."""
    path = _plot_path(out, force, [source])
    from nmtkit.plots.sentences import draw_attention

    lines = _lines_to_plot(source, encoding, 1, MAX_HEAT_MAPS)
    translator = loaded(model)
    translator.check_attends()
    parts = [part for each in translator.details(lines, 1) for part in each.parts if part.source_words]
    draw_attention(parts[:MAX_HEAT_MAPS], path)


@as_nmtkit_errors()
@checked
def plot_states(
    model: "Model", source: FilePath, out: FilePath, *, force: ReplaceFile = False, encoding: Encoding = "utf-8"
) -> None:
    """Run `nmtkit plot states`."""
    path = _plot_path(out, force, [source])
    from nmtkit.plots.sentences import draw_states

    lines = _lines_to_plot(source, encoding, 2, MAX_POINTS)
    draw_states(lines, loaded(model).embed(lines), path)


@as_nmtkit_errors()
@checked
def plot_curves(models: Sequence[FilePath], out: FilePath, *, force: ReplaceFile = False) -> None:
    """Run `nmtkit plot curves`."""
    path = _plot_path(out, force, [])
    from nmtkit.plots.quality import draw_curves
    from nmtkit.storage.model import ModelFolder

    records = {
        f"{folder.path}, member {member}": record
        for folder in (ModelFolder.open(Path(model)) for model in models)
        for member in folder.members
        if (record := folder.record(member))
    }
    if not records:
        raise NmtkitError(f"{models[0]} has saved nothing yet. Let `nmtkit train` go on.")
    draw_curves(records, path)


@as_nmtkit_errors()
@checked
def plot_lengths(
    hypotheses: Sequence[FilePath],
    source: FilePath,
    references: Sequence[FilePath],
    out: FilePath,
    *,
    lang: Language = None,
    force: ReplaceFile = False,
    encoding: Encoding = "utf-8",
) -> "tuple[Sequence[str], list[LengthGroup]]":
    """Run `nmtkit plot lengths`. Give the systems' names, and their BLEU in each group of source lengths."""
    path = _plot_path(out, force, [*hypotheses, source, *references])
    from nmtkit.formats.segments import read_test_set
    from nmtkit.metrics import Measure
    from nmtkit.plots.quality import by_length, draw_lengths
    from nmtkit.text.scripts import unspaced_language

    systems, named_references, sources = read_test_set(hypotheses or [STANDARD_INPUT], references, encoding, source)
    names, texts = zip(*systems, strict=True)
    truths = [lines for _, lines in named_references]
    groups = list(by_length(sources, texts, truths, Measure(lang=lang or unspaced_language(truths[0]))))
    draw_lengths(groups, names, path)
    return names, groups


def _plot_path(out: FilePath, force: bool, inputs: Sequence[FilePath]) -> Path:
    from nmtkit.formats.folders import check_apart, check_new

    path = Path(out)
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError("--out must end in .png, .svg or .pdf.")
    check_new(path, force)
    check_apart(path, inputs)
    with needing("plots"):
        import_module("matplotlib")
    return path


def _lines_to_plot(path: FilePath, encoding: str, least: int, most: int) -> list[str]:
    source = open_text(path, encoding)
    lines = list(islice(filter(str.strip, source), most + 1))
    if len(lines) < least:
        raise NmtkitError(f"{source} has {len(lines)} lines with text. Give {least} or more.")
    if len(lines) > most:
        log.warning(f"Warning: only the first {most} lines of {source} are drawn.")
    return lines[:most]
