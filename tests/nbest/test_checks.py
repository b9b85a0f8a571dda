"""Lists that do not belong with their source, reference or model. Weak models and weak systems must pass."""

import random

import pytest
from helpers import as_text, refusal, run, sample, train_here, write

SOURCES, TARGETS = sample("test.en", 120), sample("test.fr", 120)

WRONG = {"other text": slice(60, 120), "shifted by a line": slice(1, 61)}


def listed(targets, kept=0.9):
    """Three rows for each sentence, in which all but a share of the words are drawn from other sentences."""
    chance, words = random.Random(0), " ".join(TARGETS).split()
    rows = ((n, line.split()) for n, line in enumerate(targets) for _ in range(3))
    texts = ((n, [word if chance.random() < kept else chance.choice(words) for word in line]) for n, line in rows)
    return as_text(f"{n} ||| {' '.join(text)} ||| LM0= {-chance.random()} ||| -1" for n, text in texts)


@pytest.fixture(scope="module")
def weak_model(prepared, tmp_path_factory):
    train_here(prepared, folder := tmp_path_factory.mktemp("weak") / "model", "budget.steps=1")
    return folder


@pytest.mark.parametrize("wrong", WRONG)
def test_the_wrong_source_of_the_right_length_is_refused(model, tmp_path, wrong):
    command = "rescore", "--model", model, "--source", write(tmp_path / "source", SOURCES[WRONG[wrong]])
    assert "is not the source of standard input" in refusal(*command, stdin=listed(TARGETS[:60]))
    assert run(*command, "--no-checks", stdin=listed(TARGETS[:60])).stdout.count("NMT0") == 180


@pytest.mark.parametrize("wrong", WRONG)
@pytest.mark.parametrize("command", [["tune"], ["rerank", "--oracle"]])
def test_the_wrong_reference_is_refused(tmp_path, command, wrong):
    references = (
        "--ref",
        write(tmp_path / "right", TARGETS[:60]),
        "--ref",
        write(tmp_path / "wrong", TARGETS[WRONG[wrong]]),
    )
    assert "wrong is not the reference" in refusal(*command, *references, stdin=listed(TARGETS[:60]))
    assert run(*command, *references, "--no-checks", stdin=listed(TARGETS[:60])).stdout


def test_a_few_references_in_another_language_are_refused(tmp_path):
    assert "--no-checks" in refusal("tune", "--ref", write(tmp_path / "ref", SOURCES[:3]), stdin=listed(TARGETS[:3]))


def test_a_weak_model_and_a_weak_system_pass(weak_model, tmp_path):
    source, reference = write(tmp_path / "source", SOURCES[:60]), write(tmp_path / "reference", TARGETS[:60])
    own = run("translate", "--model", weak_model, "--nbest", 2, "--sample", "--seed", 1, source).stdout
    assert run("rescore", "--model", weak_model, "--source", source, stdin=own).stdout.count("NMT0") == 120
    rescored = run("rescore", "--model", weak_model, "--source", source, stdin=listed(TARGETS[:60], kept=0.2)).stdout
    assert "NMT0=" in run("tune", "--ref", reference, stdin=rescored).stdout


def test_a_model_of_the_wrong_direction_is_refused_however_weak(weak_model, tmp_path):
    command = "rescore", "--model", weak_model, "--source"
    english, french = write(tmp_path / "english", SOURCES[:3]), write(tmp_path / "french", TARGETS[:3])
    assert "Leave out --swap" in refusal(*command, english, "--swap", stdin=listed(TARGETS[:3]))
    assert "add --swap" in refusal(*command, french, "--target", english)
    assert (
        run(*command, french, "--target", english, "--swap").stdout == run(*command, english, "--target", french).stdout
    )


@pytest.mark.parametrize("command", ["rerank", "rescore", "tune"])
def test_shards_that_each_count_from_0_are_refused_but_two_systems_lists_are_not(model, tmp_path, command):
    options = {
        "rescore": ["--model", model, "--source", write(tmp_path / "source", SOURCES[:30])],
        "tune": ["--ref", write(tmp_path / "reference", TARGETS[:30])],
    }.get(command, [])
    shards = listed(TARGETS[:30]) + listed(TARGETS[30:60])
    assert "line 91: id 0 comes again with another sentence" in refusal(command, *options, stdin=shards)
    assert run(command, *options, stdin=listed(TARGETS[:30]) + listed(TARGETS[:30], kept=0.5)).stdout
