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
from nmtkit.training.learner import Learner
from nmtkit.training.record import Record, Validation
from nmtkit.training.schedule import dropout_rate, rate_factor
from nmtkit.training.validation import Validator
from nmtkit.translator import Translator

log = logging.getLogger(__name__)

SAVE_SECONDS = 30
MAX_BAD_STEPS = 10
# Under a time budget:
SEARCH_COST = 2.5  # of validating a token, against training on one; a guess until a validation has been timed
INTERIM_SHARE = 0.03  # of the time, at most, goes to validations before the last
FINAL_SHARE = 0.2  # is set aside, at most, for the last
GRACE = 0.06  # by which the last may overrun before it is cut short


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
    on_step: Callable[[Status], None]
    stop: Event


class MemberTraining:
    def __init__(self, run: Run, member: int, started: float, seconds: float | None) -> None:
        """`seconds` is the member's share of a time budget. Its clock runs from `started`, on `time.monotonic`."""
        self.run, self.member, self.time_limit = run, member, seconds
        self.config = run.folder.config.training
        self.seed = [run.folder.config.seed, member]
        torch.manual_seed(np.random.SeedSequence(self.seed).generate_state(1)[0])
        network = run.folder.new_network()
        network.initialize()
        self.learner = Learner(network, self.config, run.hardware, run.workers)
        self.batches = TrainingBatches(
            run.data.source.lengths, run.data.target.lengths, self.config.batch_size, self.config.batch_unit, self.seed
        )
        budget = run.folder.config.budget
        epoch_steps = math.ceil(budget.epochs * self.batches.per_epoch) if budget.epochs else math.inf
        self.step_limit = min(budget.steps or math.inf, epoch_steps)
        translator = Translator(self.learner.network, run.data.codec, run.hardware.device, run.workers)
        self.validator = Validator(translator, run.data.validation)
        self.record = self._resume()
        self._clock_zero = started - self.record.seconds
        self._next_save = self._elapsed + SAVE_SECONDS
        self._bad_steps = 0

    def train(self) -> Record:
        """Train to the end of the budget. If told to stop, save the state and raise KeyboardInterrupt."""
        record = self.record
        for rows in self.batches.from_step(record.steps):
            before = record.progress
            loss = self._step(rows)
            record.progress = max(before, self._progress())
            self.run.on_step(Status(self.member, record, self._epoch, loss, self._seconds_left()))
            if record.progress >= 1:
                break
            if self._validation_due(before):
                self._validate()
            if self.run.stop.is_set():
                self._save_state()
                raise KeyboardInterrupt
            if self._elapsed >= self._next_save:
                self._save_state()
        # Only a lone validation may be cut short: scores on different lines could not be compared.
        limit = None if record.validations else self.time_limit
        self._validate(deadline=self._clock_zero + (1 + GRACE) * limit if limit else None)
        record.seconds = self._elapsed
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
    def _elapsed(self) -> float:
        return time.monotonic() - self._clock_zero

    @property
    def _epoch(self) -> float:
        return self.record.steps / self.batches.per_epoch

    def _progress(self) -> float:
        by_steps = self.record.steps / self.step_limit
        if self.time_limit is None:
            return by_steps
        reserved = min(self._validation_seconds(), FINAL_SHARE * self.time_limit)
        left = max(0.0, self.time_limit - reserved - self._elapsed)
        return max(by_steps, self.record.step_seconds / (self.record.step_seconds + left))

    def _seconds_left(self) -> float:
        later_members = self.run.folder.config.ensemble - self.member
        left = self.record.step_seconds * max(0.0, 1 / self.record.progress - 1) + self._validation_seconds()
        return left + later_members * (self._elapsed + left)

    def _validation_seconds(self) -> float:
        if self.record.validations:
            return self.record.validations[-1].seconds_taken
        return SEARCH_COST * sum(self.validator.lengths) / self.record.tokens_per_second

    def _validation_due(self, progress_before: float) -> bool:
        """At even shares of the budget. Under a time budget, only the last few that it can afford: the best is late."""
        count = self.config.validations
        reached = math.floor(self.record.progress * count)
        if reached == math.floor(progress_before * count):
            return False
        if self.time_limit is None:
            return True
        spent = sum(validation.seconds_taken for validation in self.record.validations)
        return spent + (count - reached) * self._validation_seconds() <= INTERIM_SHARE * self.time_limit

    def _validate(self, deadline: float | None = None) -> None:
        self._check_finite()
        started = self._elapsed
        loss, bleu, lines = self.validator.measure(deadline)
        result = Validation(
            step=self.record.steps,
            epoch=self._epoch,
            seconds=self._elapsed,
            loss=loss,
            bleu=bleu,
            lines=lines,
            seconds_taken=self._elapsed - started,
        )
        self.record.validations.append(result)
        if self.record.best is result:
            save_tensors(self.run.folder.weights_path(self.member), self.learner.weights)
        total = len(self.run.data.validation)
        sample = f" (on the {lines} of {total} lines that there was time for)" if lines < total else ""
        log.info(f"member {self.member}, epoch {result.epoch:.2f}: validation loss {loss:.3f}, BLEU {bleu:.2f}{sample}")

    def _save_state(self) -> None:
        self._check_finite()
        started = self.record.seconds = self._elapsed
        if not self.record.validations:  # so that the folder can translate already
            save_tensors(self.run.folder.weights_path(self.member), self.learner.weights)
        path = self.run.folder.state_path(self.member)
        path.parent.mkdir(exist_ok=True)
        save_tensors(path, self.learner.state(), {"record": self.record.model_dump_json()})
        self._next_save = self._elapsed + max(SAVE_SECONDS, 100 * (self._elapsed - started))  # 1% of the time at most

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
        if not finite or not math.isfinite(self.validator.translator.score([source], [target])[0]):
            raise self._diverged()

    def _diverged(self) -> NmtkitError:
        return NmtkitError(
            f"member {self.member} diverged by step {self.record.steps}: its loss is not finite. Any weights in "
            f"{self.run.folder.path} are from before that. Lower training.learning_rate, and train again with --force."
        )
