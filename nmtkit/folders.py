"""Stored folders: they carry a format version, and appear whole or not at all."""

import json
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from boltons.fileutils import atomic_save

from nmtkit.errors import NmtkitError

MANIFEST = "manifest.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class FolderKind:
    name: str
    command: str  # the one that makes it
    contents: tuple[str, ...]  # glob patterns; anything else in the folder is the user's

    def check(self, folder: Path) -> None:
        """Refuse a folder that is not of this kind, or that a later release wrote."""
        if not (folder / MANIFEST).is_file():
            cause = f"it has no {MANIFEST}" if folder.exists() else "it does not exist"
            raise NmtkitError(f"{folder} is not a {self.name} folder: {cause}. `nmtkit {self.command}` makes one.")
        with reading(folder / MANIFEST) as path:
            manifest = json.loads(path.read_bytes())
            kind, version = manifest["kind"], int(manifest["format_version"])
        if kind != self.name:
            raise NmtkitError(f"{folder} is a {kind} folder, not a {self.name} one. `nmtkit {self.command}` makes one.")
        if version > FORMAT_VERSION:
            raise NmtkitError(f"{folder} has format {version}; this release reads {FORMAT_VERSION}. Upgrade nmtkit.")

    def check_vacant(self, folder: Path, force: bool) -> None:
        """Refuse to replace anything unless asked to, and ever to replace what nmtkit did not make."""
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            return
        try:
            self.check(folder)
        except NmtkitError:
            raise NmtkitError(f"{folder} exists and is not a {self.name} folder. Choose another --out.") from None
        if not force:
            raise NmtkitError(f"{folder} already exists. Choose another --out, or replace it with --force.")
        for entry in folder.iterdir():
            if not any(fnmatch(entry.name, pattern) for pattern in (MANIFEST, *self.contents)):
                raise NmtkitError(f"{folder} holds {entry.name}, which nmtkit did not make. Move it, or change --out.")

    @contextmanager
    def create(self, folder: Path, force: bool) -> Iterator[Path]:
        """Give a draft to fill, which takes the place of `folder` if all goes well."""
        place = folder.resolve()
        draft = place.with_name(f".{place.name}.{secrets.token_hex(4)}")
        replaced = draft.with_name(f"{draft.name}.replaced")
        draft.mkdir(parents=True)
        try:
            (draft / MANIFEST).write_text(json.dumps({"kind": self.name, "format_version": FORMAT_VERSION}) + "\n")
            yield draft
            self.check_vacant(folder, force)
            if place.exists():
                place.rename(replaced)
            draft.rename(place)
            shutil.rmtree(replaced, ignore_errors=True)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def reading(path: Path, *faults: type[Exception]) -> Iterator[Path]:
    """Report a stored file that will not load as damaged. `faults` adds the errors of its parser."""
    faults += OSError, EOFError, ValueError, KeyError, TypeError
    try:
        yield path
    except faults as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise NmtkitError(f"{path} is missing or damaged ({reason}). Copy the folder again, or remake it.") from None


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_save(str(path), overwrite_part=True) as file:
        file.write(content)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    write_atomically(path, "".join(f"{line}\n" for line in lines).encode())
