import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import torch

from benchmarks import report, shell
from benchmarks.jobs import OURS, RIVALS, Jobs, at_its_best
from benchmarks.peers import Text
from benchmarks.presets import compare_presets
from benchmarks.search import Search
from nmtkit.backends.devices import Hardware
from nmtkit.formats.folders import write_lines
from nmtkit.formats.lines import TextFile

NAMES = [rival.name for rival in RIVALS]
EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)


@click.command()
@click.argument("corpus", type=EXISTING)
@click.option("--langs", nargs=2, default=("en", "fr"), show_default=True, help="The suffixes of the corpus' files.")
@click.option("--test", default="test2016", show_default=True, help="The stem of its test files, beside train and val.")
@click.option("--large", nargs=2, type=EXISTING, metavar="SRC TGT", help="Also time preprocessing on 200,000 of these.")
@click.option("--epochs", default=8, show_default=True, help="That the peers train for.")
@click.option("--minutes", type=float, help="Let each peer train for about this long instead.")
@click.option("--seeds", default=2, show_default=True, help="Each peer counts at the best of this many runs.")
@click.option(
    "--peer", "chosen", type=click.Choice(NAMES), multiple=True, default=NAMES, help="Train only these peers."
)
@click.option("--time-to-bleu", is_flag=True, help="Only time training to the peers' BLEU.")
@click.option(
    "--presets", type=EXISTING, metavar="DIR", help="Time the presets instead, with the models of scripts/papers."
)
@click.option(
    "--search",
    type=int,
    metavar="STEPS",
    help="Time search instead, beside a Transformer of STEPS steps on CTranslate2.",
)
@click.option(
    "--release",
    type=(str, EXISTING),
    metavar="PYTHON MODEL",
    help="Also time the release of nmtkit that this Python has. --search runs it on MODEL.",
)
@click.option("--resume", is_flag=True, help="Keep the finished jobs of an interrupted run.")
@click.option("--out", type=Path, required=True, help="Folder for models, logs and results.  [default: runs/benchmark]")
@click.option("--peers", type=EXISTING, required=True, hidden=True)
def main(
    corpus: Path,
    langs: tuple[str, str],
    test: str,
    large: tuple[Path, Path] | None,
    epochs: int,
    minutes: float | None,
    seeds: int,
    chosen: tuple[str, ...],
    time_to_bleu: bool,
    presets: Path | None,
    search: int | None,
    release: tuple[str, Path] | None,
    resume: bool,
    out: Path,
    peers: Path,
) -> None:
    """Time nmtkit beside its peers on CORPUS, and print the ratios."""
    shell.set_up(peers)
    out.mkdir(parents=True, exist_ok=True)
    os.chdir(out)
    for split, stem in ("train", "train"), ("val", "val"), ("test", test):
        for language in langs:
            write_lines(Path(f"{split}.{language}"), TextFile(corpus / f"{stem}.{language}"))
    if search:
        timings = Search(Text(*langs), search, release)
        timings.train()
        for line in timings.table():
            click.echo(line)
        return
    stored = Path("results.json")
    results = json.loads(stored.read_text()) if resume and stored.exists() else {}

    def do(job: Callable[..., Any], *arguments: object, name: str = "") -> Any:
        name = name or job.__name__
        if name not in results:
            click.echo(name.replace("_", " "), err=True)
            results[name] = job(*arguments)
            write_lines(stored, [json.dumps(results, indent=2)])
        return results[name]

    jobs = Jobs(Text(*langs), epochs, minutes, release[0] if release else None, large, chosen)
    do(jobs.preprocess)
    for rival in jobs.trainees if time_to_bleu else jobs.rivals:
        do(jobs.prepare, rival, name=f"{rival.name}, data")
    if presets:
        for line in compare_presets(jobs.text, presets):
            click.echo(line)
        return
    rivals = {}
    for rival in jobs.trainees:
        steps = do(jobs.rival_steps, rival, name=f"{rival.name}, steps")
        runs = []
        for seed in range(1, seeds + 1):
            runs.append(do(jobs.rival_curve, rival, steps, seed, name=f"{rival.name}, seed {seed}"))
            if minutes:  # A whole run tells the speed better than the trial did.
                steps = round(steps * 60 * minutes / runs[-1][-1]["seconds"])
        rivals[rival.name] = at_its_best(runs, same_steps=not minutes)
    best = max((points[-1] for points in rivals.values()), key=lambda end: end["val"])
    curves = {OURS: do(jobs.our_curve, best)} | rivals
    if not time_to_bleu:
        curves[OURS] = [*curves[OURS], do(jobs.long_run)]
        for job in jobs.training_speed, jobs.translate_file, jobs.translate_line, jobs.rescore:
            do(job)
    hardware = f"{torch.cpu.get_capabilities()['cpu_name']}, {Hardware.choose('cpu')}, torch {torch.__version__}"
    tables = [hardware], report.training(curves), [] if time_to_bleu else report.other_jobs(results)
    click.echo("\n\n".join("\n".join(table) for table in tables))
    report.plot_curves(curves, Path("bleu-by-time.png"))


main(prog_name="scripts/benchmark")
