import json
import random
import signal
import time
from contextlib import suppress
from functools import partial

import pytest
from helpers import (
    STORED,
    TINY,
    patches,
    run,
    start,
    wait_for,
)

import nmtkit


def stamp(folder):
    with suppress(FileNotFoundError):
        return max((path.stat().st_mtime_ns for path in folder.glob("state/*.safetensors")), default=None)


def test_a_dozen_kills_lose_nothing(tmp_path):
    data = STORED / "format-2/prepared"
    command = "train", "--data", data, "--steps", 24, "--ensemble", 2, "--set", "training.validations=3", *TINY
    run(*command, "--out", tmp_path / "unbroken")
    chance, model, kills = random.Random(0), tmp_path / "model", 0
    while kills < 12:
        saved = stamp(model)
        process, errors = start(tmp_path, *command, before=patches.save_after_every_step)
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
def test_a_signal_during_validation_saves_and_the_validation_is_done_later(little, tmp_path, steps):
    command = "train", "--data", little, "--steps", 20, "--set", "training.validations=2", *TINY
    interrupt = partial(patches.terminate_before_validating, steps)
    stopped = run(*command, cwd=tmp_path, before=interrupt, status=130).stderr
    assert stopped.count("validation loss") == steps // 10 - 1
    assert f"resuming at step {steps}" in run(*command, cwd=tmp_path).stderr
    assert [each["step"] for each in json.loads((tmp_path / "model/member-1.json").read_text())["validations"]] == [
        10,
        20,
    ]


def test_a_run_whose_augmenting_process_dies_saves_and_resumes(tmp_path):
    command = "train", "--data", STORED / "format-2/prepared", "--epochs", 3, "--threads", 2, *TINY
    command += "--set", "training.validations=1"
    failed = run(*command, cwd=tmp_path, before=patches.kill_children_after_a_step, status=1).stderr
    assert "a worker was killed" in failed
    assert "resuming at step" in run(*command, cwd=tmp_path).stderr
