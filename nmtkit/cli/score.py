import json
import unicodedata
from collections.abc import Iterator, Sequence

import click

import nmtkit
from nmtkit.cli.options import options_of, text_options
from nmtkit.cli.streams import log, print_lines

EXAMPLE = """\b
Example:
  nmtkit score --ref test.fr < test.out
  nmtkit score --ref test.fr old.out new.out
"""


@click.command(epilog=EXAMPLE)
@click.argument("hypotheses", nargs=-1, metavar="[HYP]...")
@click.option("--ref", "references", multiple=True, required=True, metavar="FILE", help="A reference. May repeat.")
@options_of(nmtkit.score)
@click.option("--confidence", is_flag=True, help="Give a 95% interval, as is always done for several systems.")
@click.option("--sentence-level", is_flag=True, help="Print a score for each line, with a column for each system.")
@click.option("--score-only", is_flag=True, help="Print the bare number.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object.")
@text_options
def score(
    hypotheses: tuple[str, ...],
    references: tuple[str, ...],
    metric: str,
    lang: str | None,
    lowercase: bool,
    tokenized: bool,
    as_is: bool,
    confidence: bool,
    sentence_level: bool,
    score_only: bool,
    as_json: bool,
    encoding: str,
) -> None:
    """Score translations against references, with sacreBLEU.

    It reads each HYP, or standard input, and prints a line for each. Several are compared with the first by
    paired bootstrap. Any file may be WMT SGML or XML.
    """
    from nmtkit.formats.segments import read_test_set
    from nmtkit.metrics import Measure

    if score_only and as_json:
        raise click.UsageError("Give --score-only or --json, not both.")
    systems, wanted, _ = read_test_set(hypotheses or ["-"], references, encoding)
    measure, texts, truths = (
        Measure(metric, lang, lowercase, tokenized, as_is),
        *([text for _, text in each] for each in (systems, wanted)),
    )
    for name, lines in [] if as_is else [*systems, *wanted]:
        if decomposed := sum(not unicodedata.is_normalized("NFC", line) for line in lines):
            log.info(
                f"{decomposed} lines of {name} are not in Unicode's NFC, and are scored as if they were (see --as-is)"
            )
    for warning in _doubts([*systems, *wanted], metric == "bleu" and not tokenized):
        log.warning(f"Warning: {warning}")
    if sentence_level:
        rows = zip(*(measure.sentences(text, truths) for text in texts), strict=True)
        print_lines(
            json.dumps({"scores": row}) if as_json else "\t".join(f"{each:.2f}" for each in row) for row in rows
        )
        return
    compared = (confidence or len(systems) > 1) and not score_only
    results = measure.compare(texts, truths) if compared else [(measure.corpus(text, truths), None) for text in texts]
    for (name, _), (result, comparison) in zip(systems, results, strict=True):
        if as_json:
            extras = {key: value for key, value in comparison._asdict().items() if value} if comparison else {}
            print_lines([json.dumps({"file": "-" if name == "standard input" else name, **result.details, **extras})])
        elif comparison:
            p_value = f"p = {comparison.p_value:.4f}" if comparison.p_value else "baseline"
            print_lines(
                ["{}\t{}\t{}\t95% CI {:.2f} to {:.2f}".format(name, result.line, p_value, *comparison.interval)]
            )
        else:
            print_lines([f"{result.score:.2f}" if score_only else result.line])


def _doubts(texts: Sequence[tuple[str, Sequence[str]]], as_raw: bool) -> Iterator[str]:
    """The user may mean any of these, and only the user knows how the text was cut up."""
    from nmtkit.text.style import Style, has_subwords

    for name, lines in texts:
        if has_subwords(lines):
            yield f"{name} seems to be in BPE subwords. Join them before scoring."
    if as_raw and (names := [name for name, lines in texts if Style.of_text(lines).tokenized]):
        remedy = "Give --tokenized." if len(names) == len(texts) else "Detokenise it."
        yield f"{names[0]} seems tokenised, but is scored as raw text. {remedy}"
