"""Progress: a bar on a terminal, and an occasional plain line elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from nmtkit.cli.streams import log

FIRST_LINE_SECONDS, LINE_SECONDS = 5, 30


@contextmanager
def showing_progress() -> Iterator[Callable[[str, float], None]]:
    """Give a function of what to say, and of the share that is done."""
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
    tqdm.monitor_interval = 0  # its thread would be in the way of forking
    with (
        tqdm(total=1, bar_format=layout, miniters=0, leave=False, disable=not on_terminal) as bar,
        logging_redirect_tqdm(),
    ):
        yield show
