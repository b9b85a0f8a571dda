"""One member's network and its way through the data. Every rank has a copy, and takes the same steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Event, Lock

import numpy as np
import torch
from torch import Tensor

from nmtkit.backends.devices import Hardware, Stopped, Workers
from nmtkit.config.settings import Config
from nmtkit.errors import NmtkitError
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.storage.prepared import PreparedData
from nmtkit.training.augmentation import Augmenter
from nmtkit.training.batches import TrainingBatches
from nmtkit.training.copy_lessons import with_copy_lessons
from nmtkit.training.learner import Learner
from nmtkit.training.memory import tokens_that_fit
from nmtkit.training.objective import Pair
from nmtkit.training.ranks import LostContact, Ranks
from nmtkit.training.sampling import VocabularySampler
from nmtkit.training.schedule import Rates

ALIGNING_STEPS = 1000  # unlike processors round differently, so the ranks' weights would drift apart

_seeding = Lock()  # torch draws first weights from one generator for the whole process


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
            network = Seq2Seq.for_codec(config.model, data.codec)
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
        if training.copy_lessons and data.codec.takes_copy_lessons and not augmenter.pipeline.numbered:
            pairs = with_copy_lessons(pairs, data.codec, training.copy_lessons, [*self._seed, number, 0, 1])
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
