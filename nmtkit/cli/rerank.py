from typing import Any

import click

from nmtkit import api
from nmtkit.cli.options import options_of, text_options
from nmtkit.cli.streams import log, print_lines

EXAMPLE = """\b
Example:
  nmtkit rescore --source test.en < test.nbest | nmtkit rerank > test.out
"""


@click.command(epilog=EXAMPLE)
@click.argument("nbest", default="-")
@options_of(api.rerank, "weights")
@click.option("--nbest", "whole_list", is_flag=True, help="Print the whole list, sorted anew and with new totals.")
@options_of(api.rerank, "oracle")
@click.option("--ref", "references", multiple=True, metavar="FILE", help="A reference for --oracle. May repeat.")
@options_of(api.rerank, "checks")
@text_options
def rerank(**options: Any) -> None:
    """Print each sentence's best hypothesis from an n-best list.

    The list is NBEST or standard input. Without --weights, rows are ranked by the even average of their total and
    their neural features (NMT0, NMT1, ...), as in Sutskever et al. 2014.
    """
    api.rerank(write=print_lines, **options)
    if options["whole_list"]:
        log.info("printed the sorted list")
    else:
        log.info("printed the best rows; next: nmtkit score --ref REFERENCE")
