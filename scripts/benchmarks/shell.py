"""Whole commands, timed by the wall clock."""

import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import click

from nmtkit.backends.host import usable_cores

CORES = usable_cores()


class Done(NamedTuple):
    seconds: float
    output: str
    log: str


def set_up(peers: Path) -> None:
    """nmtkit comes from this Python's environment, and all else from the peers' own."""
    folders = [peers / "opennmt/bin", Path(sys.executable).parent, os.environ["PATH"], peers / "fairseq/bin"]
    os.environ |= {
        "PATH": os.pathsep.join(map(str, folders)),
        "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1",  # the peers' checkpoints are pickles
        "BENCHMARK_PYTHON": sys.executable,
        "PEER_PYTHON": str(peers / "opennmt/bin/python"),
        "CUDA_VISIBLE_DEVICES": "",
    }


def run(command: str) -> Done:
    started = time.monotonic()
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", command], stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8"
    )
    seconds = time.monotonic() - started
    with open("commands.log", "a", encoding="utf-8") as log:
        print(f"$ {command}\n{done.stderr}{seconds:.2f} s\n", file=log)
    if done.returncode:
        raise click.ClickException(f"`{command}` failed:\n{done.stderr[-2000:]}")
    return Done(seconds, done.stdout, done.stderr)


def side_by_side(*commands: str) -> str:
    """One command that runs them all at once, and fails if any does."""
    started = "".join(f"({command}) & job{number}=$!; " for number, command in enumerate(commands))
    return started + "; ".join(f"wait $job{number}" for number in range(len(commands)))


def bleu(output: str, reference: str) -> float:
    """Cased sacreBLEU of as many lines as the reference has."""
    return float(run(f"head -n $(wc -l < {reference}) {output} | sacrebleu {reference} --score-only --width 2").output)


@cache
def release_version(python: str) -> str:
    return run(f"{python} -m nmtkit --version").output.split()[-1]
