"""Progress: a bar on a terminal, an occasional plain line elsewhere, and curves for TensorBoard."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from nmtkit.cli.streams import log
from nmtkit.errors import needing
from nmtkit.storage.record import TrainingRecord

FIRST_LINE_SECONDS = 5
LINE_SECONDS = 30


@contextmanager
def showing_progress() -> Iterator[Callable[[str, float], None]]:
    """Give a function of what to say, and of the fraction that is done."""
    on_terminal = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
    next_line = time.monotonic() + FIRST_LINE_SECONDS

    def show(text: str, done: float) -> None:
        nonlocal next_line
        if on_terminal:
            bar.set_description_str(text, refresh=False)
            bar.update(done - bar.n)
        elif time.monotonic() >= next_line:
            next_line = time.monotonic() + LINE_SECONDS
            log.info(text)

    layout = "{percentage:3.0f}%|{bar}| {desc}"
    tqdm.monitor_interval = 0  # Its thread would be in the way of forking.
    with (
        tqdm(total=1, bar_format=layout, miniters=0, leave=False, disable=not on_terminal) as bar,
        logging_redirect_tqdm(),
    ):
        yield show


@contextmanager
def logging_curves(folder: Path | None) -> Iterator[Callable[[int, TrainingRecord], None]]:
    """Give a function that writes what is new in a member's record."""
    if folder is None:
        yield lambda *_: None
        return
    with needing("tensorboard"):
        from tensorboardX import SummaryWriter
    written: dict[int, tuple[int, int]] = {}

    def write(member: int, record: TrainingRecord) -> None:
        losses, validations = written.get(member, (0, 0))
        for step, loss in record.losses[losses:]:
            writer.add_scalar(f"member-{member}/training_loss", loss, step)
        for each in record.validations[validations:]:
            writer.add_scalar(f"member-{member}/validation_loss", each.loss, each.step)
            writer.add_scalar(f"member-{member}/validation_bleu", each.bleu, each.step)
        written[member] = len(record.losses), len(record.validations)

    with closing(SummaryWriter(str(folder), flush_secs=10)) as writer:
        yield write
