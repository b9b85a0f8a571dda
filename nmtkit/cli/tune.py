import click

from nmtkit.cli.options import checks_option, text_options
from nmtkit.cli.streams import log, print_lines

EXAMPLE = """\b
Example:
  nmtkit rescore --source tune.en < tune.nbest | nmtkit tune --ref tune.fr > weights.txt
"""


@click.command(epilog=EXAMPLE)
@click.argument("nbest", default="-")
@click.option("--ref", "references", multiple=True, required=True, metavar="FILE", help="A reference. May repeat.")
@click.option("--method", type=click.Choice(["mira", "mert"], case_sensitive=False), default="mira")
@click.option("--folds", type=click.IntRange(0, 100), default=5, help="Of cross-validation; 0 skips it.")
@click.option("--seed", type=click.IntRange(min=0), default=1, help="For the order of sentences, and restarts.")
@checks_option
@text_options
def tune(
    nbest: str, references: tuple[str, ...], method: str, folds: int, seed: int, checks: bool, encoding: str
) -> None:
    """Print the weights that rerank an n-best list for the best BLEU.

    The list is NBEST or standard input. Its features, its total and the length all get weights.
    """
    from nmtkit.formats.lines import TextFile
    from nmtkit.nbest import tune as library
    from nmtkit.nbest.feature_table import FeatureTable
    from nmtkit.nbest.references import References
    from nmtkit.nbest.weights import format_weights

    table = FeatureTable.read(TextFile(nbest, encoding), References(references, encoding, checks))
    tuned = library.tune(table, method, folds, seed)
    print_lines(format_weights(tuned.weights))
    unseen = "" if tuned.cross_validated is None else f", {tuned.cross_validated:.2f} cross-validated"
    log.info(f"BLEU on {len(table.sentences)} sentences: {tuned.before:.2f} before, {tuned.after:.2f} after{unseen}")
    log.info("printed the weights; next: nmtkit rerank --weights FILE")
