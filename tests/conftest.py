"""The command line as users run it, and one small ensemble that most tests share."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import forked
import pytest
from filelock import FileLock
from hypothesis import settings

import nmtkit
from nmtkit.config.loading import parse_overrides

DATA = Path(__file__).parent.parent / "data"
STORED = Path(__file__).parent / "stored"
COMMAND = [sys.executable, "-m", "nmtkit"]
SMALL = ["--set", "model.width=64", "--set", "training.batch_size=512", "--set", "training.validations=2"]
EXACT = ["--precision", "fp32", "--device", "cpu"]
in_the_checkouts_venv = pytest.mark.skipif(
    Path(sys.prefix).resolve() != (DATA.parent / ".venv").resolve(), reason="a recipe would install one"
)

settings.register_profile("quick", max_examples=100, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
os.environ.pop("NMTKIT_MODEL", None)


def run(*arguments, stdin="", status=0, cwd=None, env=None, before=None):
    """Run nmtkit, and give its standard output and error as text, with line endings untouched."""
    given = stdin.encode() if isinstance(stdin, str) else stdin
    if env:
        command = [*COMMAND, *map(str, arguments)]
        done = subprocess.run(command, input=given, capture_output=True, timeout=200, cwd=cwd, env=env)
    else:
        with TemporaryDirectory() as folder:
            streams = [Path(folder, name) for name in ("in", "out", "error")]
            streams[0].write_bytes(given)
            process = forked.start(arguments, streams, cwd, before)
            process.join(200)
            process.kill()
            done = subprocess.CompletedProcess(
                arguments, process.exitcode, *(path.read_bytes() for path in streams[1:])
            )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def refusal(*arguments, **options):
    """The message of a command that must fail, in one line and with no results."""
    done = run(*arguments, "--quiet", status=1, **options)
    assert done.stdout == ""
    assert done.stderr.startswith("Error: ")
    assert done.stderr.count("\n") == 1
    return done.stderr


def train_here(prepared, out, *overrides, **options):
    """A tiny run in this process."""
    settings = parse_overrides(["model.width=16", "training.batch_size=512", *overrides])
    return nmtkit.train(prepared, out, settings=settings, device="cpu", threads=1, precision="fp32", **options)


def lines_of(text):
    assert text.endswith("\n")
    return text[:-1].split("\n")


def sample(name, count=None):
    return lines_of((DATA / name).read_text("utf-8"))[:count]


def as_text(lines):
    return "".join(f"{line}\n" for line in lines)


def write(path, lines):
    path.write_bytes(as_text(lines).encode())
    return path


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sample_files(split):
    return DATA / f"{split}.en", DATA / f"{split}.fr"


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Run a command that writes a folder, once for all of pytest's processes."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def make(name, *arguments):
        with FileLock(root / f"{name}.lock"):
            if not (root / name).exists():
                run(*arguments, "--out", root / name)
        return root / name

    return make


@pytest.fixture(scope="session")
def prepared(made_once):
    # Few merges, so that many words have several subwords.
    files = "--train", *sample_files("train"), "--valid", *sample_files("valid")
    return made_once("prepared", "preprocess", *files, "--bpe-merges", 400)


@pytest.fixture(scope="session")
def model(made_once, prepared):
    return made_once("model", "train", "--data", prepared, "--ensemble", 2, "--steps", 300, *SMALL, *EXACT)


@pytest.fixture(scope="session")
def translator(model):
    return nmtkit.load(model, precision="fp32", device="cpu")


@pytest.fixture(scope="session")
def tiny_cnn(tmp_path_factory):
    """A ResNet with random weights, stored as those on the hub are."""
    import torch
    from transformers import ResNetConfig, ResNetForImageClassification

    folder = tmp_path_factory.mktemp("cnn")
    torch.manual_seed(0)
    ResNetForImageClassification(ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])).save_pretrained(
        folder
    )
    write(folder / "preprocessor_config.json", ['{"image_processor_type": "ConvNextImageProcessor", "size": 32}'])
    return folder
