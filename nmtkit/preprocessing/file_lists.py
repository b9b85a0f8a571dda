"""A list of files, one on each line."""

from pathlib import Path
from typing import NamedTuple

from nmtkit.errors import NmtkitError
from nmtkit.formats.lines import TextFile

SOUND_SUFFIXES = frozenset({".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".sph"})


class ListedFile(NamedTuple):
    path: Path
    place: str  # It names the line of the list.

    def unreadable(self, kind: str, error: Exception) -> NmtkitError:
        reason = getattr(error, "strerror", None) or getattr(error, "error_string", None) or error
        return NmtkitError(f"{self.place}: cannot read {self.path} as {kind} ({reason}). Replace it, or drop the line.")


def read_paths(file: TextFile) -> list[ListedFile]:
    """Read paths relative to the working folder, or else to the list's.

    A missing file is found before any work is done.
    """
    lines = [line.strip() for line in file]
    listed = []
    while lines and not lines[-1]:
        lines.pop()
    for number, line in enumerate(lines, 1):
        name = line.strip('"')  # Windows' "Copy as path" adds quotes.
        found = next(filter(Path.is_file, (Path(name), Path(file.path).parent / name)), None)
        if found is None:
            raise NmtkitError(f"{file}, line {number}: there is no file {line!r}. Give a path on each line.")
        listed.append(ListedFile(found, f"{file}, line {number}"))
    if not listed:
        raise NmtkitError(f"{file} is empty. Give the path of an image or a recording on each line.")
    return listed
