"""Fine-tuning, `info`, pictures, the terminal and the Python API."""

import json
import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors.numpy
import torch
import yaml
from conftest import (
    COMMAND,
    DATA,
    EXACT,
    STORED,
    as_text,
    lines_of,
    refusal,
    run,
    sample,
    sample_files,
    train_here,
    write,
)

import nmtkit
from nmtkit.formats.folders import FORMAT_VERSION

SOURCES, TARGETS = sample("test.en"), sample("test.fr")
AWKWARD = r"The $dog$ finds \alpha <b> & 北京 _x"


def test_fine_tuning_keeps_the_vocabulary_and_adapts(model, translator, tmp_path):
    def restyled(lines):
        return [line.replace(".", " !") for line in lines]

    files = (
        write(tmp_path / "d.en", sample("train.en", 400)),
        write(tmp_path / "d.fr", restyled(sample("train.fr", 400))),
    )
    run("preprocess", "--train", *files, "--out", tmp_path / "other")
    tune = "train", "--init-from", model, "--steps", 25, "--ensemble", 1, "--set", "training.batch_size=512"
    assert f"--like {model}" in refusal(*tune, "--data", "other", cwd=tmp_path)
    run("preprocess", "--train", *files, "--like", model, cwd=tmp_path)
    assert "another shape" in refusal(*tune, "--set", "model.width=32", cwd=tmp_path)
    run(*tune, cwd=tmp_path)
    both = translator, nmtkit.load(tmp_path / "model")
    before, after = (nmtkit.score(each.translate(SOURCES), restyled(TARGETS)).score for each in both)
    assert after > before + 3
    assert nmtkit.load(model, tmp_path / "model").translate(SOURCES[:1])


def test_training_for_longer_starts_each_member_from_its_own_weights(model, prepared, tmp_path):
    still = "--set", "training.learning_rate=1e-12", "--set", "training.muon_learning_rate=1e-12"
    run("train", "--data", prepared, "--init-from", model, "--steps", 1, *still, "--tensorboard", "logs", cwd=tmp_path)
    for name in "member-1.safetensors", "member-2.safetensors":
        torch.testing.assert_close(*(safetensors.numpy.load_file(each / name) for each in (model, tmp_path / "model")))
    assert b"member-2/validation_bleu" in next((tmp_path / "logs").iterdir()).read_bytes()


def test_info_describes_models_and_data(model, prepared):
    facts = json.loads(run("info", model, "--json").stdout)
    assert facts == yaml.safe_load(run("info", model).stdout)
    assert (facts["languages"], facts["format_version"]) == ({"source": "en", "target": "fr"}, FORMAT_VERSION)
    weights, record = (
        safetensors.numpy.load_file(model / "member-2.safetensors"),
        json.loads((model / "member-2.json").read_text()),
    )
    assert facts["members"][1]["parameters"] == sum(weight.size for weight in weights.values())
    assert facts["members"][1]["validation_bleu"] == round(max(each["bleu"] for each in record["validations"]), 2)
    assert json.loads(run("info", prepared, "--json").stdout)["pairs"] == 3000
    old = json.loads(run("info", STORED / "format-1/unfinished", "--json").stdout)
    assert (old["format_version"], old["members"][0]["finished"], old["members"][0]["steps"]) == (1, False, 20)


def svg_texts(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_pictures_show_users_text_as_it_is_and_in_reading_order(model, translator, tmp_path):
    out, lines = tmp_path / "picture.svg", [AWKWARD, SOURCES[0]]
    run("plot", "attention", "--model", model, "--out", out, *EXACT, stdin=as_text(lines))
    pairs = zip(lines, translator.translate(lines), strict=True)
    assert svg_texts(out) == [word for pair in pairs for text in pair for word in text.split()]
    run("plot", "states", "--model", model, "--out", out, "--force", stdin=as_text(lines))
    assert AWKWARD in svg_texts(out)
    plain = STORED / "format-1/plain"
    assert "no attention" in refusal("plot", "attention", "--model", plain, "--out", out, "--force", stdin="A dog.")


@pytest.mark.parametrize(("suffix", "magic"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_curves_are_drawn(model, tmp_path, suffix, magic):
    run("plot", "curves", "--model", model, "--model", STORED / "format-1/plain", "--out", tmp_path / f"a.{suffix}")
    assert (tmp_path / f"a.{suffix}").read_bytes().startswith(magic)


@pytest.mark.parametrize("command", [["attention"], ["states"], ["curves"], ["lengths", "--source", "a", "--ref", "b"]])
def test_a_picture_replaces_no_file_unasked(tmp_path, command):
    mine = write(tmp_path / "mine.svg", ["mine"])
    assert "--force" in refusal("plot", *command, "--out", mine)
    assert mine.read_text() == "mine\n"


def test_bleu_by_length_is_that_of_each_group(tmp_path):
    lines = [target if len(source.split()) < 8 else "x" for source, target in zip(SOURCES, TARGETS, strict=True)]
    system, files = write(tmp_path / "_$a$", lines), ("--source", DATA / "test.en", "--ref", DATA / "test.fr")
    _, *rows = lines_of(run("plot", "lengths", *files, "--out", "a.svg", system.name, cwd=tmp_path).stdout)
    rows = [row.split("\t") for row in rows]
    assert (sum(int(row[1]) for row in rows), rows[0][2], rows[-1][2]) == (150, "100.00", "0.00")
    assert "_$a$" in svg_texts(tmp_path / "a.svg")


def test_embed_writes_a_vector_for_each_line(model, translator, tmp_path):
    lines, command = [*SOURCES[:5], ""], ("embed", "--model", model, "--out", tmp_path / "v.npy", *EXACT)
    run(*command, stdin=as_text(lines))
    np.testing.assert_allclose(np.load(tmp_path / "v.npy"), [translator.embed([line])[0] for line in lines], atol=1e-5)
    assert "--force" in refusal(*command)


def test_a_terminal_is_told_that_translate_waits_and_gets_each_answer(model, translator):
    ours, theirs = pty.openpty()
    command = [*COMMAND, "translate", "--model", model, *EXACT]
    with subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert "waiting for input" in process.stderr.readline()
        for line in "", SOURCES[0]:
            os.write(ours, f"{line}\n".encode())
            assert process.stdout.readline() == f"{translator.translate([line])[0]}\n"
        os.write(ours, b"\x04")
        assert process.wait(60) == 0


def test_a_mistyped_command_gets_the_nearest_and_the_shell_completes():
    assert "The nearest is 'translate'" in run("transalte", status=2).stderr
    asking = {"_NMTKIT_COMPLETE": "bash_complete", "COMP_WORDS": "nmtkit train --preset lu", "COMP_CWORD": "3"}
    assert run(before=f"import os; os.environ |= {asking}").stdout == "plain,luong\n"


def test_the_api_does_the_whole_job_in_silence(tmp_path, capfd):
    before = torch.get_rng_state()
    report = nmtkit.prepare(sample_files("valid"), valid=sample_files("valid"), out=tmp_path / "prepared")
    assert (report.kept, len(report.warnings)) == (150, 1)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda name: train_here(tmp_path / "prepared", tmp_path / name, "budget.steps=5"), "ab"))
    assert (tmp_path / "a/member-1.safetensors").read_bytes() == (tmp_path / "b/member-1.safetensors").read_bytes()
    rows = [f"0 ||| {text} ||| LM0= -1 ||| -1" for text in (TARGETS[0] * 3, TARGETS[0])]
    files = write(tmp_path / "list", rows), write(tmp_path / "source", SOURCES[:1]), tmp_path / "rescored"
    nmtkit.rescore(nmtkit.load(tmp_path / "a"), *files)
    with pytest.raises(nmtkit.NmtkitError, match="already exists"):
        nmtkit.rescore(nmtkit.load(tmp_path / "a"), *files)
    assert nmtkit.score(nmtkit.rerank(tmp_path / "rescored"), TARGETS[:1]).score == pytest.approx(100)
    assert capfd.readouterr() == ("", "")
    assert torch.get_rng_state().equal(before)


def test_threads_share_a_translator(translator):
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(translator.translate, [SOURCES[start::4] for start in range(4)]))
    whole = translator.translate(SOURCES)
    assert found == [whole[start::4] for start in range(4)]


VALID = sample_files("valid")
BAD_CALLS = [
    (lambda _: nmtkit.prepare(), "Give the training text"),
    (lambda _: nmtkit.prepare("missing.tsv"), "missing.tsv"),
    (lambda _: nmtkit.prepare(5), "train cannot be 5"),
    (lambda _: nmtkit.prepare(VALID, out=DATA / "test.en/prepared"), "Not a directory"),
    (lambda _: nmtkit.prepare(VALID, merges=5), "The nearest is 'bpe_merges'"),
    (lambda _: nmtkit.prepare(VALID, like=STORED / "format-2/prepared", lowercase=True), "leave out --lowercase"),
    (lambda _: nmtkit.prepare(VALID, vocab_size=(100, 100)), "needs --bpe-merges 0"),
    (lambda _: nmtkit.prepare(VALID, vocab_size=(100, 1), bpe_merges=0), "5 or more"),
    (lambda _: nmtkit.prepare(VALID, columns=("a", "b")), "--columns is for"),
    (lambda _: nmtkit.prepare(VALID, monolingual=True), "no parallel text"),
    (lambda _: nmtkit.prepare(VALID, langs="en"), "langs cannot be 'en'"),
    (lambda _: nmtkit.prepare(VALID, encoding="klingon"), "unknown encoding"),
    (lambda _: nmtkit.train("missing"), "does not exist"),
    (lambda _: nmtkit.train(settings={"model.widht": 8}), "The nearest is 'model.width'"),
    (lambda _: nmtkit.train(settings=["model.width=8"]), "settings cannot be"),
    (lambda _: nmtkit.train(seconds="10m"), "seconds cannot be '10m'"),
    (lambda _: nmtkit.train(precision="int8"), "precision cannot be 'int8'"),
    (lambda _: nmtkit.train(step=5), "The nearest is 'steps'"),
    (lambda _: nmtkit.load(), "missing a required argument"),
    (lambda _: nmtkit.load(None), "folder cannot be None"),
    (lambda _: nmtkit.load("model", threads=0), "1 or more"),
    (lambda _: nmtkit.score("A dog.", "A dog."), "hypotheses cannot be 'A dog.'"),
    (lambda _: nmtkit.score([None], ["a"]), "hypotheses cannot be"),
    (lambda _: nmtkit.score([], []), "0 hypotheses"),
    (lambda _: nmtkit.score(["a"], ["a"], metric="meteor"), "'bleu', 'chrf'"),
    (lambda _: nmtkit.rescore("model", "list", "source", "out"), "translator cannot be 'model'"),
    (lambda translator: nmtkit.rescore(translator, "list", "source", "out", name="a_b"), "letters and digits"),
    (lambda translator: translator.translate(None), "expected a list"),
    (lambda translator: translator.translate([None]), "item 0"),
    (lambda translator: translator.translate(["A dog."], beams=2), "The nearest is 'beam'"),
    (lambda translator: translator.translate(["A dog."], beam=2.5), "beam cannot be 2.5"),
    (lambda translator: translator.translate(["A dog."], prune=float("nan")), "not a number"),
    (lambda translator: translator.translate(["A dog."], top_k=2), "for sampling"),
    (lambda translator: translator.translate(["A dog."], terms=["dog"]), "terms cannot be"),
    (lambda translator: translator.translate(["A dog."], terms={"dog": None}), "terms cannot be"),
    (lambda translator: translator.translate(["A dog."], prefixes=[]), "0 prefixes"),
    (lambda translator: translator.nbest(["A dog."], "many"), "n cannot be 'many'"),
]


@pytest.mark.parametrize(("call", "message"), BAD_CALLS, ids=[message for _, message in BAD_CALLS])
def test_the_api_refuses_what_the_commands_refuse(translator, tmp_path, monkeypatch, call, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(nmtkit.NmtkitError, match=message):
        call(translator)
