"""Stored folders: they carry a format version and checksums, and appear whole or not at all."""

import json
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from boltons.fileutils import atomic_save

from nmtkit.errors import NmtkitError

MANIFEST = "manifest.json"
LOCK = ".lock"
GRAPHS_SUFFIX = ".graphs"  # Such a file holds its own checksum.
FORMAT_VERSION = 3
MAX_CHECKSUMMED_BYTES = 100_000_000  # Larger files go unchecked, so that training starts at once on any corpus.

_LITTER = re.compile(r"\.DS_Store|\._.+|Thumbs\.db|desktop\.ini")  # File managers leave these in a folder.


@dataclass(frozen=True)
class FolderKind:
    name: str
    command: str  # This command makes such a folder.
    contents: tuple[str, ...]  # These are regular expressions for paths. Anything else in the folder is the user's.

    def check(self, folder: Path) -> None:
        """Refuse a folder that is not of this kind, that a later release wrote, or that is not as it was written."""
        _, checksums = self._read_manifest(folder)
        for entry in folder.rglob("*"):
            if self._owns(entry, folder):
                _check_ordinary(entry, folder)
        for name, checksum in checksums.items():
            with reading(folder / name) as path:
                if not self._owns(path, folder) or _checksum(path) != checksum:
                    raise ValueError("it has been edited or cut since nmtkit wrote it")

    def check_vacant(self, folder: Path, force: bool) -> None:
        """Refuse to replace anything unless asked to, and ever to replace what nmtkit did not make."""
        if not folder.exists() or (folder.is_dir() and all(map(_is_litter, folder.iterdir()))):
            return
        try:
            self._read_manifest(folder)
        except NmtkitError:
            raise NmtkitError(f"{folder} exists and is not a {self.name} folder. Choose another --out.") from None
        if not force:
            raise NmtkitError(f"{folder} already exists. Choose another --out, or replace it with --force.")
        for entry in folder.rglob("*"):
            if not self._owns(entry, folder):
                name = entry.relative_to(folder)
                raise NmtkitError(f"{folder} holds {name}, which nmtkit did not make. Move it, or change --out.")

    @contextmanager
    def create(self, folder: Path, force: bool) -> Iterator[Path]:
        """Give a draft to fill, which takes the place of `folder` if all goes well."""
        self.check_vacant(folder, force)
        with self._workshop(folder) as workshop:
            draft = workshop / "draft"
            draft.mkdir()
            yield draft
            self._write_manifest(draft)
            self._swap(draft, folder, workshop, force)

    def replace(self, folder: Path, successor: Path) -> None:
        """Move a finished folder into the place of `folder`. If that fails, both stay as they were."""
        with self._workshop(folder) as workshop:
            self._swap(successor, folder, workshop, force=True)

    @contextmanager
    def _workshop(self, folder: Path) -> Iterator[Path]:
        # The name is always the same, so that a killed run's leftovers are cleared.
        workshop = hidden_sibling(folder, "nmtkit")
        workshop.mkdir(parents=True, exist_ok=True)
        try:
            with locked(workshop, f"another `nmtkit {self.command}` is making {folder}"):
                try:
                    for leftover in "draft", "replaced":
                        shutil.rmtree(workshop / leftover, ignore_errors=True)
                    yield workshop
                finally:
                    shutil.rmtree(workshop, ignore_errors=True)
        finally:
            with suppress(OSError):
                workshop.rmdir()  # Windows could not delete it while its lock was open.

    def _swap(self, successor: Path, folder: Path, workshop: Path, force: bool) -> None:
        self.check_vacant(folder, force)
        place = folder.resolve()
        replaced = workshop / "replaced"
        try:
            if place.exists():
                place.rename(replaced)
            successor.rename(place)
        finally:
            if replaced.exists() and not place.exists():
                replaced.rename(place)

    def version_of(self, folder: Path) -> int:
        return self._read_manifest(folder)[0]

    def _owns(self, entry: Path, folder: Path) -> bool:
        name = entry.relative_to(folder).as_posix()
        ours = name in (MANIFEST, LOCK) or any(re.fullmatch(pattern, name) for pattern in self.contents)
        return ours or _is_litter(entry)

    def _write_manifest(self, folder: Path) -> None:
        files = (path for path in sorted(folder.iterdir()) if path.is_file() and not _is_litter(path))
        small = [
            path for path in files if path.stat().st_size <= MAX_CHECKSUMMED_BYTES and path.suffix != GRAPHS_SUFFIX
        ]
        checksums = {path.name: _checksum(path) for path in small}
        manifest = {"kind": self.name, "format_version": FORMAT_VERSION, "crc32": checksums}
        write_lines(folder / MANIFEST, [json.dumps(manifest, indent=2)])

    def _read_manifest(self, folder: Path) -> tuple[int, dict[str, int]]:
        """Give the format version, and the checksums, of which format 1 has none."""
        if (kind := kind_of(folder)) != self.name:
            cause = f"it has no {MANIFEST}" if folder.exists() else "it does not exist"
            what = f"a {kind} folder, not a {self.name} one" if kind else f"not a {self.name} folder: {cause}"
            raise NmtkitError(f"{folder} is {what}. `nmtkit {self.command}` makes one.")
        with reading(folder / MANIFEST, OverflowError) as path:
            manifest = json.loads(path.read_bytes())
            if (version := int(manifest["format_version"])) > FORMAT_VERSION:
                raise NmtkitError(
                    f"{folder} has format {version}; this release reads up to {FORMAT_VERSION}. Upgrade nmtkit."
                )
            checksums = dict(manifest["crc32"]) if version > 1 else {}
            if any(Path(name).name != name for name in checksums):
                raise ValueError("it names a file in another folder")
            return version, checksums


def hidden_sibling(folder: Path, suffix: str) -> Path:
    """Give a path on the same disk as `folder`, so that one can be renamed to the other."""
    place = folder.resolve()
    return place.with_name(f".{place.name}.{suffix}")


def kind_of(folder: Path) -> str | None:
    if not (folder / MANIFEST).is_file():
        return None
    _check_ordinary(folder / MANIFEST, folder)
    with reading(folder / MANIFEST) as path:
        return str(json.loads(path.read_bytes())["kind"])[:40]


def _is_litter(entry: Path) -> bool:
    return bool(_LITTER.fullmatch(entry.name)) and entry.is_file()


def _check_ordinary(entry: Path, folder: Path) -> None:
    if any(test() for test in (entry.is_fifo, entry.is_char_device, entry.is_block_device, entry.is_socket)):
        raise NmtkitError(f"{entry} is not an ordinary file. Copy the folder again.")
    if entry.is_symlink() and not entry.resolve().is_relative_to(folder.resolve()):
        raise NmtkitError(f"{entry} is a link out of its folder. If you trust it, copy the folder with `cp -rL`.")


def _checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes().replace(b"\r\n", b"\n"))  # git on Windows may change the line endings.


def check_apart(out: Path, inputs: Iterable[str | PathLike[str]]) -> None:
    for path in inputs:
        if Path(path).resolve().is_relative_to(out.resolve()) and Path(path).exists():
            raise NmtkitError(f"{path} is an input, and writing {out} would replace it. Choose another --out.")


def check_space(folder: Path, needed: int) -> None:
    existing = next(place for place in (folder.resolve(), *folder.resolve().parents) if place.exists())
    if (free := shutil.disk_usage(existing).free) < needed:
        raise NmtkitError(
            f"{folder} needs {needed / 1e6:,.1f} MB, but its disk has {free / 1e6:,.1f} MB free. "
            "Free some space, or choose another --out."
        )


@contextmanager
def locked(folder: Path, complaint: str) -> Iterator[None]:
    from filelock import FileLock, Timeout  # It is slow to import, and reading a folder needs no lock.

    _check_ordinary(folder / LOCK, folder)
    lock = FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise NmtkitError(f"{complaint}. Let it finish, or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def reading(path: Path, *faults: type[Exception]) -> Iterator[Path]:
    """Report a stored file that will not load as damaged. `faults` adds the errors of its parser."""
    faults += OSError, EOFError, ValueError, KeyError, TypeError, RecursionError
    try:
        yield path
    except faults as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise NmtkitError(f"{path} is missing or damaged ({reason}). Copy the folder again, or remake it.") from None


def check_new(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise NmtkitError(f"{path} already exists. Choose another --out, or replace it with --force.")


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Open a file for writing, so that it appears whole or not at all."""
    try:
        with atomic_save(str(path), overwrite_part=True) as file:
            yield file
    except OSError as error:
        raise NmtkitError(f"cannot write {path}: {error.strerror}. Check the path and the free space.") from None


def write_atomically(path: Path, content: bytes) -> None:
    with writing(path) as file:
        file.write(content)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    write_atomically(path, as_bytes(lines))


def as_bytes(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")


def read_lines(path: Path) -> list[str]:
    """Read what `write_lines` wrote. Unlike a user's text it is not tidied, since a token may begin with U+FEFF."""
    with reading(path):
        text = path.read_bytes().decode().replace("\r\n", "\n")  # git on Windows may change the line endings.
    return text.removesuffix("\n").split("\n")
