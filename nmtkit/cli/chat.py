from collections import deque
from typing import Any

import click

import nmtkit
from nmtkit.cli.options import model_options, options_of, text_options
from nmtkit.cli.streams import open_text, print_lines
from nmtkit.config.options import SearchOptions

EXAMPLE = """\b
Example:
  nmtkit chat --model talker
  echo "def total(prices):" | nmtkit chat --model coder --lines 3
"""


@click.command(epilog=EXAMPLE)
@click.option("--lines", type=click.IntRange(min=1), default=1, help="That the model writes after each of yours.")
@options_of(SearchOptions, "temperature", default=None, help="Sample at this temperature.  [default: beam search]")
@options_of(SearchOptions, "seed")
@model_options
@text_options
def chat(
    lines: int, temperature: float | None, seed: int | None, models: tuple[str, ...], encoding: str, **hardware: Any
) -> None:
    """Take turns with a model, which remembers as many lines as its --context. A blank line starts afresh."""
    from nmtkit.formats.bitext import as_context

    translator, written = nmtkit.load(*models, **hardware), 0
    sampling: dict[str, Any] = {"sample": True, "temperature": temperature, "seed": seed} if temperature else {}
    before: deque[str] = deque(maxlen=translator.processor.settings.context or 1)
    for line in (line for window in open_text("-", encoding).windows(1) for line in window):
        if not line.strip():
            before.clear()
            print_lines([""])
            continue
        before.append(line)
        for _ in range(lines):
            before += translator.translate([as_context(before)], first_line=(written := written + 1), **sampling)
            print_lines([before[-1]])
