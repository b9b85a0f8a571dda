import json
from pathlib import Path

import click

from nmtkit import api
from nmtkit.cli.options import quiet_option
from nmtkit.cli.streams import print_lines

EXAMPLE = """\b
Example:
  nmtkit info model
"""


@click.command(epilog=EXAMPLE)
@click.argument("folder", type=Path, default="model", envvar="NMTKIT_MODEL", metavar="[DIR]")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object.")
@quiet_option
def info(folder: Path, as_json: bool) -> None:
    """Describe a model or a prepared folder."""
    import yaml

    facts = api.info(folder)
    print_lines([json.dumps(facts) if as_json else yaml.safe_dump(facts, sort_keys=False, allow_unicode=True).rstrip()])
