"""What holds for every command."""

import os
import pty
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from helpers import (
    COMMAND,
    DATA,
    EXACT,
    as_text,
    patches,
    refusal,
    run,
    sample,
    sample_files,
)

import nmtkit
from nmtkit.cli.main import main
from nmtkit.config.loading import preset_names

SCORE = ["score", "--ref", DATA / "test.fr", DATA / "test.fr"]


@pytest.mark.parametrize("command", [[], *([name] for name in main.commands)])
def test_help_ends_with_an_example(command):
    assert "\n    nmtkit " in run(*command, "--help").stdout.partition("Example:")[2]


@pytest.mark.parametrize("arguments", [["train", "--help"], SCORE, ["preprocess", "--train", *sample_files("valid")]])
def test_commands_without_a_model_never_import_torch(arguments, tmp_path):
    imports = run(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, cwd=tmp_path).stderr
    assert " click\n" in imports
    assert " torch\n" not in imports


@pytest.mark.parametrize(
    "arguments",
    [
        ["train", "--time", "10"],
        ["train", "--epochs", "nan"],
        ["translate", "--beam", "0"],
        ["translate", "--encoding", "klingon"],
        ["rescore", "--source", "a", "--name", "my_model"],
        ["preprocess", "--train", "a", "b", "--vocab-size", "10", "10"],
    ],
)
def test_wrong_usage_has_status_2(arguments):
    assert "Error: " in run(*arguments, status=2).stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, *SCORE], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: cannot write the results: No space left")


def test_a_wheel_holds_every_module_and_preset(tmp_path):
    root, tree, installed = DATA.parent, tmp_path / "tree", tmp_path / "installed"
    shutil.copytree(root / "nmtkit", tree / "nmtkit", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "setup.py", "requirements-light.txt", "pyproject.toml", "README.md":
        shutil.copy(root / name, tree)
    options = "--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--no-compile", "--target", installed
    subprocess.run([sys.executable, "-m", "pip", "install", *options, tree], check=True)
    shipped, wanted = ({path.relative_to(top) for path in (top / "nmtkit").rglob("*")} for top in (installed, tree))
    assert shipped == wanted
    assert len(list(installed.glob("nmtkit/presets/*.yaml"))) == len(preset_names()) > 0
    version = subprocess.check_output([installed / "bin/nmtkit", "--version"], env={"PYTHONPATH": installed}, text=True)
    assert version == f"nmtkit, version {nmtkit.__version__}\n"


SOURCES, TARGETS = sample("test.en"), sample("test.fr")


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
    assert run(before=partial(patches.set_environment, asking)).stdout == "plain,luong\n"
