from typing import Any

import click

from nmtkit import api
from nmtkit.cli.options import HARDWARE, options_of, text_options
from nmtkit.cli.streams import log

EXAMPLE = """\b
Example:
  nmtkit features --out images.npy photos.list
  ls clips/*.wav | nmtkit features --out speech.npz
"""


@click.command(epilog=EXAMPLE)
@click.argument("listing", default="-", metavar="[LIST]")
@click.option("--out", required=True, metavar="FILE", help="A .npy for images, an .npz for recordings.")
@options_of(api.features, "network", "force", *HARDWARE)
@text_options
def features(out: str, **options: Any) -> None:
    """Turn the images or recordings in LIST, a path on each line, into arrays that serve as sources."""
    from nmtkit.cli.progress import showing_progress

    with showing_progress() as show:
        count = api.features(
            out=out, progress=lambda done, total: show(f"{done:,} of {total:,} lines", done / total), **options
        )
    log.info(f"wrote {count} sources to {out}; next: nmtkit preprocess --train {out} TEXT, or translate {out}")
