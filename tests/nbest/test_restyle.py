"""Text in one style, shown to a model that knows another."""

from itertools import product

import pytest
from helpers import side_for

from nmtkit.nbest.restyle import Restyler
from nmtkit.text.style import Style
from nmtkit.text.tokenizer import Tokenizer

WRITTEN = {
    "raw": ["L'homme voit Paris, et le chien.", 'Le chien dit "non" à l\'homme.', "Anne voit le chien."],
    "tokenised": ["L' homme voit Paris , et le chien .", 'Le chien dit " non " à l\' homme .', "Anne voit le chien ."],
    "escaped": [
        "L&apos; homme voit Paris , et le chien .",
        "Le chien dit &quot; non &quot; à l&apos; homme .",
        "Anne voit le chien .",
    ],
    "truecased": [
        "l&apos; homme voit Paris , et le chien .",
        "le chien dit &quot; non &quot; à l&apos; homme .",
        "Anne voit le chien .",
    ],
}

WRITTEN |= {f"lowercased {name}": [line.lower() for line in WRITTEN[name]] for name in ("raw", "escaped")}


def restyled(lines, known):
    side = side_for(Tokenizer("fr", tokenized="raw" not in known), WRITTEN[known] * 10)
    return list(map(Restyler(lines, Style.of_text(WRITTEN[known]), side), lines))


@pytest.mark.parametrize(("given", "known"), list(product(WRITTEN, repeat=2)))
def test_any_style_becomes_any_other(given, known):
    assert restyled(WRITTEN[given], known) == WRITTEN[known]


def test_an_escape_in_raw_text_is_only_text():
    lines = ["Tom &amp; Anne, et le chien."]
    assert restyled(lines, "raw") == lines


def test_apostrophes_are_joined_in_a_language_that_is_not_named():
    lines = ["L&apos; eau , it &apos;s &apos; so &apos; .", "Qu ’ il ."]
    restyler = Restyler(lines, Style(), side_for(Tokenizer(None), WRITTEN["raw"]))
    assert list(map(restyler, lines)) == ["L'eau, it's 'so'.", "Qu’il."]
