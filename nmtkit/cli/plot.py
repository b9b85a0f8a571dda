from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import click

import nmtkit
from nmtkit.cli.options import Command, model_folders_option, model_options, options_of, quiet_option, text_options
from nmtkit.cli.streams import log, open_text, print_lines
from nmtkit.errors import NmtkitError, needing

MAX_HEAT_MAPS, MAX_POINTS = 24, 200


def _example(command: str) -> str:
    return f"\b\nExample:\n  nmtkit plot {command}\n"


def _picture(context: click.Context, _parameter: click.Parameter, path: Path) -> Path:
    from nmtkit.formats.folders import check_new

    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.BadParameter("its name must end in .png, .svg or .pdf.")
    if not context.resilient_parsing:
        check_new(path, context.meta["force"])
    with needing("plots"):
        import_module("matplotlib")
    return path


def out_option(command: Command) -> Command:
    force = click.option(
        "--force",
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=lambda context, _parameter, value: context.meta.update(force=value),
        help="Replace an existing file.",
    )
    return click.option(
        "--out", type=Path, required=True, callback=_picture, metavar="FILE", help="A .png, .svg or .pdf."
    )(force(command))


@click.group(epilog=_example("attention --out attention.png < sentences.en"))
def plot() -> None:
    """Draw a picture of a model, its training or its translations."""


@plot.command(epilog=_example("attention --out attention.png < sentences.en"))
@click.argument("file", default="-")
@out_option
@model_options
@text_options
def attention(file: str, out: Path, models: tuple[str, ...], encoding: str, **hardware: Any) -> None:
    """Translate FILE or standard input, and draw where the model looked for each word."""
    from nmtkit.plots.sentences import plot_attention

    lines = _lines(file, encoding, out, 1, MAX_HEAT_MAPS)
    translator = nmtkit.load(*models, **hardware)
    translator.check_attends()
    plot_attention(
        [part for each in translator.details(lines, 1) for part in each.parts if part.source_words][:MAX_HEAT_MAPS], out
    )
    log.info(f"wrote {out}")


@plot.command(epilog=_example("states --out states.png < phrases.en"))
@click.argument("file", default="-")
@out_option
@model_options
@text_options
def states(file: str, out: Path, models: tuple[str, ...], encoding: str, **hardware: Any) -> None:
    """Draw each line of FILE or standard input at its sentence vector, in two dimensions."""
    from nmtkit.plots.sentences import plot_states

    lines = _lines(file, encoding, out, 2, MAX_POINTS)
    plot_states(lines, nmtkit.load(*models, **hardware).embed(lines), out)
    log.info(f"wrote {out}")


@plot.command(epilog=_example("curves --model model --out curves.png"))
@out_option
@model_folders_option
@quiet_option
def curves(out: Path, models: tuple[str, ...]) -> None:
    """Draw each member's loss and BLEU through its training."""
    from nmtkit.plots.quality import plot_curves
    from nmtkit.storage.model import ModelFolder

    folders = [ModelFolder.open(Path(model)) for model in models]
    records = {
        f"{folder.path}, member {n}": record
        for folder in folders
        for n in folder.members
        if (record := folder.record(n))
    }
    if not records:
        raise NmtkitError(f"{models[0]} has saved nothing yet. Let `nmtkit train` go on.")
    plot_curves(records, out)
    log.info(f"wrote {out}")


@plot.command(epilog=_example("lengths --source test.en --ref test.fr --out lengths.png test.out"))
@click.argument("hypotheses", nargs=-1, metavar="[HYP]...")
@click.option("--source", required=True, metavar="FILE", help="The sentences that were translated.")
@click.option("--ref", "references", multiple=True, required=True, metavar="FILE", help="A reference. May repeat.")
@options_of(nmtkit.score, "lang")
@out_option
@text_options
def lengths(
    hypotheses: tuple[str, ...], source: str, references: tuple[str, ...], lang: str | None, out: Path, encoding: str
) -> None:
    """Draw each HYP's BLEU by the length of the source, and print the figures."""
    from nmtkit.formats.folders import check_apart
    from nmtkit.formats.segments import read_test_set
    from nmtkit.metrics import Measure
    from nmtkit.plots.quality import by_length, plot_lengths
    from nmtkit.text.scripts import unspaced_language

    check_apart(out, [*hypotheses, source, *references])
    systems, wanted, sources = read_test_set(hypotheses or ["-"], references, encoding, source)
    names, texts = zip(*systems, strict=True)
    groups = list(
        by_length(sources, texts, [text for _, text in wanted], Measure(lang=lang or unspaced_language(wanted[0][1])))
    )
    plot_lengths(groups, names, out)
    rows = [[f"{each.shortest}-{each.longest}", str(each.lines), *(f"{s:.2f}" for s in each.scores)] for each in groups]
    print_lines(map("\t".join, [["words", "lines", *names], *rows]))
    log.info(f"wrote {out}")


def _lines(file: str, encoding: str, out: Path, least: int, most: int) -> list[str]:
    from nmtkit.formats.folders import check_apart

    check_apart(out, [file])
    source = open_text(file, encoding)
    lines = list(islice(filter(str.strip, source), most + 1))
    if len(lines) < least:
        raise NmtkitError(f"{source} has {len(lines)} lines with text. Give {least} or more.")
    if len(lines) > most:
        log.warning(f"Warning: only the first {most} lines of {source} are drawn.")
    return lines[:most]
