"""A training run: make or reopen the model folder, then train its members one after another on all the workers."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event

from filelock import FileLock, Timeout

from nmtkit.checkpoint import CONFIG, DATA_FINGERPRINT, LOCK, MODEL, ModelFolder
from nmtkit.config import Budget, Config
from nmtkit.corpus.prepared import PreparedData
from nmtkit.errors import NmtkitError
from nmtkit.folders import MANIFEST, reading, write_atomically, write_lines
from nmtkit.hardware import Hardware, Workers
from nmtkit.training.member import MemberTraining, Run, Status
from nmtkit.training.record import Record
from nmtkit.training.sampling import VocabularySampler
from nmtkit.training.sizing import choose_settings, default_budget

log = logging.getLogger(__name__)

EXIT_SECONDS = 0.7  # of a time budget, for Python to start and to unload torch


def train(
    data_path: Path,
    out: Path,
    config: Config,
    hardware: Hardware,
    *,
    force: bool,
    started: float,
    on_step: Callable[[Status], None],
    stop: Event,
) -> list[Record]:
    """Train or resume. A time budget runs from `started`, on `time.monotonic`. Setting `stop` saves and interrupts."""
    data = PreparedData.load(data_path)
    if config.budget == Budget():
        config = config.model_copy(update={"budget": default_budget(data.target)})
        log.info(f"no budget given: chose {config.budget.epochs:g} epochs from the corpus size (see --time)")
    with _own_folder(out, config, choose_settings(config, data.target, hardware), data, force) as folder:
        log.info(f"training {out} on {len(data.source):,} pairs, with {hardware}")
        if chosen := [f"{key}={value}" for key, value in folder.config.flat().items() if key in config.automatic]:
            log.info(f"chose {', '.join(chosen)}")
        size = config.training.softmax_sample
        sampler = VocabularySampler(data.target.counts(len(data.codec.target.vocabulary)), size) if size else None
        run = Run(folder, data, hardware, Workers(hardware), sampler, on_step, stop)
        records: list[Record] = []
        for member in folder.members:
            if folder.record_path(member).exists():
                log.info(f"member {member} is already trained (--force starts afresh)")
                with reading(folder.record_path(member)) as path:
                    records.append(Record.model_validate_json(path.read_bytes()))
                continue
            left = (config.budget.seconds or math.inf) - EXIT_SECONDS - sum(record.seconds for record in records)
            seconds = max(1e-3, left / (config.ensemble - len(records)))
            records.append(MemberTraining(run, member, started, seconds).train())
            started = time.monotonic()
        return records


@contextmanager
def _own_folder(
    out: Path, config: Config, choices: dict[str, float], data: PreparedData, force: bool
) -> Iterator[ModelFolder]:
    """The folder of this very run, new or to be resumed, locked against other runs."""
    with ExitStack() as locks:
        existing = (out / MANIFEST).exists()
        if existing:
            MODEL.check(out)
            locks.enter_context(_locked(out))
        if existing and not force:
            stored = ModelFolder.open(out)
            config = config.with_choices(stored.config.flat())  # as they were chosen, maybe on another machine
            _check_same_run(stored, config, data)
        else:
            config = config.with_choices(choices)
            with MODEL.create(out, force) as draft:
                data.codec.save(draft)
                write_atomically(draft / CONFIG, config.to_yaml().encode())
                write_lines(draft / DATA_FINGERPRINT, [data.fingerprint])
            locks.enter_context(_locked(out))
        yield ModelFolder(out, config, data.codec)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise NmtkitError(
            f"another `nmtkit train` is using {folder}. Let it finish, or choose another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _check_same_run(folder: ModelFolder, config: Config, data: PreparedData) -> None:
    remedy = "Choose another --out, or replace it with --force."
    with reading(folder.path / DATA_FINGERPRINT) as path:
        if path.read_text().strip() != data.fingerprint:
            raise NmtkitError(f"{folder.path} holds a run on other data. {remedy}")
    stored, wanted = folder.config.flat(), config.flat()
    if changes := [f"{key} was {stored[key]}, now {value}" for key, value in wanted.items() if stored[key] != value]:
        raise NmtkitError(f"{folder.path} holds a run with other settings ({'; '.join(changes[:3])}). {remedy}")
