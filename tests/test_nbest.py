import re

import pytest
from conftest import EXACT, as_text, lines_of, refusal, run, sample, write
from hypothesis import given
from hypothesis import strategies as st

from nmtkit.files import TextFile
from nmtkit.nbest.rows import format_row, read_rows

SOURCES, TARGETS = sample("test.en", 2), sample("test.fr", 2)
LIST = [
    f"0 ||| {TARGETS[1]}  ||| LM0= -4.2 TranslationModel0= -1 -2 ||| -3.1",
    f"0 ||| {TARGETS[0]}  ||| LM0= -5 TranslationModel0= -1 -2e0 ||| -3.20 ||| 0-0 1-1",
    "1|||  ||| d: 0 -7.6 ||| -1",
    f"1 ||| {TARGETS[1]} |0-3| ||| LM0= -5 ||| -2",
]
RESCORED = [
    "0 ||| first ||| LM0= -1 TM0= -1 -9 NMT0= -9 ||| -1",
    "0 ||| second ||| LM0= -2 TM0= -9 -1 NMT0= -4 ||| -3",
    "0 ||| third ||| LM0= -3 TM0= -5 -5 NMT0= -1 ||| -9",
    "2 ||| tie |0-1| ||| LM0= -1 TM0= 0 0 NMT0= -1 ||| -1",
    "2 ||| later ||| LM0= -1 TM0= 0 0 NMT0= -1 ||| -1",
]


def test_rescore_adds_one_feature_and_rerank_uses_it(model, translator, tmp_path):
    command = "rescore", "--model", model, "--source", write(tmp_path / "source", SOURCES), *EXACT
    rescored = run(*command, stdin=as_text(LIST)).stdout
    assert re.sub(r" NMT0= \S+", "", rescored) == as_text(LIST)
    expected = translator.score([SOURCES[0]] * 2 + [SOURCES[1]] * 2, [TARGETS[1], TARGETS[0], "", TARGETS[1]])
    assert list(map(float, re.findall(r"NMT0= (\S+)", rescored))) == pytest.approx(expected, abs=1e-3)
    assert lines_of(run("rerank", stdin=rescored).stdout) == TARGETS
    assert run(*command, stdin=rescored).stdout.count(" NMT1= ") == 4


def test_rescore_scores_line_pairs(model, translator, tmp_path):
    files = "--source", write(tmp_path / "source", SOURCES), "--target", write(tmp_path / "target", TARGETS)
    scores = list(map(float, lines_of(run("rescore", "--model", model, *files, *EXACT).stdout)))
    assert scores == pytest.approx(translator.score(SOURCES, TARGETS), abs=1e-3)


def test_a_tokenised_list_for_a_raw_model_is_pointed_out(model, tmp_path):
    command = "rescore", "--model", model, "--source", write(tmp_path / "source", SOURCES[:1])
    assert "looks tokenised" in run(*command, stdin="0 ||| Le chien . ||| LM0= -1 ||| -1\n").stderr
    assert run(*command, stdin="0 ||| Le chien. ||| LM0= -1 ||| -1\n").stderr == ""


def test_rescore_refuses_the_wrong_source(model, tmp_path):
    source = write(tmp_path / "source", SOURCES[:1])
    assert "line 3: id 1 is past the end" in refusal(
        "rescore", "--model", model, "--source", source, stdin=as_text(LIST)
    )


@pytest.mark.parametrize(
    ("weights", "best"),
    [
        (None, "second"),
        (["NMT0= 1"], "third"),
        (["# tuned", "", "LM0= 0", "TM0= 1 0.1"], "first"),
        (["TM0= 0.1 1", "UnknownWordPenalty0= 1"], "second"),
        (["Total= -1"], "third"),
    ],
)
def test_rerank_gives_a_line_for_each_sentence(tmp_path, weights, best):
    options = ["--weights", write(tmp_path / "weights", weights)] if weights else []
    assert lines_of(run("rerank", *options, stdin=as_text(RESCORED)).stdout) == [best, "", "tie"]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (["TM0= 1"], "TM0 has 2 values"),
        (["LM0= 1", "TM0= 0,5 1"], "weights, line 2"),
        (["LM0= 1", "LM0= 2"], "given twice"),
        (["Other0= 1"], "weights no feature"),
        ([], "is empty"),
    ],
)
def test_bad_weights_are_refused(tmp_path, weights, message):
    assert message in refusal("rerank", "--weights", write(tmp_path / "weights", weights), stdin=as_text(RESCORED))


@pytest.mark.parametrize(
    "row",
    [
        "just text",
        "x ||| a ||| LM0= 1 ||| 1",
        "-1 ||| a ||| LM0= 1 ||| 1",
        "0 ||| a ||| LM0= one ||| 1",
        "0 ||| a ||| LM0= ||| 1",
        "0 ||| a ||| LM0= 1 ||| nan",
        "0 ||| a ||| b ||| LM0= 1 ||| 1",
        "99999999999 ||| a ||| LM0= 1 ||| 1",
    ],
)
def test_a_malformed_row_is_placed(row):
    assert "standard input, line 2: " in refusal("rerank", stdin=as_text([RESCORED[0], row]))


@given(st.lists(st.sampled_from(["|", "|||", "|0-1|", " ", "a", "&amp;", "LM0="]), max_size=8).map("".join))
def test_any_text_stays_text_in_a_row(tmp_path_factory, text):
    (row,) = read_rows(TextFile(write(tmp_path_factory.getbasetemp() / "row", [format_row(3, text, -2, -1)])))
    assert (row.sentence, row.hypothesis, row.total) == (3, text.strip(), -1)
