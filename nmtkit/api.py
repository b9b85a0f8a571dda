"""The Python API's functions. None prints or exits; each imports what it needs when it is called."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from os import fspath
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any, Literal

from nmtkit.backends.host import is_follower, usable_cores
from nmtkit.config.options import (
    Checks,
    Device,
    Encoding,
    FloatPrecision,
    Language,
    Option,
    Precision,
    PreprocessOptions,
    Threads,
    check_value,
    checked,
)
from nmtkit.errors import NmtkitError, UsageError, is_out_of_memory
from nmtkit.formats.lines import FilePath, Files

if TYPE_CHECKING:
    from nmtkit.inference.translator import Translator
    from nmtkit.metrics import Result
    from nmtkit.preprocessing.preprocess import Report
    from nmtkit.storage.model import TrainingRecord
    from nmtkit.training.trainer import Status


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
    """`nmtkit preprocess`. Each of `train` is a bitext's path, or a tuple of two paths. `options` takes its other
    options, such as `langs=("en", "fr")`, `bpe_merges=8000` or `like="model"`. With `monolingual`, a path is that of
    `--train-text`."""
    from nmtkit.preprocessing.inputs import check_out, open_corpus
    from nmtkit.preprocessing.preprocess import preprocess

    chosen = PreprocessOptions.from_keywords(**options)
    check_out(Path(out), [*train, valid, chosen.like], force)
    corpus = open_corpus(train, valid, chosen, [str(column) for column in columns or ()], encoding, monolingual)
    return preprocess(corpus, Path(out), force=force, cores=threads or usable_cores(), progress=progress)


@our_errors()
@checked
def train(
    data: Annotated[FilePath, Option("What `nmtkit preprocess` wrote.", "DIR")] = "prepared",
    out: Annotated[FilePath, Option("Folder to write, or to resume.", "DIR")] = "model",
    *,
    preset: Annotated[str | None, Option("`nmtkit presets` lists them.  [default: default]", "NAME")] = None,
    config: Annotated[FilePath | None, Option("Settings applied over the preset.", "FILE.yaml")] = None,
    settings: Mapping[str, Any] | None = None,
    init_from: Annotated[FilePath | None, Option("Start from this model's network and weights.", "DIR")] = None,
    ensemble: Annotated[int | None, Option("Members, which differ in seed.  [default: 1]", least=1)] = None,
    seconds: float | None = None,
    epochs: Annotated[float | None, Option("Passes over the data, for each member.", above=0)] = None,
    steps: Annotated[int | None, Option("Updates, for each member.", least=1)] = None,
    seed: Annotated[int | None, Option("For weights, batch order and dropout.  [default: 1]", least=0)] = None,
    force: Annotated[bool, Option("Replace an existing model, once the new one has finished.")] = False,
    device: Device = "auto",
    threads: Threads = None,
    precision: FloatPrecision = "auto",
    on_step: Callable[["Status"], None] = lambda _: None,
    stop: Event | None = None,
    started: float | None = None,
) -> "list[TrainingRecord]":
    """`nmtkit train`, giving each member's record. `settings` are those of `--set`. Setting `stop` from another thread
    saves the state and raises KeyboardInterrupt; the same call resumes. `seconds` run from now, or from `started`
    on `time.monotonic`. Under torchrun, only rank 0 gets the records."""
    started, stop = started or time.monotonic(), stop or Event()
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
    from nmtkit.training import train as run

    hardware = Hardware.choose(device, threads, precision)
    return run.train(
        Path(data), Path(out), resolved, hardware, force=force, started=started, on_step=on_step, stop=stop
    )


@our_errors()
@checked
def load(
    folder: FilePath,
    *more_folders: FilePath,
    device: Device = "auto",
    threads: Threads = None,
    precision: Precision = "auto",
) -> "Translator":
    """Open a model folder, or several as one ensemble. `threads` defaults to every core that the process may use."""
    from nmtkit.inference.translator import Translator

    return Translator.from_folders([folder, *more_folders], device, threads, precision)


@checked
def score(
    hypotheses: Sequence[str],
    *references: Sequence[str],
    metric: Annotated[Literal["bleu", "chrf", "ter", "wer", "rouge"], Option()] = "bleu",
    lang: Language = None,
    lowercase: Annotated[bool, Option("Ignore case.")] = False,
    tokenized: Annotated[bool, Option("Both sides are tokenised: BLEU as by Moses' multi-bleu.perl.")] = False,
    as_is: Annotated[bool, Option("Do not compose accents by Unicode's NFC, as sacreBLEU does not.")] = False,
) -> "Result":
    """`nmtkit score`. Each reference is a whole translation, with a line for each hypothesis."""
    from nmtkit.metrics import Measure

    if not references:
        raise UsageError("expected a list of hypotheses, then one or more lists of references.")
    return Measure(metric, lang, lowercase, tokenized, as_is).corpus(hypotheses, references)


def _feature_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_]+", name):
        raise ValueError("it takes letters and digits. With an underscore, Moses takes a feature as sparse")
    return name


@our_errors()
@checked
def rescore(
    translator: "Translator",
    nbest: FilePath,
    source: FilePath,
    out: FilePath,
    *,
    name: Annotated[
        str | None,
        Option("The new feature's label.  [default: NMT0, or the next number that is free]", parse=_feature_name),
    ] = None,
    swap: Annotated[bool, Option("Score the source given the hypothesis, by a model of the other direction.")] = False,
    as_is: Annotated[bool, Option("Do not rewrite text in the style of the model's training text.")] = False,
    checks: Checks = True,
    force: bool = False,
    encoding: Encoding = "utf-8",
) -> None:
    """`nmtkit rescore`: write the list `nbest` to `out`, with the model's log-probability in each row."""
    from nmtkit.formats.folders import as_bytes, check_apart, check_new, writing
    from nmtkit.formats.lines import TextFile
    from nmtkit.inference.translator import Translator
    from nmtkit.nbest.rescore import Rescorer, open_sources, rescore_list

    check_value("translator", translator, Translator)
    check_apart(Path(out), [nbest, source])
    check_new(Path(out), force)
    sources = open_sources(source, encoding, translator.processor)
    scorer = Rescorer(translator.score, translator.processor, sources, swap=swap, as_is=as_is, checks=checks)
    with writing(Path(out)) as file:
        for rows in rescore_list(TextFile(nbest, encoding), sources, scorer, name):
            file.write(as_bytes(rows))


@our_errors()
@checked
def rerank(
    nbest: FilePath,
    weights: Annotated[FilePath | None, Option("What `nmtkit tune` printed, or a moses.ini.", "FILE")] = None,
    *,
    checks: Checks = True,
    encoding: Encoding = "utf-8",
) -> list[str]:
    """`nmtkit rerank`: each sentence's best hypothesis."""
    from nmtkit.formats.lines import TextFile
    from nmtkit.nbest.rerank import best_hypotheses
    from nmtkit.nbest.weights import Weights

    given = Weights(TextFile(weights, encoding)) if weights else None
    return best_hypotheses(TextFile(nbest, encoding), given, checks)
