import click

import nmtkit
from nmtkit.cli.options import model_options, options_of, text_options
from nmtkit.cli.streams import log, print_lines
from nmtkit.config.options import Precision

EXAMPLE = """\b
Example:
  nmtkit rescore --source test.en < test.nbest | nmtkit rerank > test.out
"""


@click.command(epilog=EXAMPLE)
@click.argument("nbest", required=False)
@click.option(
    "--source", required=True, metavar="FILE", help="The source sentences; the list's id 0 is the first line."
)
@click.option("--target", metavar="FILE", help="In place of a list: print a log-probability for each pair of lines.")
@options_of(nmtkit.rescore, "name", "swap", "as_is", "checks")
@model_options
@text_options
def rescore(
    nbest: str | None,
    source: str,
    target: str | None,
    name: str | None,
    swap: bool,
    as_is: bool,
    checks: bool,
    models: tuple[str, ...],
    device: str,
    threads: int | None,
    precision: Precision,
    encoding: str,
) -> None:
    """Add the model's log-probability to each row of an n-best list.

    The list is NBEST or standard input, from Moses, cdec, Joshua, Marian or Nematus. All else in a row is left alone.
    """
    from nmtkit.formats.lines import TextFile
    from nmtkit.formats.markup import REFERENCE
    from nmtkit.formats.segments import Segments
    from nmtkit.nbest.rescore import Rescorer, open_sources, rescore_list, rescore_pairs

    if nbest and target:
        raise click.UsageError("Give an n-best list or --target, not both.")
    translator = nmtkit.load(*models, device=device, threads=threads, precision=precision)
    sources = open_sources(source, encoding, translator.processor)
    scorer = Rescorer(translator.score, translator.processor, sources, swap=swap, as_is=as_is, checks=checks)
    if target:
        blocks = rescore_pairs(sources, Segments(TextFile(target, encoding), REFERENCE), scorer)
    else:
        blocks = rescore_list(TextFile(nbest or "-", encoding), sources, scorer, name)
    rows = 0
    for block in blocks:
        print_lines(block)
        rows += len(block)
    log.info(
        f"scored {rows} pairs" if target else f"rescored {rows} rows; next: nmtkit rerank, or nmtkit tune --ref FILE"
    )
