import json
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

import nmtkit
from nmtkit.cli.options import POSITIVE, Number, model_options, text_options
from nmtkit.cli.streams import WINDOW_LINES, log, open_source, print_lines
from nmtkit.errors import NmtkitError

if TYPE_CHECKING:
    from nmtkit.inference.details import Details
    from nmtkit.translator import Translator

EXAMPLE = """\b
Example:
  nmtkit translate --model model < test.en > test.out
  nmtkit translate --terms glossary.tsv --json < test.en
"""
WINDOW_ROWS = 100_000  # of n-best lists


@click.command(epilog=EXAMPLE)
@click.argument("file", default="-")
@click.option("--beam", type=POSITIVE, default=5, help="Hypotheses kept at each step; 1 is greedy search.")
@click.option("--nbest", type=POSITIVE, help="Print this many distinct translations of each line, in Moses' format.")
@click.option(
    "--length-penalty", type=Number(0, 10), default=1.0, metavar="A", help="Rank by log-probability / length^A."
)
@click.option(
    "--length-form",
    type=click.Choice(["plain", "gnmt"], case_sensitive=False),
    default="plain",
    help="With gnmt, (5 + length) / 6 takes the length's place.",
)
@click.option(
    "--coverage-penalty",
    type=Number(0, 10),
    default=0.0,
    metavar="B",
    help="Penalise source tokens that got too little attention, as GNMT does.",
)
@click.option(
    "--max-length", type=POSITIVE, help="Most subwords in a sentence.  [default: twice the source's, plus 10]"
)
@click.option("--batch-size", type=POSITIVE, help="Most sentences in a batch.  [default: from the beam and the device]")
@click.option(
    "--prune",
    type=Number(min=0),
    metavar="M",
    help="Drop hypotheses this far behind in log-probability; 0 drops none.  [default: from the beam]",
)
@click.option("--sample", is_flag=True, help="Draw each token by its probability. With --nbest N, draw N times.")
@click.option("--temperature", type=Number(0.001, 1000), default=1.0, help="Of sampling: lower is more cautious.")
@click.option("--top-k", type=POSITIVE, metavar="K", help="Sample from the K likeliest tokens.")
@click.option(
    "--top-p", type=Number(1e-9, 1), default=1.0, metavar="P", help="Sample from the fewest tokens that hold P."
)
@click.option("--seed", type=click.IntRange(min=0), help="Makes sampling repeatable.")
@click.option("--prefix", metavar="FILE", help="The start of each line's translation; a blank line forces nothing.")
@click.option("--terms", metavar="FILE.tsv", help="A glossary: where a source term occurs, its target term appears.")
@click.option(
    "--protect", multiple=True, metavar="REGEX", help="Text that matches comes through unchanged. May repeat."
)
@click.option("--split/--no-split", default=True, help="Cut each line into sentences, and translate them one by one.")
@click.option("--json", "as_json", is_flag=True, help="Print an object for each line, with scores and alternatives.")
@click.option("--alignments", is_flag=True, help="Add which source word each target word comes from, as 0-0 1-2.")
@model_options
@text_options
def translate(
    file: str,
    nbest: int | None,
    prefix: str | None,
    terms: str | None,
    protect: tuple[str, ...],
    split: bool,
    as_json: bool,
    alignments: bool,
    models: tuple[str, ...],
    device: str,
    threads: int | None,
    precision: str,
    encoding: str,
    **options: Any,
) -> None:
    """Translate FILE or standard input, a line for each line. Of WMT SGML or XML, a line for each segment."""
    from nmtkit.decoding.options import Options
    from nmtkit.files import TextFile
    from nmtkit.formats.markup import REFERENCE
    from nmtkit.formats.segments import Segments
    from nmtkit.formats.terms import read_terms
    from nmtkit.text.glossary import Glossary

    if alignments and nbest and not as_json:
        raise click.UsageError("--alignments is of the best translation alone. With --nbest, add --json.")
    Options.of(options)
    translator = nmtkit.load(*models, device=device, threads=threads, precision=precision)
    if alignments:
        translator.check_attends()
    options |= {"protect": protect, "split": split}
    if terms:
        pairs = read_terms(TextFile(terms, encoding), translator.codec.settings.languages)
        log.info(f"read {len(pairs):,} term{'s' * (len(pairs) > 1)} from {terms}")
        options["terms"] = Glossary(pairs)
    prefixes = iter(Segments(TextFile(prefix, encoding), REFERENCE)) if prefix else None
    source, size = open_source(file, encoding, translator), min(WINDOW_LINES, 1 + WINDOW_ROWS // (nbest or 1))
    done, busy = 0, 0.0
    for lines in source.windows(size):
        started = time.monotonic()
        if prefixes:
            options["prefixes"] = given = list(islice(prefixes, len(lines)))
            if len(given) < len(lines):
                raise NmtkitError(f"{prefix} has {done + len(given)} lines, and {source} more. Give one for each.")
        print_lines(_results(translator, lines, nbest, as_json, alignments, options | {"first_line": done}))
        busy += time.monotonic() - started
        done += len(lines)
    if prefixes and any(map(str.strip, prefixes)):
        raise NmtkitError(f"{source} has {done} lines, and {prefix} more. Give one for each.")
    if done:
        following = "rescore --source FILE" if nbest else "score --ref REFERENCE"
        log.info(f"translated {done} lines in {busy:.1f} s ({done / busy:,.0f} sentences/s); next: nmtkit {following}")


def _results(
    translator: "Translator",
    lines: Sequence[Any],
    nbest: int | None,
    as_json: bool,
    alignments: bool,
    options: dict[str, Any],
) -> Iterator[str]:
    from nmtkit.nbest.rows import SEPARATOR, escape_bars, format_row

    if as_json:
        for each in translator.details(lines, nbest, **options):
            facts = {
                name: getattr(each, name)
                for name in ("text", "score", "log_prob", "tokens", "token_scores", "inserted")
            }
            facts["alternatives"] = [other._asdict() for other in each.alternatives]
            yield json.dumps(facts | ({"alignment": _pharaoh(each)} if alignments else {}), ensure_ascii=False)
    elif alignments:
        for each in translator.details(lines, 1, **options):
            yield f"{escape_bars(each.text)} {SEPARATOR} {_pharaoh(each)}" if each.text else ""
    elif nbest:
        for number, best in enumerate(translator.nbest(lines, nbest, **options), options["first_line"]):
            yield from (format_row(number, *found) for found in best)
    else:
        yield from translator.translate(lines, **options)


def _pharaoh(details: "Details") -> str:
    return " ".join(f"{source}-{target}" for source, target in details.alignment)
