import json
import random
import subprocess
import unicodedata

import pytest
import safetensors.torch
from helpers import (
    DATA,
    as_text,
    in_the_checkouts_venv,
    lines_of,
    run,
    sample,
    sample_files,
    side_for,
    train_here,
    write,
)
from hypothesis import given
from hypothesis import strategies as st

import nmtkit
from nmtkit.storage.prepared import PreparedData
from nmtkit.text.tokenizer import Tokenizer

ENGLISH = sample("train.en")


@given(st.text(" \tab(:\u0387\u037e￭"))
def test_kept_spaces_return(line):
    side = side_for(Tokenizer("en", keep_spaces=True), [line] * 5, merges=5)
    assert side.decode(side.encode(line)) == unicodedata.normalize("NFC", line).rstrip()


def test_a_model_of_code_goes_on_with_its_indentation(tmp_path):
    functions = [[f"def {name}(x):", "    if x:", f"\t\treturn {name}  # yes", ""] for name in ("add", "mul", "sub")]
    text = write(tmp_path / "code", [line for function in functions for line in function])
    run("preprocess", "--train-text", text, "--valid-text", text, "--context", 2, "--keep-spaces", cwd=tmp_path)
    assert len(PreparedData.load(tmp_path / "prepared").source) == 6
    train_here(tmp_path / "prepared", tmp_path / "model", "budget.steps=120", "model.width=32", "training.dropout=0")
    said = run("chat", "--lines", 2, stdin="def mul(x):\n\ndef sub(x):\n", cwd=tmp_path).stdout
    assert lines_of(said) == [*functions[1][1:], *functions[2][1:3]]


def test_a_long_source_is_kept_and_read_whole(tmp_path):
    articles, summaries = [" ".join(ENGLISH[n : n + 40]) for n in range(12)], ["Dogs."] * 12
    files = write(tmp_path / "a.en", articles), write(tmp_path / "s.en", summaries)
    report = nmtkit.prepare(files, out=tmp_path / "prepared", task="generate")
    assert (report.kept + report.held_out, report.warnings) == (12, [])
    train_here(tmp_path / "prepared", tmp_path / "model", "budget.steps=40", "training.batch_size=256")
    assert nmtkit.load(tmp_path / "model").translate([f"{articles[0]} Привет.", "Привет"]) == ["Dogs."] * 2


def test_an_autoencoder_rebuilds_and_its_encoder_starts_a_translator(tmp_path):
    chance = random.Random(0)
    lines = [" ".join(chance.choices(["the", "dog", "cat", "red", "book"], k=3)) for _ in range(500)]
    run("preprocess", "--train-text", write(tmp_path / "text.en", lines), "--out", tmp_path / "text")
    train_here(tmp_path / "text", tmp_path / "auto", "budget.steps=150", "model.width=32", preset="autoencoder")
    held_out = [source for source, _ in PreparedData.load(tmp_path / "text").validation]
    parent = nmtkit.load(tmp_path / "auto")
    assert parent.translate(held_out) == held_out

    nmtkit.prepare(sample_files("valid"), like=tmp_path / "auto", out=tmp_path / "prepared")
    still = "training.learning_rate=1e-12", "training.muon_learning_rate=1e-12", "budget.steps=1"
    train_here(tmp_path / "prepared", tmp_path / "model", *still, init_from=tmp_path / "auto")
    old, new = (safetensors.torch.load_file(tmp_path / name / "member-1.safetensors") for name in ("auto", "model"))
    rows = [each.processor.source.vocabulary.ids["the"] for each in (parent, nmtkit.load(tmp_path / "model"))]
    assert new["source_embeddings"][rows[1]].allclose(old["source_embeddings"][rows[0]])
    assert [name for name in old if name in new and old[name].equal(new[name])] == [
        name for name in old if name.startswith("encoder.")
    ]


@in_the_checkouts_venv
@pytest.mark.slow
def test_the_summaries_recipe_runs(tmp_path):
    rows = [{"dialogue": "\n".join(ENGLISH[n : n + 5]), "summary": ENGLISH[n]} for n in range(0, 100, 5)]
    data = tmp_path / "data.jsonl"
    data.write_text(as_text(map(json.dumps, rows)))
    command = ["env", f"RUN_DIR={tmp_path}", DATA.parent / "scripts/summaries", data, data, "--steps", "2"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "= 100.00" in next(line for line in lines_of(done.stdout) if line.startswith("first1"))
