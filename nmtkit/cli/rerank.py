import click

from nmtkit.cli.options import text_options
from nmtkit.cli.streams import print_lines

EXAMPLE = """\b
Example:
  nmtkit rescore --source test.en < test.nbest | nmtkit rerank > test.out
"""


@click.command(epilog=EXAMPLE)
@click.argument("nbest", default="-")
@click.option("--weights", metavar="FILE", help="Moses-style weights, a feature on each line: `LM0= 0.09`.")
@text_options
def rerank(nbest: str, weights: str | None, encoding: str) -> None:
    """Print each sentence's best hypothesis from an n-best list.

    The list is NBEST or standard input. Without --weights, rows are ranked by the even average of their total and
    their neural features (NMT0, NMT1, ...), as in Sutskever et al. 2014.
    """
    from nmtkit.files import TextFile
    from nmtkit.nbest.reranking import Weights, best_hypotheses

    given = Weights(TextFile(weights, encoding)) if weights else None
    print_lines(best_hypotheses(TextFile(nbest, encoding), given))
