import gzip
import os
import subprocess
import sys
import unicodedata

import pytest
from helpers import DATA, as_text, contents, refusal, run, sample, sample_files, write

from nmtkit.storage.prepared import PreparedData

PAIRS = list(zip(sample("train.en", 200), sample("train.fr", 200), strict=True))


def corpus(folder, pairs=PAIRS):
    return [write(folder / name, side) for name, side in zip(("c.en", "c.fr"), zip(*pairs, strict=True), strict=True)]


def stored_pairs(folder, reversed_source=True):
    data = PreparedData.load(folder)
    step = -1 if reversed_source else 1
    return [
        (data.processor.source.decode(data.source[row][::step]), data.processor.target.decode(data.target[row]))
        for row in range(len(data.source))
    ]


@pytest.mark.parametrize("flag", ["--reverse-source", "--no-reverse-source"])
def test_cleaning_drops_both_sides_and_reports_why(tmp_path, flag):
    long = "the dog " * 150
    bad = [("", "Vide."), ("Empty.", " "), (long, long), ("the", "le chien " * 15)]
    files = corpus(tmp_path, PAIRS[:50] + bad + PAIRS[50:])
    done = run("preprocess", "--train", *files, "--valid", *sample_files("valid"), flag, cwd=tmp_path)
    assert "204 read, 200 kept for training; dropped 2 empty, 1 overlong, 1 ill-proportioned" in done.stderr
    assert done.stdout == ""
    assert stored_pairs(tmp_path / "prepared", flag == "--reverse-source") == PAIRS


def test_a_seeded_sample_is_held_out_of_repeated_training_files(tmp_path):
    (tmp_path / "more").mkdir()
    files = "--train", *corpus(tmp_path, PAIRS[:120]), "--train", *corpus(tmp_path / "more", PAIRS[120:])
    held_out = []
    for out, seed in ("a", 1), ("b", 1), ("c", 2):
        run("preprocess", *files, "--seed", seed, "--out", tmp_path / out)
        held_out.append(PreparedData.load(tmp_path / out).validation)
        assert sorted(held_out[-1] + stored_pairs(tmp_path / out)) == sorted(PAIRS)
    assert held_out[0] == held_out[1] != held_out[2]


def test_files_as_people_save_them_give_the_same_folder(tmp_path):
    source, target = corpus(tmp_path)
    run("preprocess", "--train", source, target, "--out", tmp_path / "clean")
    source.write_bytes(as_text(pair[0].replace(" ", "\u2028", 1) for pair in PAIRS)[:-1].encode("utf-8-sig"))
    decomposed = unicodedata.normalize("NFD", target.read_text("utf-8")).replace(" ", "\r").replace("\n", "\r\n")
    (tmp_path / "c.FR.gz").write_bytes(gzip.compress(decomposed.encode("utf-16")))
    run("preprocess", "--train", source, tmp_path / "c.FR.gz", "--out", tmp_path / "messy")
    assert contents(tmp_path / "messy") == contents(tmp_path / "clean")


def test_whole_words_are_capped_and_the_rest_unknown(tmp_path):
    files = corpus(tmp_path, [("A a, b c", "X x. y z"), ("a a, b", "x x. y")])
    options = "--bpe-merges", 0, "--vocab-size", 7, 6, "--tokenized", "--lowercase"
    done = run("preprocess", "--train", *files, "--valid", *files, *options, cwd=tmp_path)
    assert stored_pairs(tmp_path / "prepared") == [("a a, b <unk>", "x x. <unk> <unk>"), ("a a, b", "x x. <unk>")]
    assert "7 source, 6 target" in done.stderr
    assert "14.29% source, 42.86% target" in done.stderr


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (None, "c.fr: No such file"),
        (b"", "c.fr is empty"),
        (b"un\n" * 199, "c.en has 200 lines but c.fr has 199 lines"),
        (b"un\n\xe9t\xe9\n" * 100, "c.fr, line 2: bytes that are not utf-8"),
        (b"\n" * 200, "200 empty"),
    ],
    ids=["missing", "empty", "short", "latin-1", "blank"],
)
def test_bad_input_is_refused_and_leaves_nothing(tmp_path, target, message):
    write(tmp_path / "c.en", sample("train.en", 200))
    if target is not None:
        (tmp_path / "c.fr").write_bytes(target)
    before = set(tmp_path.iterdir())
    assert message in refusal("preprocess", "--train", "c.en", "c.fr", cwd=tmp_path)
    assert set(tmp_path.iterdir()) == before


def test_only_force_replaces_and_only_what_nmtkit_made(tmp_path):
    command, out = ("preprocess", "--train", *corpus(tmp_path)), tmp_path / "prepared"
    run(*command, "--out", out)
    first = contents(out)
    assert "--force" in refusal(*command, "--out", out, "--lowercase")
    assert contents(out) == first
    run(*command, "--out", out, "--lowercase", "--force")
    assert contents(out) != first
    write(out / "notes.txt", ["mine"])
    everything = contents(tmp_path)
    assert "notes.txt" in refusal(*command, "--out", out, "--force")
    assert "c.en is an input" in refusal(*command, "--out", tmp_path, "--force")
    elsewhere = "preprocess", "--train", *sample_files("valid")
    assert "not a prepared folder" in refusal(*elsewhere, "--out", tmp_path, "--force")
    assert contents(tmp_path) == everything


def test_the_sample_is_what_its_generator_writes(tmp_path):
    subprocess.run([sys.executable, DATA / "generate.py", tmp_path], check=True)
    assert contents(tmp_path) == {name: text for name, text in contents(DATA).items() if name.suffix in (".en", ".fr")}


def test_a_held_out_source_is_not_in_training(tmp_path):
    sources, targets = sample("train.en", 200) * 3 + ["Yes."] * 400, sample("train.fr", 1000)
    files = write(tmp_path / "c.en", sources), write(tmp_path / "c.fr", targets)
    for out, seed in ("a", "1"), ("b", "2"):
        command = "preprocess", "--train", *files, "--max-ratio", 100, "--out", tmp_path / out
        run(*command, env=os.environ | {"PYTHONHASHSEED": seed})
    data = PreparedData.load(tmp_path / "a")
    trained = [data.processor.source.decode(data.source[row][::-1]) for row in range(len(data.source))]
    assert (len(trained), len(data.validation)) == (970, 30)
    assert set(trained).isdisjoint(source for source, _ in data.validation)
    assert PreparedData.load(tmp_path / "b").validation == data.validation
