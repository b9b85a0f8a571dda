"""The training loop for one member of an ensemble."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from threading import Event

import numpy as np
import torch
from safetensors import SafetensorError, safe_open

from nmtkit.checkpoint import ModelFolder, save_tensors
from nmtkit.corpus.batches import TrainingBatches
from nmtkit.corpus.prepared import PreparedData
from nmtkit.corpus.sequences import Integers
from nmtkit.errors import NmtkitError
from nmtkit.folders import reading, write_lines
from nmtkit.hardware import Hardware, Workers
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.precision import for_inference
from nmtkit.training.learner import Learner
from nmtkit.training.pacing import Pace
from nmtkit.training.record import Record, Validation
from nmtkit.training.sampling import VocabularySampler
from nmtkit.training.schedule import dropout_rate, rate_factor
from nmtkit.training.validation import Validator
from nmtkit.translator import Translator

log = logging.getLogger(__name__)

SAVE_SECONDS = 30
MAX_BAD_STEPS = 10


@dataclass(frozen=True)
class Status:
    member: int
    record: Record
    epoch: float
    loss: float
    seconds_left: float  # for the whole ensemble


@dataclass(frozen=True)
class Run:
    """What the members have in common."""

    folder: ModelFolder
    data: PreparedData
    hardware: Hardware
    workers: Workers
    sampler: VocabularySampler | None
    on_step: Callable[[Status], None]
    stop: Event


class MemberTraining:
    def __init__(self, run: Run, member: int, started: float, seconds: float) -> None:
        """`seconds` is the member's share of any time budget. Its clock runs from `started`, on `time.monotonic`."""
        self.run, self.member = run, member
        self.config = run.folder.config.training
        self.seed = [run.folder.config.seed, member]
        torch.manual_seed(np.random.SeedSequence(self.seed).generate_state(1)[0])
        network = run.folder.new_network()
        network.initialize()
        self.learner = Learner(network, self.config, run.hardware, run.workers, run.sampler)
        self.batches = TrainingBatches(
            run.data.source.lengths, run.data.target.lengths, self.config.batch_size, self.config.batch_unit, self.seed
        )
        budget = run.folder.config.budget
        epoch_steps = math.ceil(budget.epochs * self.batches.per_epoch) if budget.epochs else math.inf
        self.validator = Validator(run.data.codec, run.data.validation)
        self.record = self._resume()
        self.pace = Pace(
            self.record,
            clock_zero=started - self.record.seconds,
            time_limit=seconds,
            step_limit=min(budget.steps or math.inf, epoch_steps),
            tokens_per_step=(len(run.data.target.ids) + len(run.data.target)) / self.batches.per_epoch,
            validation_tokens=sum(self.validator.lengths),
            validations=self.config.validations,
        )
        self._next_save = self.pace.elapsed + SAVE_SECONDS
        self._bad_steps = 0

    def train(self) -> Record:
        """Train to the end of the budget. If told to stop, save the state and raise KeyboardInterrupt."""
        record = self.record
        for rows in self.batches.from_step(record.steps):
            before = record.progress
            loss = self._step(rows)
            record.progress = self.pace.progress()
            self._report(loss)
            if record.progress >= 1:
                break
            validating = self.pace.validation_due(before)
            if validating:
                self._validate()
            stopping = self.run.stop.is_set()
            if validating or stopping or self.pace.elapsed >= self._next_save:
                self._save_state()
            if stopping:
                raise KeyboardInterrupt
        self._validate(self.pace.final_validation_seconds())
        record.seconds = self.pace.elapsed
        write_lines(self.run.folder.record_path(self.member), [record.model_dump_json(indent=2)])
        self.run.folder.state_path(self.member).unlink(missing_ok=True)
        return record

    def _step(self, rows: Integers) -> float:
        """Learn from those pairs, and give the loss for each token."""
        record, data, started = self.record, self.run.data, time.monotonic()
        pairs = [(data.source[row], data.target[row]) for row in rows.tolist()]
        factor = rate_factor(self.config, record.steps, record.progress)
        loss = self.learner.step(pairs, factor, dropout_rate(self.config, self._epoch), [*self.seed, record.steps])
        self._bad_steps = self._bad_steps + 1 if loss is None else 0
        if self._bad_steps >= MAX_BAD_STEPS:
            raise self._diverged()
        tokens = sum(len(target) + 1 for _, target in pairs)
        record.steps += 1
        record.target_tokens += tokens
        record.step_seconds += time.monotonic() - started
        return math.nan if loss is None else loss / tokens

    @property
    def _epoch(self) -> float:
        return self.record.steps / self.batches.per_epoch

    def _report(self, loss: float) -> None:
        left, later_members = self.pace.seconds_left(), self.run.folder.config.ensemble - self.member
        left += later_members * (self.pace.elapsed + left)
        self.run.on_step(Status(self.member, self.record, self._epoch, loss, left))

    def _validate(self, allowed_seconds: float = math.inf) -> None:
        self._check_finite()
        started = self.pace.elapsed
        translator = self._translator(for_inference(self.learner.master, self.run.hardware))
        loss, bleu, lines = self.validator.measure(translator, allowed_seconds, self.pace.validation_seconds())
        result = Validation(
            step=self.record.steps,
            epoch=self._epoch,
            seconds=self.pace.elapsed,
            loss=loss,
            bleu=bleu,
            lines=lines,
            seconds_taken=self.pace.elapsed - started,
        )
        self.record.validations.append(result)
        if self.record.best is result:
            save_tensors(self.run.folder.weights_path(self.member), self.learner.weights)
        total = len(self.run.data.validation)
        sample = f" (on the {lines} of {total} lines that there was time for)" if lines < total else ""
        log.info(f"member {self.member}, epoch {result.epoch:.2f}: validation loss {loss:.3f}, BLEU {bleu:.2f}{sample}")

    def _translator(self, network: Seq2Seq) -> Translator:
        return Translator(network, self.run.data.codec, self.run.hardware.device, self.run.workers)

    def _save_state(self) -> None:
        self._check_finite()
        started = self.record.seconds = self.pace.elapsed
        if not self.record.validations:  # so that the folder can translate already
            save_tensors(self.run.folder.weights_path(self.member), self.learner.weights)
        path = self.run.folder.state_path(self.member)
        path.parent.mkdir(exist_ok=True)
        save_tensors(path, self.learner.state(), {"record": self.record.model_dump_json()})
        taken = self.pace.elapsed - started
        self._next_save = self.pace.elapsed + max(SAVE_SECONDS, 100 * taken)  # 1% of the time at most

    def _resume(self) -> Record:
        path = self.run.folder.state_path(self.member)
        if not path.exists():
            return Record()
        with reading(path, SafetensorError, RuntimeError), safe_open(path, "pt") as file:
            self.learner.restore(file.get_tensors())
            record = Record.model_validate_json(file.metadata()["record"])
        log.info(f"member {self.member}: resuming at step {record.steps}")
        return record

    def _check_finite(self) -> None:
        """Nothing is saved from weights that give a non-finite loss, on the last batch or on a validation pair."""
        source, target = self.run.data.validation[0]
        finite = all(self.run.workers.map(lambda weight: bool(weight.isfinite().all()), self.learner.weights.values()))
        if not finite or not math.isfinite(self._translator(self.learner.network).score([source], [target])[0]):
            raise self._diverged()

    def _diverged(self) -> NmtkitError:
        return NmtkitError(
            f"member {self.member} diverged by step {self.record.steps}: its loss is not finite. Any weights in "
            f"{self.run.folder.path} are from before that. Lower training.learning_rate, and train again with --force."
        )
