from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import nmtkit
from nmtkit.cli.options import POSITIVE, Number, text_options, threads_option
from nmtkit.cli.streams import log

EXAMPLE = """\b
Example:
  nmtkit preprocess --train train.en train.fr --valid val.en val.fr
  nmtkit preprocess --train-bitext memory.tmx --langs en fr
"""
FREE_WITH_LIKE = {"like", "langs", "max_length", "max_ratio", "keep_duplicates", "seed", "reverse_target"}


@click.command(epilog=EXAMPLE)
@click.option(
    "--train",
    nargs=2,
    multiple=True,
    metavar="SRC TGT",
    help="Line-aligned files; SRC may be a .npy or .npz. May repeat.",
)
@click.option("--valid", nargs=2, metavar="SRC TGT", help="Validation files.  [default: a sample held out of training]")
@click.option(
    "--train-bitext",
    multiple=True,
    metavar="FILE",
    help="Both sides in TSV, CSV, JSON Lines, TMX or WMT XML. May repeat.",
)
@click.option("--valid-bitext", metavar="FILE", help="The same, for validation.")
@click.option(
    "--train-text", multiple=True, metavar="FILE", help="One text, for an autoencoder or with --context. May repeat."
)
@click.option("--valid-text", metavar="FILE", help="The same, for validation.")
@click.option(
    "--context",
    type=click.IntRange(0, 1000),
    default=0,
    metavar="N",
    help="Predict each line of a text from the N before it.",
)
@click.option(
    "--task",
    type=click.Choice(["translate", "generate"], case_sensitive=False),
    help="With generate, as for summaries, a source is read whole and its target may have any length.",
)
@click.option("--columns", nargs=2, metavar="A B", help="A bitext's source and target: names, or numbers from 1.")
@click.option("--langs", nargs=2, metavar="SRC TGT", help="Language codes.  [default: as the files show them]")
@click.option("--out", type=Path, default="prepared", metavar="DIR", help="Folder to write.")
@click.option(
    "--like", type=Path, metavar="DIR", help="Reuse this model's or prepared folder's vocabularies and settings."
)
@click.option("--bpe-merges", type=click.IntRange(min=0), help="0 keeps whole words.  [default: from the corpus size]")
@click.option(
    "--vocab-size",
    nargs=2,
    type=click.IntRange(min=5),
    default=(160_000, 80_000),
    metavar="SRC TGT",
    help="With --bpe-merges 0, the most words on each side.",
)
@click.option("--reverse-source/--no-reverse-source", default=True, help="Later commands follow this by themselves.")
@click.option("--reverse-target", is_flag=True, help="For a right-to-left model. Its output is in normal order.")
@click.option("--tokenized", is_flag=True, help="The text is already tokenised, and stays so.")
@click.option("--lowercase", is_flag=True, help="Fold case.")
@click.option(
    "--copy-names/--no-copy-names",
    default=None,
    help="Carry names that the model has not learnt through unchanged.  [default: unless the text transliterates them]",
)
@click.option("--characters", is_flag=True, help="Spell the target letter by letter.")
@click.option("--keep-spaces", is_flag=True, help="Keep indentation, tabs and runs of spaces, as for verse or code.")
@click.option(
    "--max-length", type=POSITIVE, help="Drop pairs with more subwords on a side.  [default: 200, or 2000 to generate]"
)
@click.option(
    "--max-ratio", type=Number(min=1), default=3.0, help="Drop pairs whose lengths differ by a greater factor."
)
@click.option("--keep-duplicates", is_flag=True, help="Keep a pair as often as it occurs.")
@click.option("--seed", type=click.IntRange(min=0), default=1, help="Chooses the held-out sample.")
@click.option("--force", is_flag=True, help="Replace an existing prepared folder.")
@threads_option
@text_options
@click.pass_context
def preprocess(
    invocation: click.Context,
    /,
    train: tuple[tuple[str, str], ...],
    valid: tuple[str, str] | None,
    train_bitext: tuple[str, ...],
    valid_bitext: str | None,
    train_text: tuple[str, ...],
    valid_text: str | None,
    columns: tuple[str, str] | None,
    out: Path,
    force: bool,
    threads: int | None,
    encoding: str,
    **recipe: Any,
) -> None:
    """Tokenise, segment and clean parallel text for training."""
    from nmtkit.cli.progress import showing_progress

    given = {name for name in recipe if invocation.get_parameter_source(name) != ParameterSource.DEFAULT}
    parallel = train or train_bitext
    if not (parallel or train_text):
        raise click.UsageError("Give the training text, with --train, --train-bitext or --train-text.")
    if (train_text or valid_text) and (parallel or valid or valid_bitext):
        raise click.UsageError("--train-text goes with --valid-text, and with no parallel text.")
    if valid and valid_bitext:
        raise click.UsageError("Give --valid or --valid-bitext, not both.")
    if columns and not (train_bitext or valid_bitext):
        raise click.UsageError("--columns is for --train-bitext and --valid-bitext.")
    if "vocab_size" in given and recipe["bpe_merges"] != 0:
        raise click.UsageError("--vocab-size caps whole words, so it needs --bpe-merges 0.")
    if recipe["like"] and (fixed := given - FREE_WITH_LIKE):
        raise click.UsageError(f"--like fixes how text is read, so leave out --{min(fixed).replace('_', '-')}.")
    with showing_progress() as show:
        report = nmtkit.prepare(
            *train,
            *train_bitext,
            *train_text,
            valid=valid or valid_bitext or valid_text,
            monolingual=bool(train_text),
            out=out,
            columns=columns,
            encoding=encoding,
            threads=threads,
            force=force,
            progress=lambda stage, done, total: show(f"{stage}: {done:,} pairs", done / total if total else 0),
            **recipe,
        )
    dropped = ", ".join(f"{count} {reason}" for reason, count in report.dropped.items())
    log.info(f"pairs: {report.read} read, {report.kept} kept for training; dropped {dropped}")
    log.info(f"validation: {report.validation} pairs{' held out' if report.held_out else ''}")
    units = "whole words" if report.merges is None else f"{report.merges} BPE merges"
    log.info("vocabulary: {} source, {} target ({})".format(*report.vocabulary_sizes, units))
    log.info("unknown tokens in validation: {:.2%} source, {:.2%} target".format(*report.unknown_rates))
    if report.copy_names:
        log.info("names: those that the model has not learnt will be copied unchanged (see --no-copy-names)")
    else:
        log.info("names: the model will write them all itself (see --copy-names)")
    for warning in report.warnings:
        log.warning(f"Warning: {warning}")
    parent = f" --init-from {recipe['like']} --out tuned" if recipe["like"] else ""
    log.info(f"wrote {out}; next: nmtkit train --data {out}{parent}")
