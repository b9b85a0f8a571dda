import time

import click

import nmtkit
from nmtkit.cli.options import POSITIVE, Number, model_options, text_options
from nmtkit.cli.streams import log, print_lines

EXAMPLE = """\b
Example:
  nmtkit translate --model model < test.en > test.out
"""
WINDOW_LINES = 4000  # sorted by length together


@click.command(epilog=EXAMPLE)
@click.argument("file", default="-")
@click.option("--beam", type=POSITIVE, default=5, help="Hypotheses kept at each step; 1 is greedy search.")
@click.option("--nbest", type=POSITIVE, help="Print this many distinct translations of each line, in Moses' format.")
@click.option(
    "--length-penalty", type=Number(0, 10), default=1.0, metavar="A", help="Rank by log-probability / length^A."
)
@click.option(
    "--max-length", type=POSITIVE, help="Most subwords in a sentence.  [default: twice the source's, plus 10]"
)
@click.option("--batch-size", type=POSITIVE, help="Most sentences in a batch.  [default: from the beam and the device]")
@click.option(
    "--prune",
    type=Number(min=0),
    metavar="M",
    help="Drop hypotheses this far behind in log-probability; 0 drops none.  [default: from the beam]",
)
@model_options
@text_options
def translate(
    file: str,
    beam: int,
    nbest: int | None,
    length_penalty: float,
    max_length: int | None,
    batch_size: int | None,
    prune: float | None,
    models: tuple[str, ...],
    device: str,
    threads: int | None,
    precision: str,
    encoding: str,
) -> None:
    """Translate FILE or standard input, a line for each line."""
    from nmtkit.files import TextFile
    from nmtkit.nbest.rows import format_row

    translator = nmtkit.load(*models, device=device, threads=threads, precision=precision)
    done, busy = 0, 0.0
    for lines in TextFile(file, encoding).windows(WINDOW_LINES):
        started = time.monotonic()
        lists = translator.nbest(
            lines,
            nbest or 1,
            beam=beam,
            length_penalty=length_penalty,
            max_length=max_length,
            batch_size=batch_size,
            prune=prune,
        )
        busy += time.monotonic() - started
        if nbest:
            print_lines(format_row(number, *found) for number, best in enumerate(lists, done) for found in best)
        else:
            print_lines(best[0].text for best in lists)
        done += len(lines)
    if done:
        log.info(f"translated {done} lines in {busy:.1f} s ({done / busy:,.0f} sentences/s)")
