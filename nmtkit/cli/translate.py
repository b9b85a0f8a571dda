import json
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

import nmtkit
from nmtkit.cli.options import model_options, option, options_of, text_options
from nmtkit.cli.streams import WINDOW_LINES, log, open_source, print_lines
from nmtkit.config.options import NbestSize, Precision, SearchOptions
from nmtkit.errors import NmtkitError

if TYPE_CHECKING:
    from nmtkit.inference.alignment import Details
    from nmtkit.inference.translator import Translator

EXAMPLE = """\b
Example:
  nmtkit translate --model model < test.en > test.out
  nmtkit translate --terms glossary.tsv --json < test.en
"""
WINDOW_ROWS = 100_000  # of n-best lists


@click.command(epilog=EXAMPLE)
@click.argument("file", default="-")
@option("nbest", NbestSize)
@options_of(SearchOptions)
@click.option("--prefix", metavar="FILE", help="The start of each line's translation; a blank line forces nothing.")
@click.option("--terms", metavar="FILE.tsv", help="A glossary: where a source term occurs, its target term appears.")
@click.option(
    "--protect", multiple=True, metavar="REGEX", help="Text that matches comes through unchanged. May repeat."
)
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
    as_json: bool,
    alignments: bool,
    models: tuple[str, ...],
    device: str,
    threads: int | None,
    precision: Precision,
    encoding: str,
    **options: Any,
) -> None:
    """Translate FILE or standard input, a line for each line. Of WMT SGML or XML, a line for each segment."""
    from nmtkit.formats.bitext import read_terms
    from nmtkit.formats.lines import TextFile
    from nmtkit.formats.markup import REFERENCE
    from nmtkit.formats.segments import Segments
    from nmtkit.text.glossary import Glossary

    if alignments and nbest and not as_json:
        raise click.UsageError("--alignments is of the best translation alone. With --nbest, add --json.")
    SearchOptions(**options)  # A wrong combination is refused before the model loads.
    translator = nmtkit.load(*models, device=device, threads=threads, precision=precision)
    if alignments:
        translator.check_attends()
    options["protect"] = protect
    if terms:
        pairs = read_terms(TextFile(terms, encoding), translator.processor.settings.languages)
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
    from nmtkit.nbest.format import SEPARATOR, escape_bars, format_row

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
