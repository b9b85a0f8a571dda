from typing import Any

import click

from nmtkit import api
from nmtkit.cli.options import (
    Command,
    model_folders_option,
    model_options,
    options_of,
    quiet_option,
    references_option,
    text_options,
)
from nmtkit.cli.streams import log, print_lines


def _example(command: str) -> str:
    return f"\b\nExample:\n  nmtkit plot {command}\n"


def out_options(command: Command) -> Command:
    out = click.option("--out", required=True, metavar="FILE", help="A .png, .svg or .pdf.")
    return out(options_of(api.plot_curves, "force")(command))


@click.group(epilog=_example("attention --out attention.png < sentences.en"))
def plot() -> None:
    """Plot a model, its training or its translations."""


@plot.command(epilog=_example("attention --out attention.png < sentences.en"))
@click.argument("source", default="-", metavar="[FILE]")
@out_options
@model_options
@text_options
def attention(**options: Any) -> None:
    """Translate FILE or standard input, and draw the attention weights."""
    api.plot_attention(**options)
    log.info(f"wrote {options['out']}")


@plot.command(epilog=_example("states --out states.png < phrases.en"))
@click.argument("source", default="-", metavar="[FILE]")
@out_options
@model_options
@text_options
def states(**options: Any) -> None:
    """Draw each line of FILE or standard input at its sentence vector, in two dimensions."""
    api.plot_states(**options)
    log.info(f"wrote {options['out']}")


@plot.command(epilog=_example("curves --model model --out curves.png"))
@out_options
@model_folders_option
@quiet_option
def curves(**options: Any) -> None:
    """Draw each member's loss and BLEU through its training."""
    api.plot_curves(**options)
    log.info(f"wrote {options['out']}")


@plot.command(epilog=_example("lengths --source test.en --ref test.fr --out lengths.png test.out"))
@click.argument("hypotheses", nargs=-1, metavar="[HYP]...")
@click.option("--source", required=True, metavar="FILE", help="The sentences that were translated.")
@references_option
@options_of(api.plot_lengths, "lang")
@out_options
@text_options
def lengths(**options: Any) -> None:
    """Draw each HYP's BLEU by the length of the source, and print the figures."""
    names, groups = api.plot_lengths(**options)
    rows = [[f"{each.shortest}-{each.longest}", str(each.lines), *(f"{s:.2f}" for s in each.scores)] for each in groups]
    print_lines(map("\t".join, [["words", "lines", *names], *rows]))
    log.info(f"wrote {options['out']}")
