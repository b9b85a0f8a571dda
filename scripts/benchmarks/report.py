"""The benchmark's results, as Markdown and a picture."""

from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.jobs import FILE_LINES, OURS, Result

HEADER = "| job | nmtkit | peers | nmtkit is faster by |", "|---|---|---|---|"


def training(curves: Result) -> Iterator[str]:
    yield from HEADER
    for name, points in curves.items():
        for split, label in (("val", "validation"), ("test", "test")) if name != OURS else ():
            end = points[-1]
            job = f"training to {name}'s {label} BLEU, {end[split]:.2f}"
            times = [point["seconds"] for point in curves[OURS] if point[split] >= end[split]]
            yield row(job, {OURS: min(times), name: end["seconds"]}) if times else f"| {job} | not reached | | |"
    yield from ("", "| system | training time | validation BLEU | test BLEU |", "|---|---|---|---|")
    for name, points in curves.items():
        for point in points:
            if "test" in point:
                yield f"| {name} | {point['seconds']:.0f} s | {point['val']:.2f} | {point['test']:.2f} |"


def other_jobs(results: Result) -> Iterator[str]:
    yield from HEADER
    speed, file = results["training_speed"], results["translate_file"]
    rates = speed["tokens_per_second"]
    yield row("target tokens a second, same shape of network", rates, rate=True)
    yield row("the same, with a full softmax", rates | speed["full_softmax"], rate=True)
    yield row(f"translating {FILE_LINES:,} lines, beam 5", file["seconds"])
    yield row("the same, by the smaller model that equalled the peers", file["seconds"] | {OURS: file["equal"]})
    yield row("translating one line, with start-up", results["translate_line"]["seconds"])
    yield row(f"rescoring a 100-best list of {results['rescore']['rows']:,} rows", results["rescore"]["seconds"])
    for corpus in results["preprocess"].values():
        yield row(f"preprocessing {corpus['pairs']:,} pairs", corpus["seconds"])
    yield ""
    yield (
        f"The file scores {file['bleu']:.2f} BLEU by default, and {file['plain']['bleu']:.2f} in "
        f"{file['plain']['seconds']:.1f} s with `--precision fp32 --prune 0`."
    )
    yield (
        f"With a full softmax, training does {speed['gflops']:.0f} useful GFLOP/s: "
        f"{speed['gflops'] / speed['peak_gflops']:.0%} of the cores' {speed['peak_gflops']:.0f} on large fp32 products."
    )


def row(job: str, figures: dict[str, float], rate: bool = False) -> str:
    """Peers from the best down, each with its ratio."""
    ratios = {name: (figures[OURS] / figure) ** (1 if rate else -1) for name, figure in figures.items() if name != OURS}
    names = sorted(ratios, key=ratios.__getitem__)
    show = ("{:,.0f}" if rate else "{:.2f} s" if figures[OURS] < 1 else "{:.1f} s").format
    peers = "; ".join(f"{name} {show(figures[name])}" for name in names)
    return f"| {job} | {show(figures[OURS])} | {peers} | {'; '.join(f'{ratios[name]:.1f}×' for name in names)} |"


def plot_curves(curves: Result, path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        minutes, bleus = zip(*sorted((point["seconds"] / 60, point["val"]) for point in points), strict=True)
        axes.plot(minutes, bleus, "o-", label=f"{name} ({'whole runs' if name == OURS else 'checkpoints of one run'})")
    axes.set(xlabel="minutes of training", ylabel="validation BLEU", xlim=0)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=120)
