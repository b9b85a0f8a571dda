"""A thread for each core, each running whole kernels by itself."""

import copy
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import TypeVar

from nmtkit.errors import NmtkitError

Job = TypeVar("Job")
Result = TypeVar("Result")


class Stopped(KeyboardInterrupt):
    """Work was stopped on request, at a point where all is in order."""


class Workers:
    """An LSTM's kernels are too small to share out well, and OpenMP's teams stall whenever another process runs.

    Kernels release Python's lock, so threads run side by side on one copy of the weights.
    """

    def __init__(self, count: int, start: Callable[[], None] | None = None, on_gpu: bool = False) -> None:
        """Each thread first calls `start`."""
        self.count = count
        self.on_gpu = on_gpu
        self._start = start
        self._pools = {os.getpid(): self._new_pool()}  # A forked child inherits a pool, but none of its threads.
        self._stop: Event | None = None

    def until(self, stop: Event | None) -> "Workers":
        """Give the same threads, which take no further job once `stop` is set."""
        workers = copy.copy(self)
        workers._stop = stop
        return workers

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
        """Give results in the order of the jobs. Put the longest jobs first, so that the workers finish together."""

        def unless_stopped(job: Job) -> Result:
            if self._stop and self._stop.is_set():
                raise Stopped
            return work(job)

        if os.getpid() not in self._pools:
            if self.on_gpu:
                raise NmtkitError("a forked process cannot use its parent's GPU. Start processes by `spawn`.")
            self._pools.setdefault(os.getpid(), self._new_pool())
        return list(self._pools[os.getpid()].map(unless_stopped, jobs))

    def _new_pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.count, "nmtkit", self._start)
