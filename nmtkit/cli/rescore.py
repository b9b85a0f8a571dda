from typing import Any

import click

from nmtkit import api
from nmtkit.cli.options import model_options, options_of, text_options
from nmtkit.cli.streams import log, print_lines

EXAMPLE = """\b
Example:
  nmtkit rescore --source test.en < test.nbest | nmtkit rerank > test.out
"""


@click.command(epilog=EXAMPLE)
@click.argument("nbest", required=False)
@click.option(
    "--source", required=True, metavar="FILE", help="The source sentences; the list's id 0 is the first line."
)
@options_of(api.rescore, "target", "name", "swap", "as_is", "checks")
@model_options
@text_options
def rescore(model: Any, **options: Any) -> None:
    """Add the model's log-probability to each row of an n-best list.

    The list is NBEST or standard input, from Moses, cdec, Joshua, Marian or Nematus. All else in a row is left alone.
    """
    rows = api.rescore(model, out=print_lines, **options)
    if options["target"]:
        log.info(f"scored {rows} pairs")
    else:
        log.info(f"rescored {rows} rows; next: nmtkit rerank, or nmtkit tune --ref FILE")
