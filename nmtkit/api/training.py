"""Preparing data, training, and describing what they have stored."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from os import fspath
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any

from nmtkit.backends.host import is_follower, usable_cores
from nmtkit.config.options import (
    Device,
    Encoding,
    FloatPrecision,
    Option,
    PreprocessOptions,
    ReplaceFile,
    Threads,
    checked,
)
from nmtkit.errors import UsageError, as_nmtkit_errors, needing
from nmtkit.formats.lines import FilePath, Files, TextFile

if TYPE_CHECKING:
    from nmtkit.preprocessing.preprocess import Report
    from nmtkit.storage.record import TrainingRecord
    from nmtkit.training.trainer import Status


@as_nmtkit_errors()
@checked
def prepare(
    *train: Files,
    valid: Files | None = None,
    columns: Annotated[
        tuple[str | int, str | int] | None, Option("A bitext's source and target: names, or numbers from 1.", "A B")
    ] = None,
    out: Annotated[FilePath, Option("Folder to write.", "DIR")] = "prepared",
    force: Annotated[bool, Option("Replace an existing prepared folder.")] = False,
    threads: Threads = None,
    encoding: Encoding = "utf-8",
    monolingual: bool = False,
    progress: Callable[[str, int, int | None], None] = lambda *_: None,
    **options: Any,
) -> "Report":
    """Run `nmtkit preprocess`. Each of `train` is a bitext's path, or a tuple of two paths.

    With `monolingual`, a path is that of `--train-text`. `options` takes the command's other options, such as
    `langs=("en", "fr")`, `bpe_merges=8000` or `like="model"`.
    """
    from nmtkit.preprocessing.inputs import check_out, open_corpus
    from nmtkit.preprocessing.preprocess import preprocess

    chosen = PreprocessOptions.from_keywords(**options)
    check_out(Path(out), [*train, valid, chosen.like], force)
    corpus = open_corpus(train, valid, chosen, [str(column) for column in columns or ()], encoding, monolingual)
    return preprocess(corpus, Path(out), force=force, cores=threads or usable_cores(), progress=progress)


@as_nmtkit_errors()
@checked
def train(
    data: Annotated[FilePath, Option("The folder that `nmtkit preprocess` wrote.", "DIR")] = "prepared",
    out: Annotated[FilePath, Option("Folder to write, or to resume.", "DIR")] = "model",
    *,
    preset: Annotated[
        str | None, Option("A preset, as `nmtkit presets` lists them.  [default: default]", "NAME")
    ] = None,
    config: Annotated[FilePath | None, Option("Settings applied over the preset.", "FILE.yaml")] = None,
    settings: Mapping[str, Any] | None = None,
    init_from: Annotated[FilePath | None, Option("Start from this model's network and weights.", "DIR")] = None,
    ensemble: Annotated[int | None, Option("Models to train, which differ in seed.  [default: 1]", least=1)] = None,
    seconds: float | None = None,
    epochs: Annotated[float | None, Option("Passes over the data, for each member.", above=0)] = None,
    steps: Annotated[int | None, Option("Updates, for each member.", least=1)] = None,
    seed: Annotated[int | None, Option("The seed of weights, batches and dropout.  [default: 1]", least=0)] = None,
    force: Annotated[bool, Option("Replace an existing model, once the new one has finished.")] = False,
    device: Device = "auto",
    threads: Threads = None,
    precision: FloatPrecision = "auto",
    on_step: Callable[["Status"], None] = lambda _: None,
    stop: Event | None = None,
    started: float | None = None,
) -> "list[TrainingRecord]":
    """Run `nmtkit train`, and give each member's record. Under torchrun, only rank 0 gets the records.

    `settings` are those of `--set`. `seconds` run from now, or from `started` on `time.monotonic`. Setting `stop` from
    another thread saves the state and raises KeyboardInterrupt; the same call resumes.
    """
    started = started or time.monotonic()
    stop = stop or Event()
    if is_follower():
        from nmtkit.backends.devices import Hardware
        from nmtkit.training.trainer import follow

        follow(Path(data), Hardware.choose(device, threads, precision), stop)
        return []

    from nmtkit.config.loading import resolve_config
    from nmtkit.formats.folders import hidden_sibling
    from nmtkit.training.finetune import inherited_settings

    options = {
        "init_from": init_from and fspath(init_from),
        "ensemble": ensemble,
        "seed": seed,
        "budget.seconds": seconds,
        "budget.epochs": epochs,
        "budget.steps": steps,
    }
    overrides = {**(settings or {}), **{key: value for key, value in options.items() if value is not None}}
    runs = [hidden_sibling(Path(out), "next"), *([] if force else [Path(out)])]
    inherit = partial(inherited_settings, data=Path(data), runs=runs, keep_network=not preset)
    resolved = resolve_config(preset or "default", config, overrides, inherit)

    from nmtkit.backends.devices import Hardware
    from nmtkit.training.train import train_ensemble

    hardware = Hardware.choose(device, threads, precision)
    return train_ensemble(
        Path(data), Path(out), resolved, hardware, force=force, started=started, on_step=on_step, stop=stop
    )


@as_nmtkit_errors()
@checked
def export(
    model: FilePath,
    out: FilePath,
    *,
    data: Annotated[
        FilePath | None, Option("The model's prepared data, from which one that lacks a shortlist learns it.", "DIR")
    ] = None,
    force: Annotated[bool, Option("Replace an existing model folder.")] = False,
) -> None:
    """Run `nmtkit export`: write a small model folder, which runs on a CPU without torch."""
    from nmtkit.training.export import export_folder

    export_folder(Path(model), Path(out), Path(data) if data else None, force)


@as_nmtkit_errors()
@checked
def features(
    listing: FilePath,
    out: FilePath,
    *,
    network: Annotated[str, Option("For images: a folder, or a name on the Hugging Face hub.")] = "microsoft/resnet-50",
    force: ReplaceFile = False,
    device: Device = "auto",
    threads: Threads = None,
    precision: FloatPrecision = "auto",
    encoding: Encoding = "utf-8",
    progress: Callable[[int, int], None] = lambda *_: None,
) -> int:
    """Run `nmtkit features`, and give the number of sources. `progress` is told the lines done, and their total."""
    from nmtkit.formats.folders import check_apart, check_new
    from nmtkit.preprocessing.file_lists import SOUND_SUFFIXES, read_paths

    path = Path(out)
    check_new(path, force)
    listed = read_paths(TextFile(listing, encoding))
    check_apart(path, [listing, *{each.path for each in listed}])
    is_audio = listed[0].path.suffix.lower() in SOUND_SUFFIXES
    suffix = ".npz" if is_audio else ".npy"
    if path.suffix.lower() != suffix:
        raise UsageError(f"for {'recordings' if is_audio else 'images'}, --out must end in {suffix}.")

    def report(done: int) -> None:
        progress(done, len(listed))

    if is_audio:
        with needing("audio"):
            from nmtkit.preprocessing.audio import write_frames
        write_frames(listed, path, threads or usable_cores(), report)
    else:
        with needing("images"):
            from nmtkit.preprocessing.images import write_vectors
        from nmtkit.backends.devices import Hardware

        write_vectors(listed, path, network, Hardware.choose(device, threads, precision), report)
    return len(listed)


@as_nmtkit_errors()
@checked
def info(folder: FilePath) -> dict[str, Any]:
    """Run `nmtkit info`: describe a model or a prepared folder."""
    from nmtkit.storage.info import describe

    return describe(Path(folder))


@checked
def presets(name: str | None = None) -> list[str]:
    """Run `nmtkit presets`: give the lines of one preset, or a line about each."""
    from nmtkit.config.loading import preset_names, preset_path

    if name:
        return list(TextFile(preset_path(name)))
    titles = {each: next(iter(TextFile(preset_path(each)))).removeprefix("# ") for each in preset_names()}
    return [f"{each:{max(map(len, titles))}}  {title}" for each, title in titles.items()]
