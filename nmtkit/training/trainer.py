"""The training loop for one member of an ensemble. Rank 0 runs it, and the other ranks follow its steps."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Event, Lock

import numpy as np
import torch
from torch import Tensor

from nmtkit.backends.checkpoint import load_tensors, save_tensors
from nmtkit.backends.devices import Hardware
from nmtkit.backends.export import Exporter
from nmtkit.backends.loading import Member
from nmtkit.backends.onnx_predictor import OnnxPredictor
from nmtkit.backends.processes import MAX_PROCESSES
from nmtkit.backends.torch_predictor import TorchPredictor
from nmtkit.backends.workers import Stopped, Workers
from nmtkit.config.settings import Config
from nmtkit.errors import NmtkitError
from nmtkit.formats.folders import reading, write_lines
from nmtkit.inference.engine import Engine
from nmtkit.inference.translator import Translator
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.storage.model import ModelFolder
from nmtkit.storage.prepared import PreparedData
from nmtkit.storage.record import TrainingRecord, Validation
from nmtkit.training.augmentation import Augmenter, copy_augmentation
from nmtkit.training.auto_config import tokens_that_fit
from nmtkit.training.batches import EpochBatches, Pair, target_tokens
from nmtkit.training.budget import BudgetClock
from nmtkit.training.distributed import LostContact, Ranks
from nmtkit.training.finetune import Parent
from nmtkit.training.loss import VocabularySampler
from nmtkit.training.schedule import Hyperparameters
from nmtkit.training.step import TrainState, train_step
from nmtkit.training.validation import Validator

log = logging.getLogger(__name__)

SAVE_SECONDS = 30  # Checkpoints are at least this far apart.
MAX_SAVING_FRACTION = 0.01  # They take at most this fraction of the time.
MAX_BAD_STEPS = 10
STEPS_PER_LOSS_READ = {"cpu": 1, "cuda": 20}  # Reading the loss waits for the device.
CURVE_POINTS = 200

_seeding = Lock()  # torch draws initial weights from one generator for the whole process.


@dataclass(frozen=True)
class Setup:
    """What the members have in common, on every rank."""

    config: Config
    data: PreparedData
    hardware: Hardware
    workers: Workers
    ranks: Ranks

    @cached_property
    def augmenter(self) -> Augmenter:
        return Augmenter(self.data, self.config.augmentation)

    def augmenting(self) -> AbstractContextManager[None]:
        """A GPU leaves all cores but one idle. Where the cores train, one process can feed eight."""
        others = self.hardware.cores - 1
        return self.augmenter.in_background(
            min(MAX_PROCESSES, others if self.workers.on_gpu else math.ceil(others / 8))
        )

    def new_network(self, member: int) -> Seq2Seq:
        with _seeding, torch.random.fork_rng(devices=[]):
            seed = np.random.SeedSequence([self.config.seed, member]).generate_state(1)[0]
            torch.default_generator.manual_seed(int(seed))
            network = Seq2Seq.for_processor(self.config.model, self.data.processor)
            network.initialize()
        return network

    def new_state(self, member: int) -> TrainState:
        config = self.config
        network = self.new_network(member)
        sample_size = config.training.softmax_sample
        return TrainState(
            network,
            config.training,
            self.hardware,
            self.workers,
            seed=[config.seed, member],
            sampler=VocabularySampler(self.data.target_counts, sample_size) if sample_size else None,
            ranks=self.ranks,
            max_tokens=tokens_that_fit(network, config, self.hardware, self.workers.count),
        )

    def epochs(self, member: int) -> EpochBatches:
        training = self.config.training
        lengths = self.data.source.lengths, self.data.target.lengths
        return EpochBatches(*lengths, training.batch_size, training.batch_unit, [self.config.seed, member])

    def batches(self, member: int, epochs: EpochBatches, first_step: int) -> Iterator[list[Pair]]:
        """Give this rank's shares of a member's augmented batches.

        They follow from the seed and the step alone, so resuming is exact.
        """
        training = self.config.training
        processor = self.data.processor
        seed = [self.config.seed, member]
        copies = training.copy_lessons and processor.takes_copy_augmentation and not self.augmenter.pipeline.numbered
        shares = self.augmenter.batches(epochs, first_step, training.batch_unit, seed, self.ranks)
        for step, share in enumerate(shares, first_step):
            if copies:
                share = copy_augmentation(share, processor, training.copy_lessons, [*seed, step, 0, 1], self.ranks)
            yield share


@dataclass(frozen=True)
class Status:
    member: int
    members: int
    record: TrainingRecord
    epoch: float
    loss: float
    seconds_left: float  # This is for the whole ensemble.


@dataclass(frozen=True)
class Run:
    """What rank 0 alone has."""

    setup: Setup
    folder: ModelFolder
    parent: Parent | None
    exporter: Exporter | None  # It is None if the network runs on torch alone.
    on_step: Callable[[Status], None]
    stop: Event


class Trainer:
    def __init__(self, run: Run, member: int, started: float, seconds: float) -> None:
        """`seconds` is the member's part of any time budget. Its clock runs from `started`, on `time.monotonic`."""
        self.run = run
        self.setup = run.setup
        self.member = member
        self.config = run.setup.config.training
        self.state = run.setup.new_state(member)
        self.epochs = run.setup.epochs(member)
        data = run.setup.data
        self.validator = Validator(data.processor, data.validation)
        self.record = self._resume()

        budget = run.setup.config.budget
        epoch_limit = math.ceil(budget.epochs * self.epochs.per_epoch) if budget.epochs else math.inf
        self.clock = BudgetClock(
            self.record,
            clock_zero=started - self.record.seconds,
            time_limit=seconds,
            step_limit=min(budget.steps or math.inf, epoch_limit),
            tokens_per_step=(len(data.target.ids) + len(data.target)) / self.epochs.per_epoch,
            validation_tokens=sum(self.validator.lengths),
            validations=self.config.validations,
        )
        self._next_save = self.clock.elapsed + SAVE_SECONDS
        self._unread: list[Tensor] = []  # These losses per token may still be on the device.
        self._loss = math.nan
        self._bad_steps = 0

    def train(self) -> TrainingRecord:
        """Train to the end of the budget. If told to stop, save the state and raise `Stopped`."""
        record = self.record
        batches = self.setup.batches(self.member, self.epochs, record.steps)
        try:
            while record.progress < 1:
                if record.validation_due:
                    self._validate()
                    self._save_state()

                started = time.monotonic()
                hyperparameters = Hyperparameters.at(self.config, record.steps, record.progress, self._epoch)
                self.setup.ranks.broadcast_message([self.member, record.steps, hyperparameters])
                batch = next(batches)
                tokens = self.setup.ranks.total(target_tokens(batch))
                loss = train_step(self.state, batch, hyperparameters, record.steps)
                self._record_step(loss, tokens, started)

                if self.setup.ranks.on_any(self.run.stop.is_set()):
                    raise Stopped
                if self.clock.elapsed >= self._next_save:
                    self._save_state()
            self._validate(self.clock.final_validation_seconds())
        except (Stopped, LostContact, BrokenExecutor):
            self._save_state()
            if self.run.stop.is_set():  # The same signal may have ended the other processes.
                raise Stopped from None
            raise
        record.seconds = self.clock.elapsed
        write_lines(self.run.folder.record_path(self.member), [record.model_dump_json(indent=2)])
        self.run.folder.state_path(self.member).unlink(missing_ok=True)
        return record

    def _record_step(self, loss: Tensor, tokens: int, started: float) -> None:
        record = self.record
        self._unread.append(loss / tokens)
        if len(self._unread) >= STEPS_PER_LOSS_READ[loss.device.type]:
            self._read_losses()
        record.steps += 1
        record.target_tokens += tokens
        record.step_seconds += time.monotonic() - started
        before = record.progress
        record.progress = self.clock.progress()
        record.validation_due = self.clock.validation_due(before)
        if int(record.progress * CURVE_POINTS) > int(before * CURVE_POINTS) and math.isfinite(self._loss):
            record.losses.append((record.steps, round(self._loss, 4)))
        members = self.setup.config.ensemble
        left = self.clock.seconds_left()
        left += (members - self.member) * (self.clock.elapsed + left)
        self.run.on_step(Status(self.member, members, record, self._epoch, self._loss, left))

    def _read_losses(self) -> None:
        for loss in torch.stack(self._unread).tolist():
            self._bad_steps = 0 if math.isfinite(loss) else self._bad_steps + 1
            if self._bad_steps >= MAX_BAD_STEPS:
                raise self._diverged()
            if math.isfinite(loss):  # One batch's loss says more about its lengths than about the model.
                self._loss = loss if math.isnan(self._loss) else 0.9 * self._loss + 0.1 * loss
        self._unread.clear()

    @property
    def _epoch(self) -> float:
        return self.record.steps / self.epochs.per_epoch

    def _validate(self, allowed_seconds: float = math.inf) -> None:
        self._check_finite()
        started = self.clock.elapsed
        hardware = self.setup.hardware
        if hardware.int8 and self.run.exporter:  # The scores are then those that `translate` will get.
            member: Member = OnnxPredictor(self.run.exporter.graphs(self.state.result))
        else:
            member = TorchPredictor(self.state.result, hardware.dtype)
        translator = self._translator(member, self.run.stop)
        loss, bleu, lines = self.validator.measure(translator, allowed_seconds, self.clock.validation_seconds())
        result = Validation(
            step=self.record.steps,
            epoch=self._epoch,
            seconds=self.clock.elapsed,
            loss=loss,
            bleu=bleu,
            lines=lines,
            total_lines=len(self.setup.data.validation),
            seconds_taken=self.clock.elapsed - started,
        )
        self.record.validations.append(result)
        self.record.validation_due = False
        if self.record.best is result:
            self._save_weights()
        scores = f"validation loss {loss:.3f}, BLEU {bleu:.2f}{result.coverage}"
        log.info(f"member {self.member}, epoch {result.epoch:.2f}: {scores}")

    def _translator(self, member: Member, stop: Event | None = None) -> Translator:
        setup = self.setup
        engine = Engine([member], setup.augmenter.pipeline, setup.workers.until(stop))
        return Translator(engine, warns=False)

    def _save_weights(self) -> None:
        folder = self.run.folder
        save_tensors(folder.weights_path(self.member), self.state.result.state_dict())
        if self.run.exporter:
            self.run.exporter.graphs(self.state.result).save(folder, self.member)

    def _save_state(self) -> None:
        self._check_finite()
        started = self.record.seconds = self.clock.elapsed
        if not self.record.validations:  # The folder can then translate already.
            self._save_weights()
        path = self.run.folder.state_path(self.member)
        path.parent.mkdir(exist_ok=True)
        save_tensors(path, self.state.state_dict(), {"record": self.record.model_dump_json()})
        taken = self.clock.elapsed - started
        self._next_save = self.clock.elapsed + max(SAVE_SECONDS, taken / MAX_SAVING_FRACTION)

    def _resume(self) -> TrainingRecord:
        path = self.run.folder.state_path(self.member)
        if not path.exists():
            if self.run.parent:
                weights = self.run.parent.weights(self.member, self.state.weights)
                self.state.load(weights, list(weights))
            return TrainingRecord()
        with reading(path, RuntimeError):
            tensors, metadata = load_tensors(path)
            self.state.load(tensors)
            record = TrainingRecord.model_validate_json(metadata["record"])
        log.info(f"member {self.member}: resuming at step {record.steps}")
        return record

    def _check_finite(self) -> None:
        """Nothing is saved from weights that give a non-finite loss, on the last batch or on a validation pair."""
        source, target = min(self.setup.data.validation[:10], key=lambda pair: len(pair[1]))
        finite = all(self.setup.workers.map(lambda weight: bool(weight.sum().isfinite()), self.state.weights.values()))
        if not finite or not math.isfinite(
            self._translator(TorchPredictor(self.state.network)).score([source], [target])[0]
        ):
            raise self._diverged()

    def _diverged(self) -> NmtkitError:
        return NmtkitError(
            f"member {self.member} diverged by step {self.record.steps}: its loss is not finite. Any weights in "
            f"{self.run.folder.path} are from before that. Lower training.learning_rate, and train again with --force."
        )


def follow(data_path: Path, hardware: Hardware, stop: Event) -> None:
    """Take the steps that rank 0 announces. A follower needs no settings, and never touches the model folder.

    Setting `stop` asks rank 0 to save and end the job. To leave in mid-step would leave NCCL's other ranks waiting.
    """
    hardware.limit_caches()
    data = PreparedData.load(data_path)
    stopping = False
    try:
        with Ranks.joined(hardware.device) as ranks:
            settings, fingerprint = ranks.broadcast_message()
            if fingerprint != data.fingerprint:
                raise NmtkitError(
                    f"rank {ranks.rank} has other prepared data than rank 0. Give every host the same folder."
                )
            setup = Setup(Config.model_validate(settings), data, hardware, hardware.workers(), ranks)
            with setup.augmenting():
                order = ranks.broadcast_message()
                while order:
                    member, step, _ = order
                    state = setup.new_state(member)
                    batches = setup.batches(member, setup.epochs(member), step)
                    while order and order[0] == member:
                        _, step, hyperparameters = order
                        batch = next(batches)
                        ranks.total(target_tokens(batch))  # Rank 0 keeps the count.
                        train_step(state, batch, Hyperparameters(*hyperparameters), step)
                        stopping = ranks.on_any(stop.is_set())
                        order = ranks.broadcast_message()
                    del state  # Two networks are never in memory at once.
    except NmtkitError:
        if stopping or stop.is_set():  # Rank 0 has saved the state and gone.
            raise Stopped from None
        raise
