"""A large input, shared out among processes.

Reading and writing text is a fifth of a small model's work, and holds Python's lock. So threads cannot fill the cores.
"""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from nmtkit.backends.onnx_predictor import OnnxPredictor
from nmtkit.backends.workers import Workers
from nmtkit.inference.engine import Engine

MAX_MODEL_BYTES = 100_000_000  # Each process packs its own copy, and a larger model spends little time in Python.

Result = TypeVar("Result")


@contextmanager
def shared_out(
    engine: Engine, work: Callable[..., list[Result]], least_rows: int
) -> Iterator[Callable[..., list[Result]]]:
    """Give a function that does what `work` does. Its arguments are columns of one length, and the first has sources.

    It gives each process a stretch of the rows, if there are `least_rows` for each of two or more.
    """
    sizes = [member.size if isinstance(member, OnnxPredictor) else np.inf for member in engine.members]
    count = engine.workers.count if sys.platform == "linux" and sum(sizes) <= MAX_MODEL_BYTES else 1

    def in_child(columns: list[Sequence[Any]]) -> tuple[list[Result], list[logging.LogRecord]]:
        if engine.workers.count > 1:
            engine.workers = Workers(1)
        from logging.handlers import BufferingHandler

        kept = BufferingHandler(sys.maxsize)  # The parent logs these, since its handlers may keep them in memory.
        logger = logging.getLogger("nmtkit")
        logger.handlers = [kept]
        logger.propagate = False
        return work(*columns), kept.buffer

    @cache
    def start() -> Any:
        from nmtkit.backends.processes import can_fork, forked

        return stack.enter_context(forked(in_child, count, patient=False)) if can_fork() else None

    def share(*columns: Sequence[Any]) -> list[Result]:
        parts = min(count, len(columns[0]) // least_rows)
        if parts < 2 or not (submit := start()):
            return work(*columns)
        ends = np.cumsum([1 + len(source) for source in columns[0]])
        bounds = sorted({0, *ends.searchsorted(ends[-1] * np.arange(1, parts + 1) // parts, "right").tolist()})
        results: list[Result] = []
        for future in [submit([column[a:b] for column in columns]) for a, b in pairwise(bounds)]:
            some, records = future.result()
            results += some
            for record in records:
                logging.getLogger(record.name).handle(record)
        return results

    with ExitStack() as stack:
        yield share
