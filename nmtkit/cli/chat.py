from typing import Any

import click

from nmtkit import api
from nmtkit.cli.options import model_options, options_of, text_options
from nmtkit.cli.streams import print_lines
from nmtkit.config.options import SearchOptions

EXAMPLE = """\b
Example:
  nmtkit chat --model talker
  echo "def total(prices):" | nmtkit chat --model coder --lines 3
"""


@click.command(epilog=EXAMPLE)
@options_of(api.chat, "lines")
@options_of(SearchOptions, "temperature", default=None, help="Sample at this temperature.  [default: beam search]")
@options_of(api.chat, "seed")
@model_options
@text_options
def chat(**options: Any) -> None:
    """Take turns with a model, which remembers as many lines as its --context. A blank line starts afresh."""
    api.chat(source="-", write=print_lines, **options)
