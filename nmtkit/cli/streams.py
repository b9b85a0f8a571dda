"""Results go to standard output; everything else goes to standard error."""

import logging
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from nmtkit.errors import NmtkitError

if TYPE_CHECKING:
    from nmtkit.formats.arrays import ArrayFile
    from nmtkit.formats.segments import Segments
    from nmtkit.inference.translator import Translator

log = logging.getLogger("nmtkit")

WINDOW_LINES = 4000  # sorted by length together


def open_source(path: str, encoding: str, translator: "Translator") -> "Segments | ArrayFile":
    """Text or arrays, whichever the model reads."""
    from nmtkit.formats.arrays import ArrayFile, is_array_file

    if width := translator.processor.settings.source_features:
        return ArrayFile(path, width)
    if is_array_file(path):
        raise NmtkitError(f"{path} holds arrays, but the model reads text. Choose another --model.")
    return open_text(path, encoding)


def open_text(path: str, encoding: str) -> "Segments":
    from nmtkit.formats.lines import STANDARD_INPUT, TextFile
    from nmtkit.formats.markup import SOURCE
    from nmtkit.formats.segments import Segments

    if path == STANDARD_INPUT and os.isatty(0):
        log.info("waiting for input: type a line and press Enter; Ctrl-D ends")
    return Segments(TextFile(path, encoding), SOURCE)


def print_lines(lines: Iterable[str]) -> None:
    """As UTF-8 whatever the locale, and at once, for a program that waits for the answer."""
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
