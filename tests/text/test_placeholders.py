import random
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmtkit.text.casing import in_capitals
from nmtkit.text.numbers import NumberMarks
from nmtkit.text.pipeline import TextPipeline
from nmtkit.text.placeholder_finder import PlaceholderFinder
from nmtkit.text.postprocessing import restore
from nmtkit.text.processor import TextProcessor
from nmtkit.text.slots import SlotOrder
from nmtkit.text.tokenizer import detokenize

PIECES = [
    *["the", "dog", "The", "CAT", "Priya", "finds", "北京", "25", "1,000.5", "%s", "%d", "{a}", "&amp;", "😀", "a.txt"],
    *["<b>", "</b>", "<i>", "</i>", "<br>", "**", "[", "](x)", '"', "(", ")", "`", "\ufdd0", "\ufdd2", "|"],
    *[" ", " ", " ", " ", ". ", "! ", ", ", ": ", "-", "'", "\t", "1. "],
]


@pytest.fixture(scope="module")
def processor(prepared):
    return TextProcessor.load(prepared)


@pytest.mark.parametrize(
    "text",
    [
        *["%s", "%-10lu", "%.2f", "%1$s", "%(name)s", "%s/%s", "%PATH%", "{}", "{0:>5}", "{{ user.name }}", "${HOME}"],
        *["&amp;", "&#160;", '<img src="a>b"/>', "<pathspec>", "<b>%d</b>", "<code>rm -r x</code>", "`git add`"],
        *["https://example.org/a_(b)?x=1&y=2#z", "www.example.org", "me@example.org", "@tom", "#monday", ":-)"],
        *["config.yaml", "main.c", "~/.bashrc", "/etc/hosts", "C:\\Users\\me", "src/app/x.py", "*.txt", "--force"],
        *["snake_case", "open()", "std::vector", "x86_64", "COVID-19", "C++", "v1.2.3", "\\n"],
        *["25", "1,000.50", "1 000 000", "3:45", "12/05/2020", "10-15", "-5"],
    ],
)
@pytest.mark.parametrize("frame", ["{}", "See {}.", "Is it ( {} , or not?"])
def test_a_form_is_one_placeholder_wherever_it_stands(text, frame):
    found = PlaceholderFinder()(frame.replace("{}", text, 1))
    assert [each.text for each in found.placeholders] == [text]


@pytest.mark.parametrize(
    "line",
    [
        "and/or he/she, e.g. the U.S. at noon, a well-known Ph.D. - yes... wait--what",
        "a < b and c > d, * or _ alone, `this' and `that', <no file given>",
        "It runs.The _Open menu, Pr_eferences",
    ],
)
def test_ordinary_text_has_none(line):
    assert not PlaceholderFinder()(line).placeholders


def test_an_entity_that_spells_a_word_is_text():
    assert PlaceholderFinder()("caf&eacute; don&#39;t").text == "café don't"


@pytest.mark.parametrize(
    ("number", "before", "expected"),
    [
        ("1,250,000.75", "costs ", "1 250 000,75"),
        ("3.5", "", "3,5"),
        ("3.11", "with Python ", "3.11"),
        ("2.5", "version ", "2.5"),
        ("192.168.0.1", "", "192.168.0.1"),
        ("1,2", "", "1,2"),
    ],
)
def test_separators_follow_the_target_but_not_in_a_label(number, before, expected):
    marks = NumberMarks.of({"2.5": 9, "10,000": 4}, {"2,5": 9, "000": 4})
    assert marks.convert(number, before) == expected
    assert NumberMarks.of({"2.5": 9}, {"2.5": 5, "2,5": 4}) is None


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.booleans())
def test_reading_a_line_loses_nothing(processor, line, numbered):
    parts = TextPipeline(processor, numbered).read_line(line)
    assert "".join(word for part in parts for word in part.words) == "".join(line.split())


@pytest.mark.parametrize("numbered", [True, False])
def test_placeholders_survive_any_output_and_any_attention(processor, numbered):
    chance, pipeline = random.Random(0), TextPipeline(processor, numbered)
    words = [
        index
        for token, index in processor.target.vocabulary.ids.items()
        if " " not in token and index not in processor.target.markup
    ]

    def phrase(depth):
        parts = chance.choices(["the dog", "finds", "%s", "%d", "{a}", "37", "<"], k=chance.randint(1, 3))
        tag = chance.choice("biu")
        return " ".join(
            f"<{tag}>cat {phrase(depth - 1)}</{tag}>" if part == "<" and depth else part.strip("<") for part in parts
        )

    for _ in range(300):
        line = f"A cat {phrase(3)} today."
        source = pipeline.read(line)
        order, ids = SlotOrder(source.slots), chance.choices(words, k=1)
        for _ in range(chance.randrange(12)):
            ids.append(chance.choice(chance.choice([words, list(order.options(ids)) or words])))
        attention = np.random.default_rng(len(line)).dirichlet([0.3] * len(source.ids), len(ids))
        text = detokenize(restore(ids, source, processor, chance.choice([attention, None])).tokens)
        assert re.findall("%[sd]", text) == re.findall("%[sd]", line)
        assert [text.count(each) for each in ("{a}", "37")] == [line.count(each) for each in ("{a}", "37")]
        trees = [ElementTree.fromstring(f"<x>{each}</x>") for each in (text, line)]
        assert (
            len({str(sorted((parent.tag, child.tag) for parent in tree.iter() for child in parent)) for tree in trees})
            == 1
        )


def test_fields_are_offered_in_order_and_all_else_at_once(processor):
    source = TextPipeline(processor, numbered=True).read("The %s finds {a} and %d.")
    first, free, second = (slot.token for slot in source.slots)
    assert set(SlotOrder(source.slots).options([])) == {first, free}
    assert set(SlotOrder(source.slots).options([free, 9, first])) == {second}
    assert set(SlotOrder(source.slots, backwards=True).options([])) == {second, free}


@pytest.mark.parametrize(
    ("text", "capitals"),
    [("GROSSE STRAßE 5", True), ("ДОМ", True), ("I", False), ("我在IBM工作。", False), ("ᎣᏏᏲ", False)],
)
def test_only_a_script_with_case_is_written_in_capitals(text, capitals):
    assert in_capitals(text) == capitals
