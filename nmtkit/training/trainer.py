"""The training loop for one member of an ensemble."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Event, Lock

import numpy as np
import torch
from torch import Tensor

from nmtkit.backends.checkpoint import load_tensors, save_tensors
from nmtkit.backends.devices import Hardware, Stopped, Workers
from nmtkit.backends.precision import for_inference
from nmtkit.config.settings import Config
from nmtkit.errors import NmtkitError
from nmtkit.formats.folders import reading, write_lines
from nmtkit.inference.engine import Engine
from nmtkit.inference.translator import Translator
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.storage.model import ModelFolder, TrainingRecord, Validation
from nmtkit.storage.prepared import PreparedData
from nmtkit.training.augmentation import Augmenter, with_copy_lessons
from nmtkit.training.auto_config import tokens_that_fit
from nmtkit.training.batches import Pair, TrainingBatches
from nmtkit.training.budget import Pace
from nmtkit.training.distributed import LostContact, Ranks
from nmtkit.training.finetune import Parent
from nmtkit.training.loss import VocabularySampler
from nmtkit.training.schedule import Rates
from nmtkit.training.step import Learner
from nmtkit.training.validation import Validator

ALIGNING_STEPS = 1000  # unlike processors round differently, so the ranks' weights would drift apart

_seeding = Lock()  # torch draws first weights from one generator for the whole process

log = logging.getLogger(__name__)

SAVE_SECONDS, SAVING_RATIO = 30, 100  # saves are at least that far apart, and take 1% of the time at most
MAX_BAD_STEPS = 10
READING_STEPS = {"cpu": 1, "cuda": 20}  # between readings of the loss, each of which waits for the device
CURVE_POINTS = 200


@dataclass(frozen=True)
class Setup:
    """What the members have in common."""

    config: Config
    data: PreparedData
    hardware: Hardware
    workers: Workers
    ranks: Ranks

    @cached_property
    def augmenter(self) -> Augmenter:
        return Augmenter(self.data, self.config.augmentation)


class Trainee:
    def __init__(self, setup: Setup, member: int) -> None:
        self.setup, self.member = setup, member
        config, data = setup.config, setup.data
        training, self._seed = config.training, [config.seed, member]
        with _seeding, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(np.random.SeedSequence(self._seed).generate_state(1)[0]))
            network = Seq2Seq.for_processor(config.model, data.processor)
            network.initialize()
        size = training.softmax_sample
        sampler = VocabularySampler(data.target_counts, size) if size else None
        limit = tokens_that_fit(network, config, setup.hardware, setup.workers.count)
        self.learner = Learner(network, training, setup.hardware, setup.workers, sampler, setup.ranks, limit)
        self.batches = TrainingBatches(
            data.source.lengths, data.target.lengths, training.batch_size, training.batch_unit, self._seed
        )
        self._stream: Iterator[list[Pair]] | None = None

    def step(self, number: int, rates: Rates) -> tuple[Tensor, int]:
        """Take the next step, which is `number`. Give its summed loss and its target tokens."""
        data, training, augmenter = self.setup.data, self.setup.config.training, self.setup.augmenter
        if self._stream is None or number % ALIGNING_STEPS == 0:
            self.learner.align()
        self._stream = self._stream or augmenter.batches(self.batches, number, training.batch_unit, self._seed)
        pairs = next(self._stream)
        if training.copy_lessons and data.processor.takes_copy_augmentation and not augmenter.pipeline.numbered:
            pairs = with_copy_lessons(pairs, data.processor, training.copy_lessons, [*self._seed, number, 0, 1])
        return self.learner.step(pairs, rates, [*self._seed, number]), sum(len(target) + 1 for _, target in pairs)


def follow(data_path: Path, hardware: Hardware, stop: Event) -> None:
    """All that a rank other than the leader does. It needs no settings, and never touches the model folder.

    Setting `stop` asks the leader to save and end the job. To leave in mid-step would leave NCCL's other ranks waiting.
    """
    data, trainee, stopping = PreparedData.load(data_path), None, False
    try:
        with Ranks.joined(hardware.device) as ranks:
            settings, fingerprint = ranks.announced()
            if fingerprint != data.fingerprint:
                raise NmtkitError(
                    f"rank {ranks.rank} has other prepared data than rank 0. Give every host the same folder."
                )
            setup = Setup(Config.model_validate(settings), data, hardware, Workers(hardware), ranks)
            while order := ranks.announced():
                member, step, rates = order
                if trainee is None or trainee.member != member:
                    trainee = None  # so that two networks are never in memory
                    trainee = Trainee(setup, member)
                trainee.step(step, Rates(*rates))
                stopping = ranks.any(stop.is_set())
    except LostContact:
        if stopping or stop.is_set():  # The leader has saved the state and gone.
            raise Stopped from None
        raise


@dataclass(frozen=True)
class Status:
    member: int
    members: int
    record: TrainingRecord
    epoch: float
    loss: float
    seconds_left: float  # for the whole ensemble


@dataclass(frozen=True)
class Run:
    setup: Setup
    folder: ModelFolder
    parent: Parent | None
    on_step: Callable[[Status], None]
    stop: Event


class MemberTraining:
    def __init__(self, run: Run, member: int, started: float, seconds: float) -> None:
        """`seconds` is the member's share of any time budget. Its clock runs from `started`, on `time.monotonic`."""
        self.run, self.member, self.setup = run, member, run.setup
        self.config, budget, data = run.folder.config.training, run.folder.config.budget, run.setup.data
        self.trainee = Trainee(run.setup, member)
        self.learner, self.epoch_steps = self.trainee.learner, self.trainee.batches.per_epoch
        self.validator = Validator(data.processor, data.validation)
        self.record = self._resume()
        self.pace = Pace(
            self.record,
            clock_zero=started - self.record.seconds,
            time_limit=seconds,
            step_limit=min(
                budget.steps or math.inf, math.ceil(budget.epochs * self.epoch_steps) if budget.epochs else math.inf
            ),
            tokens_per_step=(len(data.target.ids) + len(data.target)) / self.epoch_steps,
            validation_tokens=sum(self.validator.lengths),
            validations=self.config.validations,
        )
        self._next_save = self.pace.elapsed + SAVE_SECONDS
        self._unread: list[Tensor] = []  # losses for each token
        self._loss, self._bad_steps = math.nan, 0

    def train(self) -> TrainingRecord:
        """Train to the end of the budget. If told to stop, save the state and raise `Stopped`."""
        record = self.record
        try:
            while record.progress < 1:
                if record.validation_due:
                    self._validate()
                    self._save_state()
                self._step()
                if self.setup.ranks.any(self.run.stop.is_set()):
                    raise Stopped
                if self.pace.elapsed >= self._next_save:
                    self._save_state()
            self._validate(self.pace.final_validation_seconds())
        except (Stopped, LostContact):
            self._save_state()
            if self.run.stop.is_set():  # the same signal may have ended the other ranks
                raise Stopped from None
            raise
        record.seconds = self.pace.elapsed
        write_lines(self.run.folder.record_path(self.member), [record.model_dump_json(indent=2)])
        self.run.folder.state_path(self.member).unlink(missing_ok=True)
        return record

    def _step(self) -> None:
        record, started, before = self.record, time.monotonic(), self.record.progress
        rates = Rates.at(self.config, record.steps, record.progress, self._epoch)
        self.setup.ranks.announced([self.member, record.steps, rates])
        loss, tokens = self.trainee.step(record.steps, rates)
        self._unread.append(loss / tokens)
        if len(self._unread) >= READING_STEPS[loss.device.type]:
            self._read_losses()
        record.steps += 1
        record.target_tokens += tokens
        record.step_seconds += time.monotonic() - started
        record.progress = self.pace.progress()
        record.validation_due = self.pace.validation_due(before)
        if int(record.progress * CURVE_POINTS) > int(before * CURVE_POINTS) and math.isfinite(self._loss):
            record.losses.append((record.steps, round(self._loss, 4)))
        left, later_members = self.pace.seconds_left(), self.run.folder.config.ensemble - self.member
        left += later_members * (self.pace.elapsed + left)
        self.run.on_step(Status(self.member, self.member + later_members, record, self._epoch, self._loss, left))

    def _read_losses(self) -> None:
        for loss in torch.stack(self._unread).tolist():
            self._bad_steps = 0 if math.isfinite(loss) else self._bad_steps + 1
            if self._bad_steps >= MAX_BAD_STEPS:
                raise self._diverged()
            if math.isfinite(loss):  # one batch's loss says more about its lengths than about the model
                self._loss = loss if math.isnan(self._loss) else 0.9 * self._loss + 0.1 * loss
        self._unread.clear()

    @property
    def _epoch(self) -> float:
        return self.record.steps / self.epoch_steps

    def _validate(self, allowed_seconds: float = math.inf) -> None:
        self._check_finite()
        started = self.pace.elapsed
        translator = self._translator(for_inference(self.learner.result, self.setup.hardware), self.run.stop)
        loss, bleu, lines = self.validator.measure(translator, allowed_seconds, self.pace.validation_seconds())
        result = Validation(
            step=self.record.steps,
            epoch=self._epoch,
            seconds=self.pace.elapsed,
            loss=loss,
            bleu=bleu,
            lines=lines,
            total_lines=len(self.setup.data.validation),
            seconds_taken=self.pace.elapsed - started,
        )
        self.record.validations.append(result)
        self.record.validation_due = False
        if self.record.best is result:
            self._save_weights()
        scores = f"validation loss {loss:.3f}, BLEU {bleu:.2f}{result.coverage}"
        log.info(f"member {self.member}, epoch {result.epoch:.2f}: {scores}")

    def _translator(self, network: Seq2Seq, stop: Event | None = None) -> Translator:
        setup = self.setup
        engine = Engine([network], setup.augmenter.pipeline, setup.hardware.device, setup.workers.until(stop))
        return Translator(engine, warns=False)

    def _save_weights(self) -> None:
        save_tensors(self.run.folder.weights_path(self.member), self.learner.result.state_dict())

    def _save_state(self) -> None:
        self._check_finite()
        started = self.record.seconds = self.pace.elapsed
        if not self.record.validations:  # so that the folder can translate already
            self._save_weights()
        path = self.run.folder.state_path(self.member)
        path.parent.mkdir(exist_ok=True)
        save_tensors(path, self.learner.state(), {"record": self.record.model_dump_json()})
        taken = self.pace.elapsed - started
        self._next_save = self.pace.elapsed + max(SAVE_SECONDS, SAVING_RATIO * taken)

    def _resume(self) -> TrainingRecord:
        path = self.run.folder.state_path(self.member)
        if not path.exists():
            if self.run.parent:
                weights = self.run.parent.weights(self.member, self.learner.weights)
                self.learner.restore(weights, list(weights))
            return TrainingRecord()
        with reading(path, RuntimeError):
            tensors, metadata = load_tensors(path)
            self.learner.restore(tensors)
            record = TrainingRecord.model_validate_json(metadata["record"])
        log.info(f"member {self.member}: resuming at step {record.steps}")
        return record

    def _check_finite(self) -> None:
        """Nothing is saved from weights that give a non-finite loss, on the last batch or on a validation pair."""
        source, target = min(self.setup.data.validation[:10], key=lambda pair: len(pair[1]))
        finite = all(
            self.setup.workers.map(lambda weight: bool(weight.sum().isfinite()), self.learner.weights.values())
        )
        if not finite or not math.isfinite(self._translator(self.learner.network).score([source], [target])[0]):
            raise self._diverged()

    def _diverged(self) -> NmtkitError:
        return NmtkitError(
            f"member {self.member} diverged by step {self.record.steps}: its loss is not finite. Any weights in "
            f"{self.run.folder.path} are from before that. Lower training.learning_rate, and train again with --force."
        )
