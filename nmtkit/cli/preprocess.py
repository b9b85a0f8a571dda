from typing import Any

import click

from nmtkit import api
from nmtkit.cli.options import given, options_of, quiet_option
from nmtkit.cli.streams import log
from nmtkit.config.options import PreprocessOptions

EXAMPLE = """\b
Example:
  nmtkit preprocess --train train.en train.fr --valid val.en val.fr
  nmtkit preprocess --train-bitext memory.tmx --langs en fr
"""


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
@click.option("--valid-bitext", metavar="FILE", help="A bitext for validation.")
@click.option(
    "--train-text", multiple=True, metavar="FILE", help="One text, for an autoencoder or with --context. May repeat."
)
@click.option("--valid-text", metavar="FILE", help="One text for validation.")
@options_of(PreprocessOptions)
@options_of(api.prepare)
@quiet_option
def preprocess(
    train: tuple[tuple[str, str], ...],
    valid: tuple[str, str] | None,
    train_bitext: tuple[str, ...],
    valid_bitext: str | None,
    train_text: tuple[str, ...],
    valid_text: str | None,
    out: str,
    **options: Any,
) -> None:
    """Tokenise, segment and clean parallel text for training."""
    from nmtkit.cli.progress import showing_progress

    if (train_text or valid_text) and (train or train_bitext or valid or valid_bitext):
        raise click.UsageError("--train-text goes with --valid-text, and with no parallel text.")
    if valid and valid_bitext:
        raise click.UsageError("Give --valid or --valid-bitext, not both.")
    with showing_progress() as show:
        report = api.prepare(
            *train,
            *train_bitext,
            *train_text,
            valid=valid or valid_bitext or valid_text,
            monolingual=bool(train_text),
            out=out,
            progress=lambda stage, done, total: show(f"{stage}: {done:,} pairs", done / total if total else 0),
            **given(options),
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
    parent = f" --init-from {options['like']} --out tuned" if options["like"] else ""
    log.info(f"wrote {out}; next: nmtkit train --data {out}{parent}")
