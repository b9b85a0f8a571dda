"""Reading lines of text. Only LF ends a line, so that parallel files stay aligned."""

import codecs
import queue
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, zip_longest
from os import PathLike

import webencodings
from xopen import xopen

from nmtkit.errors import NmtkitError

STANDARD_INPUT = "-"
BLOCK_BYTES = 1 << 16
PATIENCE_SECONDS = 0.01  # how long a window waits for more lines


@dataclass(frozen=True)
class TextFile:
    """A file, pipe or standard input, maybe compressed. Iterating it gives its lines, without their endings."""

    path: str | PathLike[str]
    encoding: str = "utf-8"

    def __str__(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else str(self.path)

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self._blocks())

    def windows(self, size: int) -> Iterator[list[str]]:
        """Lines in groups: about `size` from a fast stream, and whatever has arrived from a slow one."""
        arrived: queue.Queue[list[str] | Exception | None] = queue.Queue(maxsize=64)

        def read_ahead() -> None:
            try:
                for block in self._blocks():
                    arrived.put(block)
                arrived.put(None)
            except Exception as error:
                arrived.put(error)

        threading.Thread(target=read_ahead, daemon=True).start()
        item = arrived.get()
        while isinstance(item, list):
            window, item = item, []
            deadline = time.monotonic() + PATIENCE_SECONDS
            with suppress(queue.Empty):
                while len(window) < size:
                    item = arrived.get(timeout=max(0.0, deadline - time.monotonic()))
                    if not isinstance(item, list):
                        break
                    window += item
            yield window
            if isinstance(item, list):
                item = arrived.get()
        if item:
            raise item

    def _blocks(self) -> Iterator[list[str]]:
        """The lines that each read completes."""
        codec = webencodings.Encoding(self.encoding, codecs.lookup(self.encoding))
        lines_read = 0
        unfinished: list[str] = []
        try:
            for text in webencodings.iter_decode(self._bytes(), codec, errors="strict")[0]:
                if "\0" in text:
                    raise self._not_text(lines_read, text[: text.index("\0")], "a NUL character")
                *lines, rest = text.split("\n")
                if lines:
                    lines[0] = "".join([*unfinished, lines[0]])
                    unfinished = []
                    lines_read += len(lines)
                    yield [line.removesuffix("\r") for line in lines]
                unfinished.append(rest)
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(error.encoding, "replace")
            raise self._not_text(lines_read, before, f"bytes that are not {self.encoding}") from None
        if last := "".join(unfinished):
            yield [last.removesuffix("\r")]

    def _bytes(self) -> Iterator[bytes]:
        # Descriptor 0, not sys.stdin: Python aborts at exit if a thread is still reading the latter.
        piped = self.path == STANDARD_INPUT
        try:
            with open(0 if piped else self.path, "rb", closefd=not piped) as raw, xopen(raw, "rb", threads=0) as file:
                while block := file.read1(BLOCK_BYTES):  # type: ignore[attr-defined]
                    yield block
        except Exception as error:  # each decompressor that xopen may pick has an error type of its own
            reason = getattr(error, "strerror", None) or f"the compressed data is damaged ({error})"
            raise NmtkitError(f"cannot read {self}: {reason}. Check the path and the file.") from None

    def _not_text(self, lines_read: int, text_before: str, what: str) -> NmtkitError:
        line = lines_read + text_before.count("\n") + 1
        return NmtkitError(
            f"{self}, line {line}: {what}. Save the file as UTF-8, or name its encoding with --encoding."
        )


def aligned_lines(*files: TextFile) -> Iterator[tuple[str, ...]]:
    """Line 1 of every file, then line 2, and so on. The files must be of one length, and not empty."""
    counts = [0] * len(files)
    rows: Iterable[tuple[str, ...]] = zip_longest(*files)
    complete = 0
    for row in rows:
        if None in row:
            counts = [count + (line is not None) for count, line in zip(counts, row, strict=True)]
        else:
            complete += 1
            yield row
    for file, extra in zip(files, counts, strict=True):
        if complete + extra == 0:
            raise NmtkitError(f"{file} is empty. Give a file with one sentence on each line.")
    if any(counts):
        lengths = " but ".join(
            f"{file} has {complete + extra} lines" for file, extra in zip(files, counts, strict=True)
        )
        raise NmtkitError(f"{lengths}. Line N of each must belong to the same sentence.")
