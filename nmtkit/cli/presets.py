import click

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
    from nmtkit.config.loading import preset_names, preset_path
    from nmtkit.formats.lines import TextFile

    if name:
        print_lines(TextFile(preset_path(name)))
    else:
        titles = {each: next(iter(TextFile(preset_path(each)))).removeprefix("# ") for each in preset_names()}
        print_lines(f"{each:{max(map(len, titles))}}  {title}" for each, title in titles.items())
