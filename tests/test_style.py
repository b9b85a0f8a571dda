"""Text in one style, shown to a model that knows another."""

from itertools import product

import pytest
from test_text import side_for

from nmtkit.text.restyling import Restyler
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


def restyled(given, known, tokenized):
    side = side_for(Tokenizer("fr", tokenized), WRITTEN[known] * 10)
    return list(map(Restyler(WRITTEN[given], side), WRITTEN[given]))


@pytest.mark.parametrize(("given", "known"), list(product(WRITTEN, ["raw", "lowercased raw"])))
def test_any_style_becomes_raw_text(given, known):
    assert restyled(given, known, tokenized=False) == WRITTEN[known]


@pytest.mark.parametrize(("given", "known"), list(product(["raw", "tokenised", "escaped"], ["tokenised", "escaped"])))
def test_text_is_tokenised_and_escaped_for_a_model_that_knows_it_so(given, known):
    assert restyled(given, known, tokenized=True) == WRITTEN[known]


@pytest.mark.parametrize("style", WRITTEN)
@pytest.mark.parametrize("flagged", [False, True])
def test_a_models_own_style_is_left_alone(style, flagged):
    assert restyled(style, style, tokenized=flagged and "raw" not in style) == WRITTEN[style]


def test_an_escape_in_raw_text_is_only_text():
    lines = ["Tom &amp; Anne, et le chien."]
    assert Restyler(lines, side_for(Tokenizer("fr"), WRITTEN["raw"] * 10)).steps == {}
