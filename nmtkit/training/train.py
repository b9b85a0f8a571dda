"""A training run: make or reopen the model folder, then train its members one after another on all the workers."""

import filecmp
import logging
import math
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event

import torch

from nmtkit.backends.devices import Hardware
from nmtkit.backends.export import CannotExport, Exporter
from nmtkit.config.settings import Budget, Config
from nmtkit.errors import NmtkitError
from nmtkit.formats.folders import (
    MANIFEST,
    check_apart,
    check_space,
    hidden_sibling,
    kind_of,
    locked,
    write_atomically,
    write_lines,
)
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.storage.model import CONFIG, DATA_FINGERPRINT, MODEL, PARENT, ModelFolder
from nmtkit.storage.prepared import PreparedData
from nmtkit.storage.record import TrainingRecord
from nmtkit.training.auto_config import check_memory, choose_settings, default_budget, memory_estimate
from nmtkit.training.distributed import Ranks
from nmtkit.training.finetune import Parent
from nmtkit.training.shortlist import inherit_shortlist, learn_shortlist
from nmtkit.training.trainer import Run, Setup, Status, Trainer

log = logging.getLogger(__name__)

SHORTLIST_FRACTION = 0.01  # At most this fraction of a time budget goes to learning the shortlist.
WITH_GRAPHS = 1.5  # A member's files are at most about this many times the size of its weights.
EXIT_SECONDS = 0.7  # This much of a time budget is left for Python to start and to unload torch.


def train_ensemble(
    data_path: Path,
    out: Path,
    config: Config,
    hardware: Hardware,
    *,
    force: bool,
    started: float,
    on_step: Callable[[Status], None],
    stop: Event,
) -> list[TrainingRecord]:
    """Train or resume. A time budget runs from `started`, on `time.monotonic`. Setting `stop` saves and interrupts."""
    check_apart(out, [data_path, *([config.init_from] if config.init_from else [])])
    hardware.limit_caches()
    data = PreparedData.load(data_path)
    with Ranks.joined(hardware.device) as ranks:
        for warning in data.warnings:
            log.warning(f"Warning: {warning}")
        if config.budget == Budget():
            config = config.model_copy(update={"budget": default_budget(data.target)})
            log.info(f"no budget given: chose {config.budget.epochs:g} epochs from the corpus size (see --time)")
        setup = Setup(config, data, hardware, hardware.workers(), ranks)
        with _own_folder(out, setup, force) as (folder, parent):
            place = f"{ranks.count} ranks, each with" if ranks.count > 1 else "with"
            log.info(f"training {out} on {len(data.source):,} pairs, {place} {hardware}")
            if chosen := [f"{key}={value}" for key, value in folder.config.flat().items() if key in config.automatic]:
                log.info(f"chose {', '.join(chosen)}")
            ranks.broadcast_message([folder.config.model_dump(), data.fingerprint])
            setup = replace(setup, config=folder.config)
            with setup.augmenting():
                records = _train_members(Run(setup, folder, parent, _exporter(setup, folder), on_step, stop), started)
            ranks.broadcast_message(None)
        return records


def _train_members(run: Run, started: float) -> list[TrainingRecord]:
    config = run.folder.config
    records = list[TrainingRecord]()
    for member in run.folder.members:
        if record := run.folder.finished_record(member):
            log.info(f"member {member} is already trained (--force starts afresh)")
        else:
            left = (config.budget.seconds or math.inf) - EXIT_SECONDS - sum(record.seconds for record in records)
            record = Trainer(run, member, started, max(1e-3, left / (config.ensemble - len(records)))).train()
            started = time.monotonic()
        records.append(record)
    return records


def _exporter(setup: Setup, run: ModelFolder) -> Exporter | None:
    """Trace the network before it is trained, so that every checkpoint is fast to translate with."""
    if all(map(run.finished_record, run.members)):
        return None
    config = setup.config
    shortlist = learn_shortlist(setup.data, SHORTLIST_FRACTION * (config.budget.seconds or math.inf))
    parent = Parent(run.path / PARENT, run.processor) if (run.path / PARENT).exists() else None
    if config.init_from and not (parent and parent.only_encoder):
        shortlist = inherit_shortlist(shortlist, parent.shortlist if parent else None)
    network = setup.new_network(1).requires_grad_(False)
    for weight in network.parameters():
        if not weight.any():  # A layer that starts at zero would hide a faulty trace of all before it.
            weight.normal_(std=0.1, generator=torch.Generator().manual_seed(0))
    try:
        return Exporter(network, shortlist)
    except CannotExport as error:
        log.warning(f"Warning: this network cannot be exported ({error}), so it will translate on torch, more slowly.")
        return None


@contextmanager
def _own_folder(out: Path, setup: Setup, force: bool) -> Iterator[tuple[ModelFolder, Parent | None]]:
    """Give the folder of this very run, new or to be resumed, locked against other runs.

    A run that replaces a model trains beside it, and takes its place only when every member has finished.
    """
    config = setup.config
    data = setup.data
    in_use = f"another `nmtkit train` is using {out}"
    successor = hidden_sibling(out, "next")
    with ExitStack() as locks:
        existing = (out / MANIFEST).exists()
        resumes_successor = _holds_run(successor, config, data)
        if existing:
            if force or resumes_successor or kind_of(out) != MODEL.name:
                MODEL.check_vacant(out, force or resumes_successor)
            locks.enter_context(locked(out, in_use))
        path = successor if resumes_successor or (existing and force) else out
        if resumes_successor or (existing and not force):
            stored = ModelFolder.open(path)
            _check_same_run(stored, config, data)
            _check_feasible(path, replace(setup, config=stored.config), new=False)
        else:
            _create_run(path, setup, force=path == successor)
        if path == successor or not existing:
            locks.enter_context(locked(path, in_use))
        if path == successor:
            log.info(f"{out} stays as it is until this run, in {successor}, has finished")
        folder = ModelFolder(path, data.processor)
        yield folder, _parent_of(folder)
        shutil.rmtree(path / PARENT, ignore_errors=True)
    if path == successor:  # This waits until now, since Windows cannot rename a folder whose lock is open.
        MODEL.replace(out, successor)


def _create_run(path: Path, setup: Setup, force: bool) -> None:
    """Choose the settings that are `auto`, and write a folder with all that the run needs to resume."""
    config = setup.config
    data = setup.data
    parent = Parent(Path(config.init_from), data.processor) if config.init_from else None
    choices = choose_settings(config, data.target, data.processor.sizes[1], setup.hardware, setup.ranks.count)
    config = config.with_choices(choices | {"training.dropout_start_epochs": parent.epochs if parent else 0})
    _check_feasible(path, replace(setup, config=config), new=True, parent=parent)
    with MODEL.create(path, force) as draft:
        data.processor.save_for_model(draft)
        write_atomically(draft / CONFIG, config.to_yaml().encode())
        write_lines(draft / DATA_FINGERPRINT, [data.fingerprint])
        if parent:
            parent.folder.copy_to(draft / PARENT)


def _parent_of(run: ModelFolder) -> Parent | None:
    """Give the parent, if a member has yet to start from it. A run of format 2 has no copy, and reads the original."""
    if not run.config.init_from or all(map(run.record, run.members)):
        return None
    return Parent(run.path / PARENT if (run.path / PARENT).exists() else Path(run.config.init_from), run.processor)


def _holds_run(path: Path, config: Config, data: PreparedData) -> bool:
    try:
        _check_same_run(ModelFolder.open(path), config, data)
    except NmtkitError:
        return False
    return True


def _check_feasible(out: Path, setup: Setup, new: bool, parent: Parent | None = None) -> None:
    """Find now whatever would end the run later."""
    config = setup.config
    processor = setup.data.processor
    with torch.device("meta"):
        network = Seq2Seq.for_processor(config.model, processor)
    estimate = memory_estimate(network, config, setup.hardware, setup.workers.count)
    check_memory(estimate, setup.hardware, setup.workers.count)
    if parent:
        parent.check_fits(network)
    members = config.ensemble + (len(parent.members) if parent else 0)
    # A file is replaced only when its successor is whole, so for a moment there are two.
    check_space(out, int(members * WITH_GRAPHS * estimate.weights) + 2 * estimate.state if new else estimate.state)


def _check_same_run(folder: ModelFolder, config: Config, data: PreparedData) -> None:
    remedy = "Choose another --out, or replace it with --force."
    if folder.only_has_graphs(1) or folder.data_fingerprint() != data.fingerprint:
        what = "an exported model" if folder.only_has_graphs(1) else "a run on other data"
        raise NmtkitError(f"{folder.path} holds {what}. {remedy}")
    stored = folder.config.flat()
    wanted = config.with_choices(stored).flat()  # What is `auto` stays as it was chosen, maybe on another machine.
    if config.init_from and _is_copy(folder.path / PARENT, Path(config.init_from)):  # It has only moved.
        wanted["init_from"] = stored["init_from"]
    # A setting that the stored run's release did not have is as that release worked.
    known = [key for key in wanted if key in folder.config.given]
    if changes := [f"{key} was {stored[key]}, now {wanted[key]}" for key in known if stored[key] != wanted[key]]:
        longer = f" To train it further, add --init-from {folder.path} --out NEW." * changes[0].startswith("budget")
        raise NmtkitError(f"{folder.path} holds a run with other settings ({'; '.join(changes[:3])}). {remedy}{longer}")


def _is_copy(copy: Path, model: Path) -> bool:
    weights = [path.name for path in copy.glob("*.safetensors")]
    return bool(weights) and filecmp.cmpfiles(copy, model, weights, shallow=False)[0] == weights
