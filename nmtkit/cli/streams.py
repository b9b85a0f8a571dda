"""Results go to standard output; everything else goes to standard error."""

import logging
import sys
from collections.abc import Iterable

from nmtkit.errors import NmtkitError

log = logging.getLogger("nmtkit")


def print_lines(lines: Iterable[str]) -> None:
    """Print as UTF-8 whatever the locale, and at once, since a program may be waiting for the answer."""
    content = "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise NmtkitError(f"cannot write the results: {error.strerror}. What was written is incomplete.") from None


def start_logging(quiet: bool) -> None:
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.WARNING if quiet else logging.INFO)
