import json
import math
import subprocess
import sys

import pytest
from conftest import DATA, as_text, lines_of, refusal, run, sample, write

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


def test_decomposed_accents_are_pointed_out(tmp_path):
    reference = write(tmp_path / "reference", ["café"])
    assert "1 lines of standard input are not in" in run("score", "--ref", reference, stdin="cafe\u0301\n").stderr
    assert run("score", "--ref", reference, stdin="café\n").stderr == ""


def test_several_systems_are_compared_with_the_first(tmp_path):
    base, better = write(tmp_path / "base", HYPOTHESES), REFERENCE
    barely = write(tmp_path / "barely", [*sample("test.fr", 2), "x", *HYPOTHESES[3:]])
    lines = lines_of(run("score", "--ref", REFERENCE, base, base, better, barely).stdout)
    first, same, clear, unclear = (line.split("\t")[2] for line in lines)
    assert (first, same, clear) == ("baseline", "p = 1.0000", "p = 0.0010")
    assert float(unclear.removeprefix("p = ")) > 0.05
