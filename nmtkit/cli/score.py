import json
from typing import Any

import click

from nmtkit import api
from nmtkit.api.evaluation import SystemScore
from nmtkit.cli.options import options_of, references_option, text_options
from nmtkit.cli.streams import print_lines

EXAMPLE = """\b
Example:
  nmtkit score --ref test.fr < test.out
  nmtkit score --ref test.fr old.out new.out
"""


@click.command(epilog=EXAMPLE)
@click.argument("hypotheses", nargs=-1, metavar="[HYP]...")
@references_option
@options_of(api.score)
@click.option("--confidence", is_flag=True, help="Give a 95% interval, as is always done for several systems.")
@options_of(api.score_files, "sentence_level")
@click.option("--score-only", is_flag=True, help="Print the bare number.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object.")
@text_options
def score(confidence: bool, score_only: bool, as_json: bool, **options: Any) -> None:
    """Score translations against references, with sacreBLEU.

    It reads each HYP, or standard input, and prints a line for each. Several are compared with the first by
    paired bootstrap. Any file may be WMT SGML or XML.
    """
    if score_only and as_json:
        raise click.UsageError("Give --score-only or --json, not both.")
    systems = api.score_files(bootstrap=False if score_only else confidence or None, **options)
    if options["sentence_level"]:
        rows = zip(*(system.sentences for system in systems), strict=True)
        print_lines(json.dumps({"scores": row}) if as_json else "\t".join(f"{n:.2f}" for n in row) for row in rows)
    else:
        print_lines(_line(system, score_only, as_json) for system in systems)


def _line(system: SystemScore, score_only: bool, as_json: bool) -> str:
    name, result, comparison, _ = system
    assert result is not None
    if as_json:
        extras = {key: value for key, value in comparison._asdict().items() if value} if comparison else {}
        return json.dumps({"file": "-" if name == "standard input" else name, **result.details, **extras})
    if comparison:
        p_value = f"p = {comparison.p_value:.4f}" if comparison.p_value else "baseline"
        return "{}\t{}\t{}\t95% CI {:.2f} to {:.2f}".format(name, result.line, p_value, *comparison.interval)
    return f"{result.score:.2f}" if score_only else result.line
