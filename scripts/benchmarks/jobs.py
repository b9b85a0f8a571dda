"""The jobs that are compared. Each gives plain data, which `report` lays out."""

import json
import os
import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import safetensors.numpy

from benchmarks.peers import BATCH_TOKENS, PADDING, Fairseq, Marian, OpenNmt, OpenNmtTransformer, Peer, Rival, Text
from benchmarks.shell import CORES, bleu, release_version, run, side_by_side
from nmtkit.config.settings import AugmentationConfig
from nmtkit.formats.folders import write_lines
from nmtkit.formats.lines import TextFile
from nmtkit.nbest.format import read_rows

Result = dict[str, Any]

OURS = "nmtkit"
RECURRENT = OpenNmt, Fairseq
RIVALS = *RECURRENT, OpenNmtTransformer
SHARES = 1 / 8, 1 / 6, 1 / 5, 1 / 4, 1 / 3, 1 / 2, 1  # of the best rival's time: the budgets that nmtkit tries
LONG_SECONDS = 600  # a last run, whose model also does the translating
SHAPE_WIDTH = 192
FILE_LINES = 3000
LIST_SENTENCES = 300
LARGE_PAIRS = 200_000
TRIAL_STEPS = 40

PEAK = """
import time, torch
a = torch.randn(1024, 1024)
def once():
    started = time.perf_counter(); a @ a; return time.perf_counter() - started
print(2 * 1024**3 / min(once() for _ in range(100)) / 1e9)
"""


@dataclass
class Jobs:
    """They run in the current folder, which holds train, val and test text in both languages."""

    text: Text
    epochs: int
    minutes: float | None  # If it is set, a rival trains for about this long, and not for `epochs`.
    release: str | None  # This Python has another release of nmtkit.
    large: tuple[Path, Path] | None
    chosen: Collection[str]  # These rivals train a whole model.

    def __post_init__(self) -> None:
        self.rivals = [kind(self.text) for kind in RECURRENT]
        self.trainees = [kind(self.text) for kind in RIVALS if kind.name in self.chosen]
        self.marian = Marian(self.text)

    def preprocess(self) -> Result:
        if self.large:
            for path, language in zip(self.large, (self.text.source, self.text.target), strict=True):
                write_lines(Path(f"large.{language}"), islice(TextFile(path), LARGE_PAIRS))
        return {stem: self._preprocess(stem) for stem in ["train", *(["large"] if self.large else [])]}

    def _preprocess(self, stem: str) -> Result:
        source, target = self.text.source, self.text.target
        ours = run(
            f"nmtkit preprocess --train {stem}.{source} {stem}.{target} --valid val.{source} val.{target} "
            f"--out {stem}.prepared --force"
        )
        merges, pairs = (int(re.findall(rf"(\d+) {word}", ours.log)[0]) for word in ("BPE merges", "read"))
        theirs = run(self.text.prepare(stem, merges))
        return {"pairs": pairs, "seconds": {OURS: ours.seconds, "sacremoses and subword-nmt": theirs.seconds}}

    def prepare(self, rival: Rival) -> None:
        """What a peer needs besides subwords is counted in no time."""
        run(rival.prepare())

    def training_speed(self) -> Result:
        """Target tokens a second on one shape of network.

        The systems take turns, and each counts at its best, since a shared machine's speed drifts.
        """
        full_softmax = "--set training.softmax_sample=null"
        # No other system has augmentation, and its start-up would be a quarter of so short a run.
        plain = " ".join(f"--set augmentation.{name}=0" for name in AugmentationConfig.model_fields)
        speeds: Result = {}
        full: Result = {}

        def keep(best: Result, name: str, speed: float) -> None:
            best[name] = max(speed, best.get(name, 0))

        if self.release:
            source, target = self.text.source, self.text.target
            run(
                f"{self.release} -m nmtkit preprocess --train train.{source} train.{target} "
                f"--valid val.{source} val.{target} --out release.prepared --force"
            )
        for batch_tokens, steps in (2048, 40), (4096, 20):
            for rival in self.rivals:
                keep(speeds, rival.name, self._peer_speed(rival, batch_tokens, steps))
            keep(speeds, self.marian.name, self._peer_speed(self.marian, batch_tokens, steps // 4))
            if self.release:
                theirs = self._our_speed(full_softmax, f"{self.release} -m nmtkit", "release.prepared")
                keep(full, release_version(self.release), theirs)
            keep(full, OURS, self._our_speed(f"{plain} {full_softmax}"))
            keep(speeds, OURS, self._our_speed(plain))
        weights = safetensors.numpy.load_file("shape/member-1.safetensors")
        multiplied = sum(weight.size for name, weight in weights.items() if name != "source_embeddings")
        peaks = run(side_by_side(*[f"OMP_NUM_THREADS=1 $BENCHMARK_PYTHON -c '{PEAK}'"] * CORES)).output.split()
        return {
            "tokens_per_second": speeds,
            "full_softmax": full,
            "gflops": 6 * multiplied * full[OURS] / 1e9,  # It multiplies and adds, forward once and back twice.
            "peak_gflops": sum(map(float, peaks)),
        }

    def _peer_speed(self, peer: Peer, batch_tokens: int, steps: int) -> float:
        return peer.tokens_per_second(run(peer.train_same_shape(SHAPE_WIDTH, batch_tokens, steps)).log)

    def _our_speed(self, options: str, command: str = "nmtkit", data: str = "train.prepared") -> float:
        settings = (
            f"model.width={SHAPE_WIDTH} model.encoder_layers=2 training.batch_size=2048 training.dropout_ramp_epochs=0"
        )
        shape = " ".join(f"--set {each}" for each in [*settings.split(), "training.copy_lessons=0"])
        run(f"rm -rf shape; {command} train --data {data} --out shape --steps 80 {shape} {options}")
        record = json.loads(Path("shape/member-1.json").read_text())
        return record["target_tokens"] / record["step_seconds"]

    def rival_steps(self, rival: Rival) -> int:
        if not self.minutes:
            return self.epochs * rival.steps_per_epoch()
        steps_per_second = rival.tokens_per_second(run(rival.train(TRIAL_STEPS, 1)).log) * PADDING / BATCH_TOKENS
        return round(60 * self.minutes * steps_per_second)

    def rival_curve(self, rival: Rival, steps: int, seed: int) -> list[Result]:
        """BLEU at the checkpoints of one run. Validating comes afterwards, and is not in its time."""
        started = Path("started")
        started.touch()
        run(rival.train(steps, seed))
        points = []
        for checkpoint in sorted(rival.checkpoints(), key=os.path.getmtime):
            run(rival.translate(str(checkpoint), f"val.{self.text.source}", "output", CORES))
            seconds = os.path.getmtime(checkpoint) - os.path.getmtime(started)
            points.append({"seconds": seconds, "val": bleu("output", f"val.{self.text.target}")})
        shutil.copy(checkpoint, f"{rival.name}.pt")
        run(rival.translate(str(checkpoint), f"test.{self.text.source}", "output", CORES))
        points[-1]["test"] = bleu("output", f"test.{self.text.target}")
        return points

    def our_curve(self, best: Result) -> list[Result]:
        """Whole runs with rising budgets, until one equals the `best` rival's end on validation and on test."""
        points = []
        for share in SHARES:
            points.append(self._our_run(share * best["seconds"]))
            if all(points[-1][split] >= best[split] for split in ("val", "test")):
                break
        run("ln -sfn $(readlink model) equal")
        return points

    def long_run(self) -> Result:
        return self._our_run(LONG_SECONDS)

    def _our_run(self, budget: float) -> Result:
        folder = f"model.{int(budget)}s"
        point = {
            "seconds": run(f"nmtkit train --data train.prepared --out {folder} --force --time {int(budget)}s").seconds
        }
        run(f"ln -sfn {folder} model")
        for split in "val", "test":
            run(f"nmtkit translate < {split}.{self.text.source} > output")
            point[split] = bleu("output", f"{split}.{self.text.target}")
        return point

    def translate_file(self) -> Result:
        """The validation and test sets, then training lines. A peer runs as one process, and as one for each core."""
        source, target = self.text.source, self.text.target
        run(f"cat val.{target} test.{target} > reference")
        lines = (line for split in ("val", "test", "train") for line in TextFile(f"{split}.{source}"))
        write_lines(Path("file"), islice(cycle(lines), FILE_LINES))
        seconds = {
            rival.name: min(run(rival.translate(f"{rival.name}.pt", "file", "output", n)).seconds for n in {1, CORES})
            for rival in self.trainees
        }
        seconds[OURS] = min(run("nmtkit translate < file > output").seconds for _ in range(2))
        plain = run("nmtkit translate --precision fp32 --prune 0 < file > plain")
        return {
            "seconds": seconds,
            "equal": min(run("nmtkit translate --model equal < file > equal.output").seconds for _ in range(2)),
            "bleu": bleu("output", "reference"),
            "plain": {"seconds": plain.seconds, "bleu": bleu("plain", "reference")},
        }

    def translate_line(self) -> Result:
        run(f"head -n 1 test.{self.text.source} > line")
        commands = {rival.name: rival.translate(f"{rival.name}.pt", "line", "output", 1) for rival in self.trainees}
        commands[self.marian.name] = self.marian.translate(self.marian.model, "line", "output", 1)
        commands[OURS] = "nmtkit translate < line"
        return {"seconds": {name: min(run(command).seconds for _ in range(3)) for name, command in commands.items()}}

    def rescore(self) -> Result:
        """nmtkit's own 100-best list, which a peer gets as pairs of lines."""
        source, target = self.text.source, self.text.target
        run(f"head -n {LIST_SENTENCES} test.{source} > listed; nmtkit translate --nbest 100 < listed > list")
        sources, rows = list(TextFile("listed")), list(read_rows(TextFile("list")))
        write_lines(Path(f"pairs.{source}"), (sources[row.sentence] for row in rows))
        write_lines(Path(f"pairs.{target}"), (row.hypothesis for row in rows))
        seconds = {rival.name: run(rival.score(f"{rival.name}.pt", "pairs", CORES)).seconds for rival in self.trainees}
        seconds[OURS] = min(run("nmtkit rescore --source listed < list > output").seconds for _ in range(2))
        return {"rows": len(rows), "seconds": seconds}


def at_its_best(runs: list[list[Result]], same_steps: bool) -> list[Result]:
    """Give the best seed's curve. Runs of the same steps differ in time only by the machine, so the quickest counts."""
    best = max(runs, key=lambda points: points[-1]["val"])
    quickest = min(runs, key=lambda points: points[-1]["seconds"]) if same_steps else best
    return [point | {"seconds": timed["seconds"]} for point, timed in zip(best, quickest, strict=True)]
