import click

from nmtkit import api
from nmtkit.cli.options import complete_preset, quiet_option
from nmtkit.cli.streams import print_lines

EXAMPLE = """\b
Example:
  nmtkit presets luong > mine.yaml
  nmtkit train --config mine.yaml
"""


@click.command(epilog=EXAMPLE)
@click.argument("name", required=False, shell_complete=complete_preset)
@quiet_option
def presets(name: str | None) -> None:
    """List the presets, or print one to copy and edit."""
    print_lines(api.presets(name))
