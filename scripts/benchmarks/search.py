"""Search beside CTranslate2 and, if one is given, beside another release of nmtkit."""

import json
import re
import shutil
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import nmtkit
from benchmarks.jobs import FILE_LINES, LONG_SECONDS, OURS
from benchmarks.peers import CTranslate2, Marian, Text
from benchmarks.report import row
from benchmarks.shell import Done, bleu, release_version, run
from benchmarks.transformer import train_transformer, vocabulary_map
from nmtkit.formats.folders import write_lines
from nmtkit.formats.lines import TextFile
from nmtkit.nbest.format import read_rows
from nmtkit.storage.model import ModelFolder

REPEATS = 3
LONG_RUN_SECONDS = 10  # A longer command varies too little to be worth repeating.
TRANSFORMER_WIDTH = 256
LIST_SENTENCES = 100
TERMS = 5
TUNING_LINES = 1000
MAX_BLEU_LOSS = 0.2
IN_PYTHON = "the same, by a loaded model in Python"


@dataclass
class Search:
    """It runs in the current folder, and trains only the models that it does not find there."""

    text: Text
    transformer_steps: int
    release: tuple[str, Path] | None  # These are its Python and its model.

    def __post_init__(self) -> None:
        self.peer = CTranslate2(self.text)
        self.releases = {OURS: (sys.executable, Path("model"))}
        if self.release:
            self.releases[release_version(self.release[0])] = self.release

    def train(self) -> None:
        source, target = self.text.source, self.text.target
        if not Path("model").exists():
            run(f"nmtkit preprocess --train train.{source} train.{target} --valid val.{source} val.{target} --force")
            shape = f"--set model.width={TRANSFORMER_WIDTH} --set model.encoder_layers=2"  # It is the Transformer's.
            run(f"nmtkit train --time {LONG_SECONDS}s {shape}")
        if not self.peer.weights.exists():
            merges = int(re.findall(r"bpe_merges: (\d+)", run("nmtkit info model").output)[0])
            run(self.peer.prepare(merges))
            config = ModelFolder.open(Path("model")).config
            train_transformer(self.peer.subwords, config, self.transformer_steps, self.peer.weights)
        run(self.peer.convert())
        for common in self.peer.common_sizes:
            write_lines(Path(f"transformer.{common}.vmap"), vocabulary_map(self.peer.subwords, common))
            run(self.peer.convert(common))
        # One step is enough for the swapped models, since scoring costs the same however well they are trained.
        for name, (python, _) in self.releases.items():
            if self.release and not Path(f"{name}.swapped").exists():
                run(
                    f"{python} -m nmtkit preprocess --train train.{target} train.{source} --out {name}.data --force; "
                    f"{python} -m nmtkit train --data {name}.data --out {name}.swapped --steps 1 "
                    f"--set model.width={TRANSFORMER_WIDTH}"
                )

    def table(self) -> Iterator[str]:
        source, target = self.text.source, self.text.target
        lines = (line for split in ("test", "val", "train") for line in TextFile(f"{split}.{source}"))
        count = max(FILE_LINES, len(_lines(f"test.{source}")))
        write_lines(Path("file"), islice(cycle(lines), count))
        yield from ("| job | nmtkit | others | nmtkit is faster by |", "|---|---|---|---|")
        notes = []
        for beam in 5, 1:
            batch, common = self._peer_settings(beam)
            theirs = _best(f"{self.peer.translate(beam, batch, common)} < file > peer.output")
            seconds = self._timed(f"translate --beam {beam} < file")
            yield row(f"{count:,} lines, beam {beam}", seconds | {self.peer.name: theirs.seconds})
            loaded = self._loaded("translate", _lines("file"), beam=beam)
            yield row(IN_PYTHON, loaded | {self.peer.name: float(theirs.log.split()[-1])})
            scores = (
                f"{name} {bleu(file, f'test.{target}'):.2f} in {len(Path(file).read_text('utf-8').split()):,} words"
                for name, file in ((OURS, f"{OURS}.output"), (self.peer.name, "peer.output"))
            )
            shortlist = f"a vocabulary map of {common} common tokens" if common else "no vocabulary map"
            notes.append(f"Test BLEU at beam {beam}: {'; '.join(scores)}, with batches of {batch} and {shortlist}.")

        run("head -n 1 file > line")
        others = {self.peer.name: f"{self.peer.translate(5, 256)} < line"}
        if Path((marian := Marian(self.text)).model).exists():
            others[marian.name] = marian.translate(marian.model, "line", "output", 1)
        fastest = {name: _best(command).seconds for name, command in others.items()}
        yield row("one line, with start-up", self._timed("translate < line") | fastest)
        if self.release:
            yield from self._other_jobs()

        run(f"nmtkit translate --precision fp32 --prune 0 < test.{source} > plain")
        yield from (
            "",
            *notes,
            f"With `--precision fp32 --prune 0`, nmtkit scores {bleu('plain', f'test.{target}'):.2f}.",
        )
        yield f"A loaded model takes {1000 * self._latency():.1f} ms for one line (the median of 200)."

    def _peer_settings(self, beam: int) -> tuple[int, int | None]:
        """Give the batch size and vocabulary map that are fastest on validation text, and lose no more than we may."""
        run(f"head -n {TUNING_LINES} val.{self.text.source} > tuning")
        run(f"head -n {TUNING_LINES} val.{self.text.target} > tuning.reference")

        def measure(batch: int, common: int | None) -> tuple[float, float]:
            done = run(f"{self.peer.translate(beam, batch, common)} < tuning > tuning.output")
            return float(done.log.split()[-1]), bleu("tuning.output", "tuning.reference")

        seconds: dict[tuple[int, int | None], float] = {}
        for batch in self.peer.batch_sizes:
            seconds[batch, None], full = measure(batch, None)
            for common in self.peer.common_sizes:
                taken, score = measure(batch, common)
                if score >= full - MAX_BLEU_LOSS:
                    seconds[batch, common] = taken
                    break
        return min(seconds, key=seconds.__getitem__)

    def _other_jobs(self) -> Iterator[str]:
        run(f"head -n {LIST_SENTENCES} file > listed; head -n 1000 file > thousand")
        listed, thousand = _lines("listed"), _lines("thousand")
        yield row(f"`--nbest 100`, {LIST_SENTENCES} lines", self._timed("translate --nbest 100 < listed"))
        yield row(IN_PYTHON, self._loaded("nbest", listed, 100))

        shutil.copy(f"{OURS}.output", "list")
        rows = list(read_rows(TextFile("list")))
        pairs = [listed[each.sentence] for each in rows], [each.hypothesis for each in rows]
        yield row("rescoring that list", self._timed("rescore --source listed < list"))
        yield row(IN_PYTHON, self._loaded("score", *pairs))
        yield row("rescoring it with `--swap`", self._timed("rescore --swap --source listed < list", swapped=True))
        yield row(IN_PYTHON, self._loaded("score", *reversed(pairs), swapped=True))

        yield row("`--json`, 1,000 lines", self._timed("translate --json < thousand"))
        yield row(IN_PYTHON, self._loaded("details", thousand))

        # The model would never choose these terms, so every line that has one needs it forced.
        words = Counter(re.findall(r"\b[a-z]{5,}\b", " ".join(thousand)))
        terms = {word: word[::-1] for word, _ in words.most_common(TERMS)}
        write_lines(Path("terms.tsv"), map("\t".join, terms.items()))
        run("grep -wF -f <(cut -f 1 terms.tsv) file > with-terms")
        lacking = _lines("with-terms")
        yield row(f"{len(lacking):,} lines that lack a term", self._timed("translate --terms terms.tsv < with-terms"))
        yield row(IN_PYTHON, self._loaded("translate", lacking, terms=terms))

        yield row("an ensemble of four, 1,000 lines", self._timed("translate < thousand", members=4))
        yield row(IN_PYTHON, self._loaded("translate", thousand, members=4))

    def _timed(self, arguments: str, members: int = 1, swapped: bool = False) -> dict[str, float]:
        """Give each release's best time for a command. Its output is left in NAME.output."""
        seconds = {}
        for name, python, models in self._models(members, swapped):
            options = " ".join(f"--model {model}" for model in models)
            seconds[name] = _best(f"{python} -m nmtkit {arguments} {options} > {name}.output").seconds
        return seconds

    def _loaded(
        self, method: str, *arguments: object, members: int = 1, swapped: bool = False, **keywords: object
    ) -> dict[str, float]:
        """Give each release's time for a call to a loaded model."""
        write_lines(Path("call.json"), [json.dumps([arguments, keywords])])
        script = Path(__file__).with_name("loaded.py")
        return {
            name: float(_best(f"{python} -P {script} {method} call.json {' '.join(models)}").output)
            for name, python, models in self._models(members, swapped)
        }

    def _models(self, members: int, swapped: bool) -> Iterator[tuple[str, str, list[str]]]:
        """Give each release's name, its Python, and the model folders that it is to run."""
        for name, (python, model) in self.releases.items():
            yield name, python, [f"{name}.swapped" if swapped else str(model)] * members

    def _latency(self) -> float:
        translator = nmtkit.load("model")
        times = []
        for line in islice(TextFile("file"), 200):
            started = time.perf_counter()
            translator.translate([line])
            times.append(time.perf_counter() - started)
        return statistics.median(times)


def _lines(file: str) -> list[str]:
    return list(TextFile(file))


def _best(command: str) -> Done:
    first = run(command)
    return min([first, *(run(command) for _ in range(REPEATS - 1) if first.seconds < LONG_RUN_SECONDS)])
