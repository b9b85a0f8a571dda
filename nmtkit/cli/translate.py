from typing import Any

import click

from nmtkit import api
from nmtkit.cli.options import model_options, options_of, text_options
from nmtkit.cli.streams import log, print_lines
from nmtkit.config.options import SearchOptions

EXAMPLE = """\b
Example:
  nmtkit translate --model model < test.en > test.out
  nmtkit translate --terms glossary.tsv --json < test.en
"""


@click.command(epilog=EXAMPLE)
@click.argument("source", default="-", metavar="[FILE]")
@options_of(api.translate, "nbest")
@options_of(SearchOptions)
@options_of(api.translate, "prefix", "terms")
@click.option(
    "--protect", multiple=True, metavar="REGEX", help="Text that matches comes through unchanged. May repeat."
)
@click.option("--json", "as_json", is_flag=True, help="Print an object for each line, with scores and alternatives.")
@options_of(api.translate, "alignments")
@model_options
@text_options
def translate(**options: Any) -> None:
    """Translate FILE or standard input, a line for each line. Of WMT SGML or XML, a line for each segment."""
    lines, seconds = api.translate(write=print_lines, **options)
    if lines:
        following = "rescore --source FILE" if options["nbest"] else "score --ref REFERENCE"
        speed = f"{lines / seconds:,.0f} sentences/s"
        log.info(f"translated {lines} lines in {seconds:.1f} s ({speed}); next: nmtkit {following}")
