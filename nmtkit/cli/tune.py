from typing import Any

import click

from nmtkit import api
from nmtkit.cli.options import options_of, quiet_option, references_option
from nmtkit.cli.streams import log, print_lines

EXAMPLE = """\b
Example:
  nmtkit rescore --source tune.en < tune.nbest | nmtkit tune --ref tune.fr > weights.txt
"""


@click.command(epilog=EXAMPLE)
@click.argument("nbest", default="-")
@references_option
@options_of(api.tune)
@quiet_option
def tune(nbest: str, references: tuple[str, ...], **options: Any) -> None:
    """Print the weights that rerank an n-best list for the best BLEU.

    The list is NBEST or standard input. Its features, its total and the length all get weights.
    """
    from nmtkit.nbest.weights import format_weights

    tuned = api.tune(nbest, *references, **options)
    print_lines(format_weights(tuned.weights))
    unseen = "" if tuned.cross_validated is None else f", {tuned.cross_validated:.2f} cross-validated"
    log.info(f"BLEU on {tuned.sentences} sentences: {tuned.before:.2f} before, {tuned.after:.2f} after{unseen}")
    log.info("printed the weights; next: nmtkit rerank --weights FILE")
