"""What holds for every command."""

import os
import shutil
import subprocess
import sys

import pytest
from conftest import COMMAND, DATA, run, sample_files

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
    for name in "setup.py", "pyproject.toml", "README.md":
        shutil.copy(root / name, tree)
    options = "--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--no-compile", "--target", installed
    subprocess.run([sys.executable, "-m", "pip", "install", *options, tree], check=True)
    shipped, wanted = ({path.relative_to(top) for path in (top / "nmtkit").rglob("*")} for top in (installed, tree))
    assert shipped == wanted
    assert len(list(installed.glob("nmtkit/presets/*.yaml"))) == len(preset_names()) > 0
    version = subprocess.check_output([installed / "bin/nmtkit", "--version"], env={"PYTHONPATH": installed}, text=True)
    assert version == f"nmtkit, version {nmtkit.__version__}\n"
