from pathlib import Path

import click

from nmtkit.cli.options import POSITIVE, Number, text_options
from nmtkit.cli.streams import log

EXAMPLE = """\b
Example:
  nmtkit preprocess --train train.en train.fr --valid val.en val.fr
"""
PAPER_VOCABULARY_SIZES = 160_000, 80_000


@click.command(epilog=EXAMPLE)
@click.option(
    "--train", nargs=2, multiple=True, required=True, metavar="SRC TGT", help="Line-aligned files. May repeat."
)
@click.option("--valid", nargs=2, metavar="SRC TGT", help="Validation files.  [default: a sample held out of training]")
@click.option("--langs", nargs=2, metavar="SRC TGT", help="Language codes.  [default: the files' suffixes]")
@click.option("--out", type=Path, default="prepared", metavar="DIR", help="Folder to write.")
@click.option("--bpe-merges", type=click.IntRange(min=0), help="0 keeps whole words.  [default: from the corpus size]")
@click.option(
    "--vocab-size",
    nargs=2,
    type=click.IntRange(min=5),
    metavar="SRC TGT",
    help="With --bpe-merges 0, the most words on each side.  [default: 160000 80000]",
)
@click.option("--reverse-source/--no-reverse-source", default=True, help="Later commands follow this by themselves.")
@click.option("--reverse-target", is_flag=True, help="For a right-to-left model. Its output is in normal order.")
@click.option("--tokenized", is_flag=True, help="The text is already tokenised, and stays so.")
@click.option("--lowercase", is_flag=True, help="Fold case.")
@click.option("--max-length", type=POSITIVE, default=200, help="Drop pairs with more subwords than this on a side.")
@click.option(
    "--max-ratio", type=Number(min=1), default=3.0, help="Drop pairs whose lengths differ by a greater factor."
)
@click.option("--seed", type=click.IntRange(min=0), default=1, help="Chooses the held-out sample.")
@click.option("--force", is_flag=True, help="Replace an existing prepared folder.")
@text_options
def preprocess(
    train: tuple[tuple[str, str], ...],
    valid: tuple[str, str] | None,
    langs: tuple[str, str] | None,
    out: Path,
    bpe_merges: int | None,
    vocab_size: tuple[int, int] | None,
    reverse_source: bool,
    reverse_target: bool,
    tokenized: bool,
    lowercase: bool,
    max_length: int,
    max_ratio: float,
    seed: int,
    force: bool,
    encoding: str,
) -> None:
    """Tokenise, segment and clean parallel text for training."""
    from nmtkit.corpus import preprocess as library
    from nmtkit.files import TextFile
    from nmtkit.text.codec import TextSettings
    from nmtkit.text.languages import base_language, language_of

    if vocab_size and bpe_merges != 0:
        raise click.UsageError("--vocab-size caps whole words, so it needs --bpe-merges 0.")
    source, target = map(base_language, langs) if langs else map(language_of, train[0])
    if not tokenized and None in (source, target):
        log.info("the file names show no languages, so generic token rules apply (see --langs)")
    report = library.preprocess(
        [(TextFile(first, encoding), TextFile(second, encoding)) for first, second in train],
        (TextFile(valid[0], encoding), TextFile(valid[1], encoding)) if valid else None,
        out,
        TextSettings(source, target, tokenized, lowercase, bpe_merges != 0, reverse_source, reverse_target, max_length),
        merges=bpe_merges,
        vocabulary_sizes=vocab_size or PAPER_VOCABULARY_SIZES,
        max_ratio=max_ratio,
        seed=seed,
        force=force,
    )
    dropped = ", ".join(f"{count} {reason}" for reason, count in report.dropped.items())
    log.info(f"pairs: {report.read} read, {report.kept} kept for training; dropped {dropped}")
    log.info(f"validation: {report.validation} pairs{' held out' if report.held_out else ''}")
    units = f"{report.merges} BPE merges" if bpe_merges != 0 else "whole words"
    log.info("vocabulary: {} source, {} target ({})".format(*report.vocabulary_sizes, units))
    log.info("unknown tokens in validation: {:.2%} source, {:.2%} target".format(*report.unknown_rates))
    if sum(report.dropped.values()) > report.read / 10:
        log.warning(f"Warning: over a tenth of the pairs were dropped ({dropped}). Check that the files are aligned.")
    log.info(f"wrote {out}; next: nmtkit train --data {out}")
