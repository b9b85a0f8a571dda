"""Rescoring, tuning and reranking n-best lists."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from nmtkit.api.translation import Model, WriteLines, loaded
from nmtkit.config.options import (
    Checks,
    Encoding,
    Option,
    checked,
)
from nmtkit.errors import UsageError, as_nmtkit_errors
from nmtkit.formats.lines import STANDARD_INPUT, FilePath, TextFile

if TYPE_CHECKING:
    from nmtkit.nbest.tune import TuningResult

PROCESS_PAIRS = 1000  # Fewer pairs than this are not worth starting a process for.


def _feature_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_]+", name):
        raise ValueError("it takes letters and digits. With an underscore, Moses takes a feature as sparse")
    return name


@as_nmtkit_errors()
@checked
def rescore(
    translator: "Model",
    nbest: FilePath | None,
    source: FilePath,
    out: FilePath | WriteLines,
    *,
    target: Annotated[
        FilePath | None, Option("In place of a list: print a log-probability for each pair of lines.", "FILE")
    ] = None,
    name: Annotated[
        str | None,
        Option("The new feature's label.  [default: NMT0, or the next number that is free]", parse=_feature_name),
    ] = None,
    swap: Annotated[bool, Option("Score the source given the hypothesis, by a model of the other direction.")] = False,
    as_is: Annotated[bool, Option("Do not rewrite text in the style of the model's training text.")] = False,
    checks: Checks = True,
    force: bool = False,
    encoding: Encoding = "utf-8",
) -> int:
    """Run `nmtkit rescore`: write the list `nbest` to `out` with the model's log-probability in each row.

    Give the number of rows.
    """
    from nmtkit.formats.folders import as_bytes, check_apart, check_new, writing
    from nmtkit.formats.markup import REFERENCE
    from nmtkit.formats.segments import Segments
    from nmtkit.inference.parallel import shared_out
    from nmtkit.nbest.rescore import Rescorer, open_sources, rescore_list, rescore_pairs

    if nbest and target:
        raise UsageError("Give an n-best list or --target, not both.")
    if not callable(out):
        check_apart(Path(out), filter(None, [nbest, source, target]))
        check_new(Path(out), force)
    model = loaded(translator)
    sources = open_sources(source, encoding, model.processor)
    rows = 0
    with ExitStack() as stack:
        score = stack.enter_context(shared_out(model.engine, model.score, PROCESS_PAIRS))
        rescorer = Rescorer(score, model.processor, sources, swap=swap, as_is=as_is, checks=checks)
        if target:
            blocks = rescore_pairs(sources, Segments(TextFile(target, encoding), REFERENCE), rescorer)
        else:
            blocks = rescore_list(TextFile(nbest or STANDARD_INPUT, encoding), sources, rescorer, name)
        if not callable(out):
            file = stack.enter_context(writing(Path(out)))
        for block in blocks:
            if callable(out):
                out(block)
            else:
                file.write(as_bytes(block))
            rows += len(block)
    return rows


@as_nmtkit_errors()
@checked
def tune(
    nbest: FilePath,
    *references: FilePath,
    method: Annotated[Literal["mira", "mert"], Option()] = "mira",
    folds: Annotated[int, Option("Folds of cross-validation; 0 skips it.", least=0, most=100)] = 5,
    seed: Annotated[int, Option("Seeds the order of sentences, and the restarts.", least=0)] = 1,
    checks: Checks = True,
    encoding: Encoding = "utf-8",
) -> "TuningResult":
    """Run `nmtkit tune`. The result has the `weights`, and the BLEU `before`, `after` and `cross_validated`."""
    from nmtkit.nbest.feature_table import FeatureTable
    from nmtkit.nbest.references import References
    from nmtkit.nbest.tune import tune_weights

    if not references:
        raise UsageError("expected an n-best list, then one or more reference files.")
    table = FeatureTable.read(TextFile(nbest, encoding), References(references, encoding, checks))
    return tune_weights(table, method, folds, seed)


@as_nmtkit_errors()
@checked
def rerank(
    nbest: FilePath,
    weights: Annotated[
        FilePath | Mapping[str, Sequence[float]] | None, Option("What `nmtkit tune` printed, or a moses.ini.", "FILE")
    ] = None,
    *,
    whole_list: bool = False,
    oracle: Annotated[bool, Option("Choose by --ref, which shows the best BLEU that the list allows.")] = False,
    references: Sequence[FilePath] = (),
    checks: Checks = True,
    encoding: Encoding = "utf-8",
    write: WriteLines | None = None,
) -> list[str]:
    """Run `nmtkit rerank`, and give each sentence's best hypothesis. `weights` is a file, or what `tune` found.

    With `write`, the lines go to it as they are ready, and none is returned.
    """
    from nmtkit.nbest.references import References
    from nmtkit.nbest.rerank import best_hypotheses, oracle_hypotheses, sorted_lists
    from nmtkit.nbest.weights import Weights, format_weights

    if oracle != bool(references):
        raise UsageError("Give --oracle and --ref together.")
    if oracle and (weights or whole_list):
        raise UsageError("--oracle chooses by the references alone, so it takes neither --weights nor --nbest.")
    file = TextFile(nbest, encoding)
    if isinstance(weights, Mapping):
        given: Weights | None = Weights(format_weights(weights), "the dict of weights")
    else:
        given = Weights(TextFile(weights, encoding)) if weights else None
    lines: list[str] = []
    write = write or lines.extend
    if oracle:
        write(oracle_hypotheses(file, References(references, encoding, checks)))
    elif whole_list:
        for rows in sorted_lists(file, given):
            write(rows)
    else:
        write(best_hypotheses(file, given, checks))
    return lines
