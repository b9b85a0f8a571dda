from pathlib import Path
from typing import Any

import click

import nmtkit
from nmtkit.cli.options import model_options, text_options
from nmtkit.cli.streams import WINDOW_LINES, log, open_source

EXAMPLE = """\b
Example:
  nmtkit embed --out vectors.npy < sentences.en
"""


@click.command(epilog=EXAMPLE)
@click.argument("file", default="-")
@click.option("--out", type=Path, required=True, metavar="FILE.npy", help="Gets a row for each line.")
@click.option("--force", is_flag=True, help="Replace an existing file.")
@model_options
@text_options
def embed(file: str, out: Path, force: bool, models: tuple[str, ...], encoding: str, **hardware: Any) -> None:
    """Write the encoder's vector for each line of FILE or standard input."""
    import numpy as np

    from nmtkit.formats.arrays import writing_array
    from nmtkit.formats.folders import check_apart, check_new

    check_apart(out, [file])
    check_new(out, force)
    translator, done = nmtkit.load(*models, **hardware), 0
    with writing_array(out, np.float32) as append:
        append(translator.embed([]))
        for lines in open_source(file, encoding, translator).windows(WINDOW_LINES):
            append(translator.embed(lines))
            done += len(lines)
    log.info(f"wrote {done} vectors to {out}; next: nmtkit plot states --out states.png < FILE")
