from typing import Any

import click

from nmtkit import api
from nmtkit.cli.options import options_of, quiet_option
from nmtkit.cli.streams import log

EXAMPLE = """\b
Example:
  nmtkit export --model model --out small
"""


@click.command(epilog=EXAMPLE)
@click.option("--model", default="model", envvar="NMTKIT_MODEL", show_envvar=True, metavar="DIR", help="Model folder.")
@click.option("--out", required=True, metavar="DIR", help="Folder to write.")
@options_of(api.export, "data", "force")
@quiet_option
def export(**options: Any) -> None:
    """Write a small model folder, which runs on a CPU without torch."""
    api.export(**options)
    log.info(f"wrote {options['out']}; next: nmtkit translate --model {options['out']} < FILE")
