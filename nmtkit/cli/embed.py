from typing import Any

import click

from nmtkit import api
from nmtkit.cli.options import model_options, options_of, text_options
from nmtkit.cli.streams import log

EXAMPLE = """\b
Example:
  nmtkit embed --out vectors.npy < sentences.en
"""


@click.command(epilog=EXAMPLE)
@click.argument("source", default="-", metavar="[FILE]")
@click.option("--out", required=True, metavar="FILE.npy", help="The array to write, with a row for each line.")
@options_of(api.embed, "force")
@model_options
@text_options
def embed(**options: Any) -> None:
    """Write the encoder's vector for each line of FILE or standard input."""
    count = api.embed(**options)
    log.info(f"wrote {count} vectors to {options['out']}; next: nmtkit plot states --out states.png < FILE")
