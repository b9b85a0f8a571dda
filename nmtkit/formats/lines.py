"""Reading lines of text. In a file that has LFs nothing else ends a line, so that parallel files stay aligned."""

import codecs
import io
import os
import queue
import re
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
Files = FilePath | tuple[FilePath, FilePath]  # Parallel text has both sides in one file, or a file for each.

STANDARD_INPUT = "-"
BLOCK_BYTES = 1 << 16
MAX_LINE_CHARACTERS = 10_000_000
PATIENCE_SECONDS = 0.01  # A window waits this long for more lines.
OPENING_BYTES = 200  # This is enough for an XML declaration.

_DECLARATION = re.compile(rb"""\s*<\?xml\s[^>]*encoding\s*=\s*["']([\w.:-]+)""")
_NOT_TEXT = {
    rb"PK\x03\x04.{26}(?:\[Content_Types]|_rels/|docProps/|xl/|mimetype)": (
        "an xlsx workbook or another office document. Save it as CSV or plain text"
    ),
    rb"PK\x03\x04": "a zip archive, or an xlsx workbook. Unzip it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "an xls workbook or another office document. Save it as CSV or plain text",
    rb"%PDF-\d": "a PDF. Extract its text",
    rb"PAR1\x15": "a Parquet table. Convert it to JSON Lines",
    rb"\x93NUMPY": "a NumPy array. Give text",
}

# Bytes that cannot be decoded become NUL, which is no text either, so one check finds the line of both.
codecs.register_error("nul", lambda error: ("\0", error.end))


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
        """Give lines in groups: about `size` from a fast stream, and whatever has arrived from a slow one."""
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
            window = item
            item = []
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
        """Give the lines that each read completes."""
        lines_read = 0
        unfinished = list[str]()
        length = 0
        for text in _with_line_feeds(self._decoded()):
            if "\0" in text:
                line = lines_read + text.count("\n", 0, text.index("\0")) + 1
                raise NmtkitError(
                    f"{self}, line {line}: bytes that are not {self.encoding} text. "
                    "Save the file as UTF-8, or name its encoding with --encoding."
                )
            *lines, rest = text.split("\n")
            if lines:
                lines[0] = "".join([*unfinished, lines[0]])
                unfinished = []
                length = 0
                lines_read += len(lines)
                yield [_bare(line) for line in lines]
            unfinished.append(rest)
            if (length := length + len(rest)) > MAX_LINE_CHARACTERS:
                raise NmtkitError(
                    f"{self}, line {lines_read + 1}: over {MAX_LINE_CHARACTERS:,} characters with no line feed. "
                    "Break it into lines that end in LF or CRLF."
                )
        if last := "".join(unfinished):
            yield [_bare(last)]

    def _decoded(self) -> Iterator[str]:
        opening = b""
        blocks = self._bytes()
        while b"\n" not in opening and len(opening) < OPENING_BYTES and (block := next(blocks, b"")):
            opening += block
        for signature, description in _NOT_TEXT.items():
            if re.match(signature, opening, re.DOTALL):
                raise NmtkitError(f"{self} is {description}.")
        decoder = webencodings.IncrementalDecoder(self._codec(opening), errors="nul")
        # It waits for three bytes, in case they are a byte-order mark. A short first line must not wait.
        yield decoder.decode(opening, final=len(opening) < 3 and self.encoding == "utf-8")
        yield from map(decoder.decode, blocks)
        yield decoder.decode(b"", final=True)

    def _codec(self, opening: bytes) -> webencodings.Encoding:
        """Choose the encoding of text with no byte-order mark: the user's choice, or else what an XML file declares."""
        name = self.encoding
        if name == "utf-8" and (declared := _DECLARATION.match(opening.replace(b"\0", b""))):
            name = declared[1].decode().lower()
            if name.startswith("utf"):  # Its bytes tell which: a converted file often keeps its old declaration.
                name = {b"<\0": "utf-16-le", b"\0<": "utf-16-be"}.get(opening[:2], "utf-8")
        try:
            "text".encode(name)
        except (LookupError, ValueError):
            raise NmtkitError(f"{self}: unknown encoding {name!r}. Save it as UTF-8, or give --encoding.") from None
        return webencodings.Encoding(name, codecs.lookup(name))

    def _bytes(self) -> Iterator[bytes]:
        # Descriptor 0 is used because Python aborts at exit if a thread is still reading `sys.stdin`.
        piped = self.path == STANDARD_INPUT
        try:
            with open(0 if piped else self.path, "rb", closefd=not piped) as raw, xopen(raw, "rb", threads=0) as file:
                if _is_standard_output(raw.fileno()):
                    raise NmtkitError(f"{self} is also where the results go. Send them to another file.")
                while block := file.read1(BLOCK_BYTES):  # type: ignore[attr-defined]
                    yield block
        except NmtkitError:
            raise
        except Exception as error:  # Each decompressor that xopen may pick has an error type of its own.
            reason = getattr(error, "strerror", None) or f"the compressed data is damaged ({error})"
            raise NmtkitError(f"cannot read {self}: {reason}. Check the path and the file.") from None


def _with_line_feeds(texts: Iterator[str]) -> Iterator[str]:
    """Bare CRs end lines, as on an old Mac, in text that has no LF but perhaps a last one."""
    opening = ""
    for text in texts:
        opening += text
        first, feed, rest = opening.partition("\n")
        if rest or (feed and "\r" not in first.rstrip("\r")):
            yield from chain([opening], texts)
            return
        if len(opening) > MAX_LINE_CHARACTERS:
            break
    decoder = io.IncrementalNewlineDecoder(None, translate=True)
    yield from map(decoder.decode, chain([opening], texts))
    yield decoder.decode("", final=True)


def _bare(line: str) -> str:
    return line.rstrip("\r").removeprefix("\ufeff")  # `cat` leaves the byte-order marks of the files that it joins.


def _is_standard_output(descriptor: int) -> bool:
    with suppress(OSError):
        return stat.S_ISREG(os.fstat(descriptor).st_mode) and os.path.sameopenfile(descriptor, 1)
    return False


def aligned_lines(*files: Iterable[str]) -> Iterator[tuple[str, ...]]:
    """Give line 1 of every file, then line 2, and so on. They must be of one length, but for blank lines at the end."""
    rows: Iterator[tuple[str, ...]] = zip_longest(*files)
    complete = 0
    for row in rows:
        if None in row:
            break
        complete += 1
        yield row
    else:
        row = ()
    counts = [complete] * len(files)
    surplus = False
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
