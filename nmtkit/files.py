"""Reading lines of text. Only LF ends a line, so that parallel files stay aligned."""

import codecs
import os
import queue
import stat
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

FilePath = str | PathLike[str]
Files = FilePath | tuple[FilePath, FilePath]  # parallel text: both sides in one file, or a file for each

STANDARD_INPUT = "-"
BLOCK_BYTES = 1 << 16
MAX_LINE_CHARACTERS = 10_000_000
PATIENCE_SECONDS = 0.01  # how long a window waits for more lines


@dataclass(frozen=True)
class TextFile:
    """A file, pipe or standard input, maybe compressed. Iterating it gives its lines, without their endings."""

    path: FilePath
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
        lines_read, unfinished, length = 0, list[str](), 0
        try:
            for text in self._decoded():
                if "\0" in text:
                    raise self._not_text(lines_read, text[: text.index("\0")], "a NUL character")
                *lines, rest = text.split("\n")
                if lines:
                    lines[0] = "".join([*unfinished, lines[0]])
                    unfinished, length = [], 0
                    lines_read += len(lines)
                    yield [_bare(line) for line in lines]
                unfinished.append(rest)
                if (length := length + len(rest)) > MAX_LINE_CHARACTERS:
                    raise NmtkitError(
                        f"{self}, line {lines_read + 1}: over {MAX_LINE_CHARACTERS:,} characters with no line feed. "
                        "Break it into lines that end in LF or CRLF."
                    )
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(error.encoding, "replace")
            raise self._not_text(lines_read, before, f"bytes that are not {self.encoding}") from None
        if last := "".join(unfinished):
            if not lines_read and "\r" in last.rstrip():
                raise NmtkitError(f"{self}: its lines end in CR alone, as on an old Mac. Save it with LF or CRLF.")
            yield [_bare(last)]

    def _decoded(self) -> Iterator[str]:
        codec = webencodings.Encoding(self.encoding, codecs.lookup(self.encoding))
        decoder = webencodings.IncrementalDecoder(codec, errors="strict")
        for block in self._bytes():
            # It waits for three bytes, in case they are a byte-order mark. A short first line must not wait.
            yield decoder.decode(block, final=decoder.encoding is None and len(block) < 3 and self._is_line(block))
        yield decoder.decode(b"", final=True)

    def _is_line(self, block: bytes) -> bool:
        return self.encoding == "utf-8" and block.endswith(b"\n")

    def _bytes(self) -> Iterator[bytes]:
        # Descriptor 0, not sys.stdin: Python aborts at exit if a thread is still reading the latter.
        piped = self.path == STANDARD_INPUT
        try:
            with open(0 if piped else self.path, "rb", closefd=not piped) as raw, xopen(raw, "rb", threads=0) as file:
                if _is_standard_output(raw.fileno()):
                    raise NmtkitError(f"{self} is also where the results go. Send them to another file.")
                while block := file.read1(BLOCK_BYTES):  # type: ignore[attr-defined]
                    yield block
        except NmtkitError:
            raise
        except Exception as error:  # each decompressor that xopen may pick has an error type of its own
            reason = getattr(error, "strerror", None) or f"the compressed data is damaged ({error})"
            raise NmtkitError(f"cannot read {self}: {reason}. Check the path and the file.") from None

    def _not_text(self, lines_read: int, text_before: str, what: str) -> NmtkitError:
        line = lines_read + text_before.count("\n") + 1
        return NmtkitError(
            f"{self}, line {line}: {what}. Save the file as UTF-8, or name its encoding with --encoding."
        )


def _bare(line: str) -> str:
    return line.rstrip("\r").removeprefix("\ufeff")  # `cat` leaves the byte-order marks of the files that it joins


def _is_standard_output(descriptor: int) -> bool:
    with suppress(OSError):
        return stat.S_ISREG(os.fstat(descriptor).st_mode) and os.path.sameopenfile(descriptor, 1)
    return False


def aligned_lines(*files: Iterable[str]) -> Iterator[tuple[str, ...]]:
    """Line 1 of every file, then line 2, and so on. They must be of one length, but for blank lines at the end."""
    rows: Iterator[tuple[str, ...]] = zip_longest(*files)
    complete = 0
    for row in rows:
        if None in row:
            break
        complete += 1
        yield row
    else:
        row = ()
    counts, surplus = [complete] * len(files), False
    for rest in chain([row], rows):
        for place, line in enumerate(rest):
            counts[place] += line is not None
            surplus = surplus or bool(line and line.strip())
    for file, count in zip(files, counts, strict=True):
        if count == 0:
            raise NmtkitError(f"{file} is empty. Give a file with one sentence on each line.")
    if surplus:
        lengths = " but ".join(f"{file} has {count} lines" for file, count in zip(files, counts, strict=True))
        raise NmtkitError(f"{lengths}. Line N of each must belong to the same sentence.")
