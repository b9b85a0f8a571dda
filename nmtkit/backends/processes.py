"""Python work on all cores, in order, with few jobs in flight."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from nmtkit.errors import NmtkitError
from nmtkit.formats.records import peek

MAX_PROCESSES = 8  # The one that reads cannot feed more.

Job = TypeVar("Job")
Result = TypeVar("Result")

_work: Callable[[Any], Any]  # It is set only in a worker.


def in_processes(work: Callable[[Job], Result], jobs: Iterable[Job], cores: int) -> Iterator[Result]:
    """Workers are forked: `work` may be any closure, and a user's script needs no guard for `__main__`."""
    count = min(cores, MAX_PROCESSES)
    first, jobs = peek(iter(jobs), count)
    if len(first) < 2 or not can_fork():
        yield from map(work, jobs)
        return
    pending: deque[Future[Result]] = deque()
    with forked(work, len(first)) as submit:
        for job in jobs:
            pending.append(submit(job))
            if len(pending) > 2 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def can_fork() -> bool:
    """A worker of multiprocessing.Pool is a daemon, which may have no children."""
    return "fork" in multiprocessing.get_all_start_methods() and not multiprocessing.current_process().daemon


@contextmanager
def forked(
    work: Callable[[Job], Result], count: int, patient: bool = True
) -> Iterator[Callable[[Job], Future[Result]]]:
    """Give a function that hands a job to one of `count` processes. They are forked at its first call.

    Jobs that write files need a `patient` caller, who waits for them even when it is interrupted.
    """
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start_worker, (work,))
    try:
        yield lambda job: pool.submit(_do, job)
    except BrokenProcessPool:
        raise NmtkitError("a worker was killed, perhaps for lack of memory. Try again, with fewer --threads.") from None
    finally:
        pool.shutdown(wait=patient or not sys.exception(), cancel_futures=True)


def _start_worker(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _do(job: Any) -> Any:
    return _work(job)
