"""The Python API's functions. None prints or exits; each imports what it needs when it is called."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from os import fspath
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, Literal

from nmtkit.errors import NmtkitError, is_out_of_memory
from nmtkit.host import is_follower

if TYPE_CHECKING:
    from nmtkit.corpus.preprocess import Report
    from nmtkit.files import FilePath, Files
    from nmtkit.metrics import Result
    from nmtkit.record import Record
    from nmtkit.training.member import Status
    from nmtkit.translator import Translator


@contextmanager
def our_errors() -> Iterator[None]:
    """The faults of the machine, as the error that users expect."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise NmtkitError(f"{place}{error.strerror or error}. Check the path and the free space.") from error
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise NmtkitError("out of memory. Use a smaller batch, beam or model, or fewer threads.") from error


@our_errors()
def prepare(
    *train: Files,
    valid: Files | None = None,
    out: FilePath = "prepared",
    monolingual: bool = False,
    columns: tuple[str, str] | None = None,
    encoding: str = "utf-8",
    threads: int | None = None,
    force: bool = False,
    progress: Callable[[str, int, int | None], None] = lambda *_: None,
    **recipe: Any,
) -> Report:
    """`nmtkit preprocess`. Each of `train` is a bitext's path, or a tuple of two paths. `recipe` takes its other
    options, such as `langs=("en", "fr")`, `bpe_merges=8000` or `like="model"`. With `monolingual`, a path is that of
    `--train-text`."""
    from nmtkit import preparing
    from nmtkit.corpus.recipe import Recipe

    if not train:
        raise NmtkitError("there is no training text. Give a bitext's path, or a tuple of two paths.")
    return preparing.prepare(
        train,
        valid,
        Path(out),
        Recipe.of(recipe),
        columns or (),
        encoding,
        threads,
        monolingual=monolingual,
        force=force,
        progress=progress,
    )


@our_errors()
def train(
    data: FilePath = "prepared",
    out: FilePath = "model",
    *,
    preset: str | None = None,
    config: FilePath | None = None,
    settings: Mapping[str, Any] | None = None,
    init_from: FilePath | None = None,
    ensemble: int | None = None,
    seconds: float | None = None,
    epochs: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    force: bool = False,
    device: str = "auto",
    threads: int | None = None,
    precision: str = "auto",
    on_step: Callable[[Status], None] = lambda _: None,
    stop: Event | None = None,
    started: float | None = None,
) -> list[Record]:
    """`nmtkit train`, giving each member's record. `settings` are those of `--set`. Setting `stop` from another thread
    saves the state and raises KeyboardInterrupt; the same call resumes. `seconds` run from now, or from `started`
    on `time.monotonic`. Under torchrun, only rank 0 gets the records."""
    started, stop = started or time.monotonic(), stop or Event()
    if is_follower():
        from nmtkit.hardware import Hardware
        from nmtkit.training.trainee import follow

        follow(Path(data), Hardware.choose(device, threads, precision), stop)
        return []

    from nmtkit.configuring import resolve_config
    from nmtkit.folders import hidden_sibling
    from nmtkit.training.inheriting import inherited_settings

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

    from nmtkit.hardware import Hardware
    from nmtkit.training import run

    hardware = Hardware.choose(device, threads, precision)
    return run.train(
        Path(data), Path(out), resolved, hardware, force=force, started=started, on_step=on_step, stop=stop
    )


@our_errors()
def load(
    folder: FilePath, *more_folders: FilePath, device: str = "auto", threads: int | None = None, precision: str = "auto"
) -> Translator:
    """Open a model folder, or several as one ensemble. `threads` defaults to every core that the process may use."""
    from nmtkit.translator import Translator

    return Translator.from_folders([folder, *more_folders], device, threads, precision)


def score(
    hypotheses: Sequence[str],
    *references: Sequence[str],
    metric: Literal["bleu", "chrf", "ter", "wer", "rouge"] = "bleu",
    lang: str | None = None,
    lowercase: bool = False,
    tokenized: bool = False,
    as_is: bool = False,
) -> Result:
    """`nmtkit score`. Each reference is a whole translation, with a line for each hypothesis."""
    from nmtkit.metrics import Measure

    if not references or any(isinstance(text, str) for text in (hypotheses, *references)):
        raise NmtkitError("expected a list of hypotheses, then one or more lists of references.")
    return Measure(metric, lang, lowercase, tokenized, as_is).corpus(hypotheses, references)


@our_errors()
def rescore(
    translator: Translator,
    nbest: FilePath,
    source: FilePath,
    out: FilePath,
    *,
    name: str | None = None,
    swap: bool = False,
    as_is: bool = False,
    checks: bool = True,
    force: bool = False,
    encoding: str = "utf-8",
) -> None:
    """`nmtkit rescore`: write the list `nbest` to `out`, with the model's log-probability in each row."""
    from nmtkit.files import TextFile
    from nmtkit.folders import as_bytes, check_apart, check_new, writing
    from nmtkit.nbest.rescoring import Scorer, open_sources, rescore_list

    check_apart(Path(out), [nbest, source])
    check_new(Path(out), force)
    sources = open_sources(source, encoding, translator.codec)
    scorer = Scorer(translator.score, translator.codec, sources, swap=swap, as_is=as_is, checks=checks)
    with writing(Path(out)) as file:
        for rows in rescore_list(TextFile(nbest, encoding), sources, scorer, name):
            file.write(as_bytes(rows))


def rerank(
    nbest: FilePath, weights: FilePath | None = None, *, checks: bool = True, encoding: str = "utf-8"
) -> list[str]:
    """`nmtkit rerank`: each sentence's best hypothesis."""
    from nmtkit.files import TextFile
    from nmtkit.nbest.reranking import best_hypotheses
    from nmtkit.nbest.weights import Weights

    given = Weights(TextFile(weights, encoding)) if weights else None
    return best_hypotheses(TextFile(nbest, encoding), given, checks)
