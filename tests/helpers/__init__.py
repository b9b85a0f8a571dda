"""What tests share: the command line as users run it, the synthetic sample, and small files."""

import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import nmtkit
from helpers import forked
from nmtkit.config.loading import parse_overrides
from nmtkit.formats.languages import base_language as base_language
from nmtkit.formats.languages import language_of as language_of
from nmtkit.storage.prepared import PreparedData as PreparedData
from nmtkit.text.bpe import Bpe as Bpe
from nmtkit.text.bpe import learn_bpe
from nmtkit.text.pipeline import TextPipeline as TextPipeline
from nmtkit.text.processor import LanguageProcessor
from nmtkit.text.processor import TextProcessor as TextProcessor
from nmtkit.text.processor import TextSettings as TextSettings
from nmtkit.text.sentences import SentenceSplitter as SentenceSplitter
from nmtkit.text.tokenizer import JOINER as JOINER
from nmtkit.text.tokenizer import Tokenizer as Tokenizer
from nmtkit.text.tokenizer import detokenize as detokenize
from nmtkit.text.vocabulary import SPECIALS as SPECIALS
from nmtkit.text.vocabulary import Vocabulary

DATA = Path(__file__).parents[2] / "data"
STORED = Path(__file__).parents[1] / "stored"
COMMAND = [sys.executable, "-m", "nmtkit"]
SMALL = ["--set", "model.width=64", "--set", "training.batch_size=512", "--set", "training.validations=2"]
EXACT = ["--precision", "fp32", "--device", "cpu"]
in_the_checkouts_venv = pytest.mark.skipif(
    Path(sys.prefix).resolve() != (DATA.parent / ".venv").resolve(), reason="a recipe would install one"
)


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
    """A tiny run in this process. It validates once, since an untrained model rambles for longer than it trains."""
    settings = parse_overrides(["model.width=16", "training.batch_size=512", "training.validations=1", *overrides])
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


def tokens(tokenizer, line):
    return [token for word in tokenizer.words(line) for token in tokenizer.tokens(word)]


def side_for(tokenizer, lines, merges=200):
    counts = Counter(token for line in lines for token in tokens(tokenizer, line))
    bpe = learn_bpe(counts, merges)
    subwords = Counter(subword for token in counts.elements() for subword in bpe.segment(token))
    return LanguageProcessor(tokenizer, bpe, Vocabulary.of_subwords(subwords))
