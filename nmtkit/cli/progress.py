"""Training's progress: a bar on a terminal, and an occasional plain line elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from nmtkit.cli.streams import log
from nmtkit.training.member import Status

FIRST_LINE_SECONDS, LINE_SECONDS = 5, 30


@contextmanager
def training_progress(members: int) -> Iterator[Callable[[Status], None]]:
    on_terminal = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
    next_line = time.monotonic() + FIRST_LINE_SECONDS

    def show(status: Status) -> None:
        nonlocal next_line
        text = (
            f"member {status.member}/{members}, epoch {status.epoch:.2f}, loss {status.loss:.2f}, "
            f"{status.record.tokens_per_second:,.0f} tokens/s, {tqdm.format_interval(status.seconds_left)} left"
        )
        if on_terminal:
            bar.set_description_str(text, refresh=False)
            bar.update((status.member - 1 + min(1.0, status.record.progress)) / members - bar.n)
        elif time.monotonic() >= next_line:
            next_line = time.monotonic() + LINE_SECONDS
            log.info(text)

    layout = "{percentage:3.0f}%|{bar}| {desc}"
    with (
        tqdm(total=1, bar_format=layout, miniters=0, leave=False, disable=not on_terminal) as bar,
        logging_redirect_tqdm(),
    ):
        yield show
