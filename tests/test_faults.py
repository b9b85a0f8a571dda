"""Kills, signals, full disks, and folders that are damaged or a stranger's."""

import json
import os
import random
import shutil
import signal
import time
from contextlib import suppress

import forked
import psutil
import pytest
from conftest import DATA, EXACT, STORED, contents, refusal, run, sample, sample_files, train_here, write

import nmtkit

SAVE_ALWAYS = "from nmtkit.training import trainer as member; member.SAVE_SECONDS = 0; member.MAX_SAVING_FRACTION = 1e9"
SMALL_BLOCKS = "from nmtkit.preprocessing import shards; shards.SHARD_CHARACTERS = 20_000"
TINY = "--set", "model.width=8", "--set", "training.batch_size=128", *EXACT


def wait_for(condition):
    deadline = time.monotonic() + 100
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


def start(tmp_path, *arguments, stdin=os.devnull, stdout=os.devnull, before=None):
    errors = write(tmp_path / "errors", [])
    return forked.start(arguments, [stdin, stdout, errors], tmp_path, before), errors


def stamp(folder):
    with suppress(FileNotFoundError):
        return max((path.stat().st_mtime_ns for path in folder.glob("state/*.safetensors")), default=None)


def test_thirty_kills_lose_nothing(tmp_path):
    data = STORED / "format-2/prepared"
    command = "train", "--data", data, "--steps", 90, "--ensemble", 2, "--set", "training.validations=6", *TINY
    run(*command, "--out", tmp_path / "unbroken")
    chance, model, kills = random.Random(0), tmp_path / "model", 0
    while kills < 30:
        saved = stamp(model)
        process, errors = start(tmp_path, *command, before=SAVE_ALWAYS)
        if kills % 3:  # after it has got somewhere; otherwise while it starts
            wait_for(lambda: stamp(model) not in (None, saved) or not process.is_alive())  # noqa: B023
        time.sleep(chance.random() * (0.03 if kills % 3 else 0.15))
        process.kill()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL), errors.read_text()
        kills += 1
        if (model / "member-1.safetensors").exists():
            assert nmtkit.load(model, threads=1).score(["A dog."], ["Un chien."])[0] < 0
    run(*command, cwd=tmp_path)
    for name in "member-1.safetensors", "member-2.safetensors":
        assert (model / name).read_bytes() == (tmp_path / "unbroken" / name).read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"errors", "model", "unbroken"}


@pytest.mark.parametrize("steps", [10, 20])
def test_a_signal_during_validation_saves_and_the_validation_is_done_later(prepared, tmp_path, steps):
    command = "train", "--data", prepared, "--steps", 20, "--set", "training.validations=2", *TINY
    interrupt = f"""
import os, time
from nmtkit.training.trainer import Trainer as M
validate = M._validate
def interrupted(self, *arguments):
    if self.record.steps == {steps}:
        os.kill(os.getpid(), 15)
        time.sleep(0.1)
    validate(self, *arguments)
M._validate = interrupted
"""
    stopped = run(*command, cwd=tmp_path, before=interrupt, status=130).stderr
    assert stopped.count("validation loss") == steps // 10 - 1
    assert f"resuming at step {steps}" in run(*command, cwd=tmp_path).stderr
    assert [each["step"] for each in json.loads((tmp_path / "model/member-1.json").read_text())["validations"]] == [
        10,
        20,
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_translate_quietly(model, tmp_path, number):
    lines, out = write(tmp_path / "lines", sample("train.en") * 100), write(tmp_path / "out", [])
    process, errors = start(tmp_path, "translate", "--model", model, "--beam", 1, stdin=lines, stdout=out)
    wait_for(lambda: out.stat().st_size)
    os.kill(process.pid, number)
    process.join(60)
    assert (process.exitcode, errors.read_text()) == (128 + number, "")


@pytest.mark.parametrize(
    ("victim", "number", "status", "message"),
    [
        ("parent", signal.SIGINT, 130, ""),
        ("parent", signal.SIGTERM, 143, ""),
        ("parent", signal.SIGKILL, -9, ""),
        ("worker", signal.SIGKILL, 1, "Error: a worker was killed"),
    ],
)
def test_preprocess_leaves_no_worker_and_no_folder(tmp_path, victim, number, status, message):
    files = [write(tmp_path / path.name, sample(path.name) * 100) for path in sample_files("train")]
    process, errors = start(tmp_path, "preprocess", "--train", *files, "--threads", 2, "--quiet", before=SMALL_BLOCKS)
    wait_for(lambda: len(list(tmp_path.glob(".prepared*/draft/*/*.strings"))) > 3)
    workers = psutil.Process(process.pid).children()
    assert len(workers) == 2
    os.kill(process.pid if victim == "parent" else workers[0].pid, number)
    process.join(60)
    assert (process.exitcode, errors.read_text()[:26]) == (status, message)

    def gone(worker):
        with suppress(psutil.NoSuchProcess):
            return worker.status() == psutil.STATUS_ZOMBIE
        return True

    wait_for(lambda: all(map(gone, workers)))
    if status == -9:  # the next run clears up
        run("preprocess", "--train", *sample_files("valid"), cwd=tmp_path)
        shutil.rmtree(tmp_path / "prepared")
    assert {path.name for path in tmp_path.iterdir()} == {"errors", "train.en", "train.fr"}


def test_a_failed_write_is_an_error_and_keeps_what_was_there(prepared, tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    old = contents(shutil.copytree(prepared, tmp_path / "prepared"))
    assert "free space" in refusal(
        "preprocess", "--train", *sample_files("train"), "--force", cwd=tmp_path, before=limit
    )
    assert contents(tmp_path / "prepared") == old
    assert "cannot write model/member-1" in refusal("train", "--steps", 2, *TINY, cwd=tmp_path, before=limit)
    run("train", "--steps", 2, *TINY, cwd=tmp_path)


def test_an_output_that_is_an_input_is_refused(model, prepared, tmp_path):
    for folder in model, prepared:
        shutil.copytree(folder, tmp_path / folder.name)
    text, before = write(tmp_path / "text.npy", ["A dog."]), contents(tmp_path)
    for command in (
        ["train", "--out", "prepared", "--force"],
        ["train", "--init-from", "model", "--force"],
        ["preprocess", "--train", "prepared/valid.source.txt", "prepared/valid.target.txt", "--force"],
        ["embed", text, "--out", text, "--force"],
    ):
        assert "is an input" in refusal(*command, cwd=tmp_path)
    process, errors = start(tmp_path, "translate", stdin=text, stdout=text)
    process.join(60)
    assert "also where the results go" in errors.read_text()
    errors.unlink()
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["state/notes.txt", "member-1.json.bak", "test.out"])
def test_force_never_takes_a_users_file(model, prepared, tmp_path, name):
    copy = shutil.copytree(model, tmp_path / "model")
    write(copy / name, ["mine"])
    before = contents(copy)
    assert name in refusal("train", "--data", prepared, "--steps", 1, "--force", cwd=tmp_path)
    assert contents(copy) == before


DAMAGE = {
    "deleted": None,
    "cut": lambda content: content[: len(content) // 2],
    "edited": lambda content: content[:-5] + bytes([content[-5] ^ 1]) + content[-4:],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["member-2.safetensors", "source.vocab", "bpe.codes", "text.json", "config.yaml"])
def test_a_damaged_file_is_named(model, tmp_path, name, damage):
    copy = shutil.copytree(model, tmp_path / "model")
    (copy / name).unlink()
    if DAMAGE[damage]:
        (copy / name).write_bytes(DAMAGE[damage]((model / name).read_bytes()))
    with pytest.raises(nmtkit.NmtkitError, match=f"{name} is missing or damaged"):
        nmtkit.load(copy)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("manifest.json", '{"kind": "prepared", "format_version": 1}', "is a prepared folder"),
        ("manifest.json", '{"kind": "model", "format_version": 99}', "Upgrade nmtkit"),
        ("manifest.json", '{"kind": "model", "format_version": 2, "crc32": {"../x": 1}}', "another folder"),
        ("config.yaml", "model: !!python/object/apply:os.mkdir [ran]", "config.yaml, line 1"),
        ("config.yaml", "model: &loop {width: *loop}", "config.yaml"),
        ("source.vocab", lambda path: path.symlink_to(DATA / "test.en"), "a link out of its folder"),
        ("text.json", '{"max_length": 0}', "text.json is missing or damaged"),
        ("source.vocab", os.mkfifo, "not an ordinary file"),
    ],
)
def test_a_strangers_folder_runs_nothing_and_reads_nothing_outside(tmp_path, monkeypatch, name, content, message):
    monkeypatch.chdir(tmp_path)
    copy = shutil.copytree(STORED / "format-1/plain", tmp_path / "model")  # which has no checksums to forge
    (copy / name).unlink()
    content(copy / name) if callable(content) else write(copy / name, [content])
    with pytest.raises(nmtkit.NmtkitError, match=message):
        nmtkit.load(copy)
    assert list(tmp_path.iterdir()) == [copy]


def test_a_file_managers_litter_blocks_nothing(prepared, tmp_path):
    (tmp_path / "model").mkdir()
    for options in [], ["--force"]:
        for name in ".DS_Store", "._config.yaml", "Thumbs.db":
            write(tmp_path / "model" / name, ["litter"])
        run("train", "--data", prepared, "--steps", 1, *TINY, *options, cwd=tmp_path)
    assert nmtkit.load(tmp_path / "model").translate(["A dog."])


def test_no_folder_is_renamed_with_a_file_open_in_it_as_windows_forbids(prepared, tmp_path, monkeypatch):
    rename, renamed = os.rename, []

    def as_on_windows(old, new):
        assert not [file for file in psutil.Process().open_files() if file.path.startswith(f"{old}{os.sep}")]
        renamed.append(os.fspath(old))
        rename(old, new)

    monkeypatch.setattr(os, "rename", as_on_windows)
    for _ in range(2):
        train_here(prepared, tmp_path / "model", "budget.steps=1", force=True)
    assert str(tmp_path / "model") in renamed
