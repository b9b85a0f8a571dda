import json
import math
import subprocess
import sys
import tracemalloc
from functools import cache

import pytest
import sacrebleu
from helpers import (
    DATA,
    as_text,
    lines_of,
    refusal,
    run,
    sample,
    write,
)
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest

import nmtkit
from nmtkit.metrics import Measure

SOURCES, TARGETS = sample("train.en", 1000), sample("train.fr", 1000)


def test_text_that_bleu_would_misjudge_is_pointed_out(tmp_path):
    reference, tokenised = write(tmp_path / "ref", TARGETS), as_text(line.replace(".", " .") for line in TARGETS)
    assert "standard input seems tokenised" in run("score", "--ref", reference, stdin=tokenised).stderr
    assert run("score", "--ref", reference, "--tokenized", stdin=tokenised).stderr == ""
    chinese = write(tmp_path / "chinese", ["我们在北京。"])
    assert "tok:zh" in run("score", "--ref", chinese, chinese).stdout


REFERENCE = DATA / "test.fr"

HYPOTHESES = [line.replace(" le ", " Le ").replace("s ", " ", 1) for line in sample("test.fr")]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ([], [REFERENCE]),
        (["--lowercase"], [REFERENCE, "--lowercase"]),
        (["--ref", DATA / "valid.fr"], [REFERENCE, DATA / "valid.fr"]),
        (["--lang", "zh-CN"], [REFERENCE, "--language-pair", "en-zh"]),
        (["--metric", "chrf"], [REFERENCE, "--metrics", "chrf"]),
        (["--metric", "ter"], [REFERENCE, "--metrics", "ter"]),
    ],
)
def test_score_equals_the_sacrebleu_command(ours, theirs):
    command = [sys.executable, "-m", "sacrebleu", *theirs, "--width", "2", "--format", "text"]
    expected = subprocess.run(command, input=as_text(HYPOTHESES).encode(), capture_output=True, check=True)
    assert run("score", "--ref", REFERENCE, *ours, stdin=as_text(HYPOTHESES)).stdout == expected.stdout.decode()


def test_tokenized_bleu_follows_the_formula_with_no_smoothing(tmp_path):
    reference = write(tmp_path / "reference", ["a b c d e, f g"])
    systems = write(tmp_path / "near", ["a b c d e , f"]), write(tmp_path / "far", ["a b c x e, f"])
    near, far = lines_of(run("score", "--ref", reference, "--tokenized", "--json", *systems).stdout)
    assert json.loads(near)["score"] == pytest.approx(100 * (5 / 7 * 3 / 6 * 2 / 5 * 1 / 4) ** 0.25)
    assert json.loads(far)["score"] == 0
    short = run("score", "--ref", reference, "--tokenized", "--score-only", stdin="a b c d\n")
    assert short.stdout == f"{100 * math.exp(1 - 7 / 4):.2f}\n"


def test_unequal_or_empty_input_is_refused():
    message = refusal("score", "--ref", REFERENCE, stdin=as_text(HYPOTHESES[:-1]))
    assert "standard input has 149 lines" in message
    assert "test.fr has 150 lines" in message
    assert "standard input is empty" in refusal("score", "--ref", REFERENCE)


def test_decomposed_accents_score_as_composed_ones(tmp_path):
    command = "score", "--ref", write(tmp_path / "reference", ["café"]), "--metric", "wer", "--score-only"
    done = run(*command, stdin="cafe\u0301\n")
    assert (done.stdout, "1 lines of standard input are not in" in done.stderr) == ("0.00\n", True)
    assert run(*command, "--as-is", stdin="cafe\u0301\n").stdout == "100.00\n"
    assert run(*command, stdin="café\n").stderr == ""


def test_a_no_break_space_is_inside_a_token_as_for_multi_bleu():
    found = nmtkit.score(["a b c d 1\u00a0000 e\tf"], ["a b c d 1\u202f000 e f"], tokenized=True)
    assert found.details["sys_len"] == 7
    assert found.score == pytest.approx(100 * (6 / 7 * 4 / 6 * 2 / 5 * 1 / 4) ** 0.25)


@pytest.mark.parametrize(
    ("first", "second", "score"),
    [("किताब पानी", "कातिब पीना", 0), ("किताब पानी", "किताब पीना", 50), ("ดี มา", "ดู มา", 200 / 3)],
)
def test_rouge_keeps_combining_marks(first, second, score):
    assert nmtkit.score([first], [second], metric="rouge").score == pytest.approx(score)


@pytest.mark.parametrize(
    ("lang", "hypothesis", "reference"),
    [
        ("zho_Hans", "我们今天都在北京", "我们今天都在南京"),
        ("cmn", "我们今天都在北京", "我们今天都在南京"),
        (None, "我们今天都在北京", "我们今天都在南京"),
        ("jpn", "これはとてもおおきいねこです", "これはとてもおおきいいぬです"),
        (None, "これはとてもおおきいねこです", "これはとてもおおきいいぬです"),
        ("ko", "나는 오늘 학교에 갑니다", "나는 오늘 학교에 간다"),
        ("th", "ฉันชอบกินข้าวมาก", "ฉันชอบกินปลามาก"),
    ],
)
def test_words_are_found_in_any_script(lang, hypothesis, reference):
    assert 30 < nmtkit.score([hypothesis], [reference], lang=lang).score < 90
    assert 5 < nmtkit.score([hypothesis], [reference], lang=lang, metric="wer").score < 35


def test_the_bootstrap_equals_sacrebleus_in_little_memory():
    systems, references = [HYPOTHESES, ["x", "y", *sample("test.fr", 4)[2:], *HYPOTHESES[4:]]], [sample("test.fr")]
    _, table = PairedTest([("", each) for each in systems], {"bleu": BLEU()}, references, "bs")()
    for (_, ours), theirs in zip(Measure().compare(systems, references), table["BLEU"], strict=True):
        assert ours.interval == pytest.approx((theirs.mean - theirs.ci, theirs.mean + theirs.ci), abs=1e-3)
        assert ours.p_value == pytest.approx(theirs.p_value, abs=0.002)
    tracemalloc.start()
    Measure().compare([["a b"] * 3000] * 2, [["a c"] * 3000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6  # the samples' indices alone would be 24 MB


def test_several_systems_are_compared_with_the_first(tmp_path):
    base, better = write(tmp_path / "base", HYPOTHESES), REFERENCE
    barely = write(tmp_path / "barely", [*sample("test.fr", 2), "x", *HYPOTHESES[3:]])
    lines = lines_of(run("score", "--ref", REFERENCE, base, base, better, barely).stdout)
    first, same, clear, unclear = (line.split("\t")[2] for line in lines)
    assert (first, same, clear) == ("baseline", "p = 1.0000", "p = 0.0010")
    assert float(unclear.removeprefix("p = ")) > 0.05


LINES = st.lists(st.text("ab É", max_size=12), min_size=3, max_size=3)


@given(LINES, st.lists(LINES, min_size=1, max_size=2), st.booleans())
def test_chrf_equals_sacrebleus(hypotheses, references, lowercase):
    expected = sacrebleu.CHRF(lowercase=lowercase).corpus_score(hypotheses, references).score
    assert Measure("chrf", lowercase=lowercase).corpus(hypotheses, references).score == pytest.approx(expected)


WORDS = st.lists(st.sampled_from("abcd"), max_size=7).map(tuple)


@given(WORDS, WORDS.filter(len))
def test_wer_and_rouge_follow_their_definitions(said, wanted):
    @cache
    def edits(a, b):
        return (
            min(edits(a[1:], b[1:]) + (a[0] != b[0]), edits(a[1:], b) + 1, edits(a, b[1:]) + 1)
            if a and b
            else len(a + b)
        )

    @cache
    def common(a, b):
        return (
            0
            if not (a and b)
            else 1 + common(a[1:], b[1:])
            if a[0] == b[0]
            else max(common(a[1:], b), common(a, b[1:]))
        )

    wer, rouge = (nmtkit.score([" ".join(said)], [" ".join(wanted)], metric=name) for name in ("wer", "rouge"))
    shared = sum(min(said.count(word), wanted.count(word)) for word in "abcd")
    assert wer.score == pytest.approx(100 * edits(said, wanted) / len(wanted))
    assert rouge.score == pytest.approx(200 * common(said, wanted) / len(said + wanted))
    assert rouge.details["ROUGE-1"] == pytest.approx(200 * shared / len(said + wanted))


def test_rouge_takes_the_best_reference_and_wer_the_whole_corpus(tmp_path):
    first, second = (
        write(tmp_path / "a", ["police killed the gunman", "a b c d e f"]),
        write(tmp_path / "b", ["x", "y"]),
    )
    said = write(tmp_path / "said", ["Police kill the gunman.", "a b c d e f"])
    rouge = json.loads(run("score", "--ref", second, "--ref", first, "--metric", "rouge", "--json", said).stdout)
    assert [rouge["ROUGE-1"], rouge["ROUGE-2"], rouge["score"]] == pytest.approx([87.5, 200 / 3, 87.5])
    lines = lines_of(run("score", "--ref", first, "--metric", "wer", said, first).stdout)
    assert [line.split(" = ")[1].split()[0] for line in lines] == ["30.00", "0.00"]
