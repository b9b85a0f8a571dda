"""BLEU's counts, the oracle and the tuners, on synthetic lists."""

import random
import re
from itertools import product

import numpy as np
import pytest
from helpers import as_text, lines_of, refusal, run, write
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU

import nmtkit
from nmtkit.formats.lines import TextFile
from nmtkit.nbest.bleu import bleu, bleu_counts
from nmtkit.nbest.feature_table import Candidates, chosen_counts
from nmtkit.nbest.mert import LineSearch
from nmtkit.nbest.references import References
from nmtkit.nbest.rerank import oracle_hypotheses

PLAIN_BLEU = BLEU(tokenize="none", smooth_method="none", force=True)

WORDS = st.lists(st.sampled_from("abc"), max_size=9)


def synthetic_list(folder, seed, sentences=60, rows=12):
    """The total knows little of a row's errors, `Good0` knows much, and the rest nothing."""
    chance = random.Random(seed)
    references = [[*chance.choices("abcdefghijklmnop", k=12), "."] for _ in range(sentences)]
    lines = []
    for number, reference in enumerate(references):
        for _ in range(rows):
            words = [chance.choice(["x", ""]) if chance.random() < 0.2 else word for word in reference[:-1]]
            errors = sum(map(str.__ne__, words, reference))
            good, noise, total = -50 * errors + chance.gauss(0, 20), chance.gauss(0, 1), chance.gauss(-errors, 5)
            sparse = f" pp_{chance.randrange(50)}= 1" * chance.randrange(2)
            text = " ".join(filter(None, [*words, "."]))
            lines.append(f"{number} ||| {text} ||| Noise0= {noise} 1 Good0= {good}{sparse} ||| {total}")
    return write(folder / f"{seed}.nbest", lines), write(folder / f"{seed}.ref", map(" ".join, references))


def reranked_bleu(nbest, reference, *options):
    best = lines_of(run("rerank", nbest, *options).stdout)
    return PLAIN_BLEU.corpus_score(best, [lines_of(reference.read_text())]).score


@given(st.lists(WORDS, min_size=1, max_size=5), st.lists(WORDS, min_size=1, max_size=3))
def test_counts_and_bleu_equal_sacrebleus(hypotheses, references):
    for hypothesis, counts in zip(hypotheses, bleu_counts(hypotheses, references), strict=True):
        theirs = PLAIN_BLEU.corpus_score([" ".join(hypothesis)], [[" ".join(each)] for each in references])
        assert counts.tolist() == [*theirs.counts, *theirs.totals, theirs.ref_len]
        assert bleu(counts) == pytest.approx(theirs.score, abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_the_line_search_equals_brute_force(seed):
    chance = np.random.default_rng(seed)
    sentences = []
    for rows in chance.integers(1, 15, 6):
        counts = bleu_counts([chance.choice(list("ab"), 8).tolist() for _ in range(rows)], [list("abbababa")])
        # Whole numbers make for parallel lines, and for several that cross at one point.
        sentences.append(Candidates(np.arange(2), chance.integers(-4, 5, (rows, 2)).astype(np.float32), counts))
    weights, direction = np.eye(2)
    search = LineSearch(sentences, weights, pull=0)
    for place, counts in zip(*search.steps(weights, direction), strict=True):
        assert counts.tolist() == chosen_counts(sentences, weights + place * direction).tolist()
    grid = np.arange(-9, 9, 1 / 70) + 1e-3  # finer than any two crossings are apart
    merit, found = search.best(weights, direction)
    best = max(bleu(chosen_counts(sentences, weights + place * direction)) for place in grid)
    assert bleu(chosen_counts(sentences, found)) == pytest.approx(best) == pytest.approx(merit, abs=0.1)


@pytest.mark.parametrize("method", ["mira", "mert"])
def test_tuning_finds_the_feature_that_helps_and_reports_what_rerank_gets(tmp_path, method):
    tuning, unseen = synthetic_list(tmp_path, 1), synthetic_list(tmp_path, 2)
    command = "tune", tuning[0], "--ref", tuning[1], "--method", method
    done = run(*command)
    assert run(*command, "--folds", 0).stdout == done.stdout
    assert sum(abs(float(value)) for value in re.findall(r" (\S+)", done.stdout)) == pytest.approx(1)
    weights = "--weights", write(tmp_path / "weights", lines_of(done.stdout))
    before, after, crossed = map(float, re.findall(r"\d+\.\d\d", done.stderr))
    assert (before, after) == pytest.approx((reranked_bleu(*tuning), reranked_bleu(*tuning, *weights)), abs=0.006)
    assert crossed > before + 15
    assert reranked_bleu(*unseen, *weights) > reranked_bleu(*unseen) + 15


@pytest.mark.parametrize("method", ["mira", "mert"])
def test_tuning_takes_lists_with_gaps_blanks_and_nothing_to_choose(tmp_path, method):
    references = [write(tmp_path / name, ["a b c d e", "f", f"g h i j {name}"]) for name in "xy"]
    command = "tune", "--ref", references[0], "--ref", references[1], "--method", method
    nbest = ["0 |||  ||| 0.1", "2 ||| g h i j y ||| 1", "0 ||| a b c d e ||| 4"]
    (tmp_path / "weights").write_text(run(*command, stdin=as_text(nbest)).stdout)
    assert run("rerank", "--weights", tmp_path / "weights", stdin=as_text(nbest)).stdout == "a b c d e\n\ng h i j y\n"
    assert "Total= 1\n" in run(*command, stdin=as_text(nbest[:2])).stdout


def test_tuning_refuses_what_does_not_fit(tmp_path):
    reference = "--ref", write(tmp_path / "reference", ["a"])
    assert "line 1: id 1 is past the end" in refusal("tune", *reference, stdin="1 ||| a ||| F= 1 ||| 1\n")
    uneven = "0 ||| a ||| F= 1 ||| 1\n0 ||| b ||| F= 1 2 ||| 1\n"
    assert "line 2: F has 2 values" in refusal("tune", *reference, stdin=uneven)


@pytest.mark.parametrize("seed", range(5))
def test_the_oracle_equals_trying_every_choice(tmp_path, seed):
    nbest, reference = synthetic_list(tmp_path, seed, sentences=3, rows=5)
    rows = [line.split(" ||| ") for line in lines_of(nbest.read_text())]
    write(nbest, ["0 |||  ||| F= 0 ||| 99", *map(" ||| ".join, rows)])
    wanted = [lines_of(reference.read_text())]
    choices = product(*([text for number, text, *_ in rows if number == sentence] for sentence in "012"))
    found = oracle_hypotheses(TextFile(nbest), References([reference]))
    best = max(PLAIN_BLEU.corpus_score(choice, wanted).score for choice in choices)
    assert PLAIN_BLEU.corpus_score(found, wanted).score == pytest.approx(best)


def test_the_oracle_sees_through_case_and_escapes_and_drops_phrase_marks(tmp_path):
    reference = write(tmp_path / "reference", ["The dog 's ball is red ."])
    nbest = "0 ||| a cat ball is red . ||| F= 0 ||| 1\n0 ||| the dog &apos;s |0-1| ball was red . ||| F= 0 ||| 0\n"
    assert run("rerank", "--oracle", "--ref", reference, stdin=nbest).stdout == "the dog &apos;s ball was red .\n"


@pytest.mark.parametrize(
    ("hypothesis", "reference"),
    [
        ("l&apos; homme dit : &quot; bien @-@ sûr &quot; .", 'L\'homme dit: "bien-sûr".'),
        ("The dog's ball isn't red, it's blue.", "The dog 's ball isn 't red , it 's blue ."),
        ("一只 狗 在 草地 上 跑 。", "一只狗在草地上跑。"),
    ],
)
def test_a_perfect_list_scores_100_however_each_side_is_tokenised(tmp_path, hypothesis, reference):
    done = run("tune", "--ref", write(tmp_path / "ref", [reference]), stdin=f"0 ||| {hypothesis} ||| F= 1 ||| 1\n")
    assert re.findall(r"\d+\.\d\d", done.stderr) == ["100.00"] * 2


def test_weights_that_only_fit_noise_give_way_to_the_lists_own_totals(tmp_path):
    chance, rows = random.Random(2), []
    references = [chance.choices("abcdefghijklmnop", k=12) for _ in range(8)]
    for (number, reference), _ in product(enumerate(references), range(12)):
        words = [word if chance.random() < 0.8 else "x" for word in reference]
        noise = " ".join(f"{chance.gauss(0, 1):.3f}" for _ in range(30))
        rows.append(f"{number} ||| {' '.join(words)} ||| Noise0= {noise} ||| {chance.gauss(-words.count('x'), 1)}")
    command = "tune", write(tmp_path / "list", rows), "--ref", write(tmp_path / "ref", map(" ".join, references))
    done = run(*command)
    assert "Total= 1\n" in done.stdout
    assert "add --folds 0" in done.stderr
    assert "Total= 1\n" not in run(*command, "--folds", 0).stdout


def test_the_api_tunes_and_reranks_as_the_commands_do(tmp_path):
    rows = [
        f"{n} ||| {text} ||| NMT0= {value} ||| {-value}"
        for n in range(6)
        for text, value in (("x y", 0), (f"a b c d {n}", 1))
    ]
    nbest, reference = write(tmp_path / "list", rows), write(tmp_path / "ref", [f"a b c d {n}" for n in range(6)])
    tuned = nmtkit.tune(nbest, reference, checks=False)
    assert (tuned.before, tuned.after) == pytest.approx((0, 100))
    assert nmtkit.rerank(nbest, tuned.weights) == [f"a b c d {n}" for n in range(6)]
