import click

import nmtkit
from nmtkit.cli.options import checks_option, options_of, text_options
from nmtkit.cli.streams import log, print_lines

EXAMPLE = """\b
Example:
  nmtkit rescore --source test.en < test.nbest | nmtkit rerank > test.out
"""


@click.command(epilog=EXAMPLE)
@click.argument("nbest", default="-")
@options_of(nmtkit.rerank, "weights")
@click.option("--nbest", "whole_list", is_flag=True, help="Print the whole list, sorted anew and with new totals.")
@click.option("--oracle", is_flag=True, help="Choose by --ref, which shows the best BLEU that the list allows.")
@click.option("--ref", "references", multiple=True, metavar="FILE", help="A reference for --oracle. May repeat.")
@checks_option
@text_options
def rerank(
    nbest: str,
    weights: str | None,
    whole_list: bool,
    oracle: bool,
    references: tuple[str, ...],
    checks: bool,
    encoding: str,
) -> None:
    """Print each sentence's best hypothesis from an n-best list.

    The list is NBEST or standard input. Without --weights, rows are ranked by the even average of their total and
    their neural features (NMT0, NMT1, ...), as in Sutskever et al. 2014.
    """
    from nmtkit.formats.lines import TextFile
    from nmtkit.nbest.rerank import best_hypotheses, sorted_lists
    from nmtkit.nbest.weights import Weights

    if oracle != bool(references):
        raise click.UsageError("Give --oracle and --ref together.")
    if oracle and (weights or whole_list):
        raise click.UsageError("--oracle chooses by the references alone, so it takes neither --weights nor --nbest.")
    file, given = TextFile(nbest, encoding), Weights(TextFile(weights, encoding)) if weights else None
    if oracle:
        from nmtkit.nbest.references import References
        from nmtkit.nbest.rerank import oracle_hypotheses

        print_lines(oracle_hypotheses(file, References(references, encoding, checks)))
    elif whole_list:
        for rows in sorted_lists(file, given):
            print_lines(rows)
    else:
        print_lines(best_hypotheses(file, given, checks))
    log.info("printed the sorted list" if whole_list else "printed the best rows; next: nmtkit score --ref REFERENCE")
