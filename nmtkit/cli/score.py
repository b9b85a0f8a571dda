import json
import unicodedata
from typing import Any

import click

from nmtkit.cli.options import text_options
from nmtkit.cli.streams import log, print_lines

EXAMPLE = """\b
Example:
  nmtkit score --ref test.fr < test.out
"""


@click.command(epilog=EXAMPLE)
@click.argument("hypotheses", nargs=-1, metavar="[HYP]...")
@click.option("--ref", "references", multiple=True, required=True, metavar="FILE", help="A reference. May repeat.")
@click.option("--metric", type=click.Choice(["bleu", "chrf", "ter"], case_sensitive=False), default="bleu")
@click.option("--lang", help="Target language, which picks BLEU's tokeniser for zh, ja and ko.")
@click.option("--lowercase", is_flag=True, help="Ignore case.")
@click.option("--tokenized", is_flag=True, help="Both sides are tokenised: BLEU as by Moses' multi-bleu.perl.")
@click.option("--score-only", is_flag=True, help="Print the bare number.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object.")
@text_options
def score(
    hypotheses: tuple[str, ...],
    references: tuple[str, ...],
    metric: str,
    lang: str | None,
    lowercase: bool,
    tokenized: bool,
    score_only: bool,
    as_json: bool,
    encoding: str,
) -> None:
    """Score translations against references, with sacreBLEU.

    It reads each HYP, or standard input, and prints a line for each. Several are compared with the first by
    paired bootstrap.
    """
    from nmtkit.files import TextFile, aligned_lines
    from nmtkit.metrics import corpus_score, paired_p_values

    if score_only and as_json:
        raise click.UsageError("Give --score-only or --json, not both.")
    names = hypotheses or ("-",)
    texts = list(zip(*aligned_lines(*(TextFile(path, encoding) for path in (*names, *references))), strict=True))
    for name, lines in zip((*names, *references), texts, strict=True):
        # Normalising here would give a number that is not sacreBLEU's, under sacreBLEU's signature.
        if decomposed := sum(not unicodedata.is_normalized("NFC", line) for line in lines):
            log.warning(
                f"Warning: {decomposed} lines of {TextFile(name)} are not in Unicode's NFC. sacreBLEU takes a "
                "decomposed accent and a composed one as different, so convert the file if the others are NFC."
            )
    systems, wanted = texts[: len(names)], texts[len(names) :]
    options: dict[str, Any] = {"language": lang, "lowercase": lowercase, "tokenized": tokenized}
    compared = len(names) > 1 and not score_only
    p_values = [None, *paired_p_values(systems, wanted, metric, **options)] if compared else [None] * len(names)
    for name, system, p_value in zip(names, systems, p_values, strict=True):
        result = corpus_score(system, wanted, metric, **options)
        if score_only:
            print_lines([f"{result.score:.2f}"])
        elif as_json:
            print_lines([json.dumps({"file": name, **result.details} | ({"p_value": p_value} if p_value else {}))])
        elif compared:
            print_lines([f"{name}\t{result.line}\t{f'p = {p_value:.4f}' if p_value else 'baseline'}"])
        else:
            print_lines([result.line])
