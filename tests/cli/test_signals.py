import os
import shutil
import signal
from contextlib import suppress

import psutil
import pytest
from helpers import patches, run, sample, sample_files, start, wait_for, write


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
    process, errors = start(
        tmp_path, "preprocess", "--train", *files, "--threads", 2, "--quiet", before=patches.small_shards
    )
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
