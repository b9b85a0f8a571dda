"""One side's sentences, from plain lines or from a WMT test set. Every command opens its text through this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from nmtkit.errors import NmtkitError
from nmtkit.formats.lines import FilePath, TextFile, aligned_lines
from nmtkit.formats.markup import REFERENCE, SOURCE, SYSTEM, read_markup, root_may_follow, root_of
from nmtkit.formats.records import Record, peek, report_skipped

Named = tuple[str, list[str]]

OPENING_LINES = 50  # A root element must be within this many lines, after any declarations and comments.


@dataclass(frozen=True)
class Segments:
    file: TextFile
    role: str  # It picks `SOURCE`, `REFERENCE` or `SYSTEM` from a WMT file that holds several.

    def __str__(self) -> str:
        return str(self.file)

    def __iter__(self) -> Iterator[str]:
        first, lines = peek(iter(self.file), OPENING_LINES)
        yield from self._first_side(lines, root) if (root := root_of(first)) else lines

    def windows(self, size: int) -> Iterator[list[str]]:
        """Give lines in groups, as `TextFile.windows` does."""
        opening = list[str]()
        windows = self.file.windows(size)
        answered = 0
        for window in windows:
            opening += window
            if not any(map(str.strip, opening)):  # Someone may be waiting for the answer to a blank line.
                yield opening
                answered += len(opening)
                opening = []
            elif len(opening) >= OPENING_LINES or not root_may_follow(opening):
                break
        if not (root := root_of(opening[:OPENING_LINES])):
            yield from filter(None, chain([opening], windows))
            return
        if answered:
            raise NmtkitError(
                f"{self}, line {answered + 1}: a WMT file begins after blank lines, which came first and were "
                "answered as text. Delete them."
            )
        texts = iter(self._first_side(chain(opening, chain.from_iterable(windows)), root))
        while window := list(islice(texts, size)):
            yield window

    def all(self) -> list["Lines"]:
        """Give every reference or system in the file."""
        lines = list(self.file)
        root = root_of(lines[:OPENING_LINES])
        sides = self._sides(iter(lines), root) if root else {"": lines}
        return [Lines(texts, f"{self}:{name}" if len(sides) > 1 else str(self)) for name, texts in sides.items()]

    def _first_side(self, lines: Iterator[str], root: str) -> list[str]:
        return next(iter(self._sides(lines, root).values()))

    def _sides(self, lines: Iterator[str], root: str) -> dict[str, list[str]]:
        if root == "tmx":
            raise NmtkitError(f"{self} is TMX, which holds both sides. Only --train-bitext and --valid-bitext read it.")
        records: list[Record] = list(read_markup(self.file, lines, root))
        names = list(dict.fromkeys(name for record in records for name in record.fields))
        if root == "dataset" and (references := [name for name in names if name.startswith(REFERENCE)]):
            records = self._with_references(records, references)
        roles = {name.partition(":")[0] for name in names}
        # A file with one role is used as it is: a reference set serves as the source of the other direction.
        wanted = (
            names if len(roles) == 1 and root != "dataset" else [n for n in names if n.partition(":")[0] == self.role]
        )
        if not wanted:
            raise NmtkitError(f"{self} has no <{self.role}> segments. Give a file that holds them.")
        for name in wanted:
            if gap := next((record for record in records if name not in record.fields), None):
                raise NmtkitError(f"{self}, line {gap.line}: {name} lacks a segment that others have. Take it out.")
        return {name: [record.fields[name] for record in records] for name in wanted}

    def _with_references(self, records: list[Record], names: list[str]) -> list[Record]:
        """As in sacreBLEU, a segment with no reference is left out, and one that a translator lacks is blank."""
        kept = [record for record in records if any(map(record.fields.get, names))]
        report_skipped(self, {"unreferenced segment": len(records) - len(kept)})
        return [Record(record.line, dict.fromkeys(names, "") | record.fields) for record in kept]


def read_all(paths: Sequence[FilePath], role: str, encoding: str) -> list["Lines"]:
    return [side for path in paths for side in Segments(TextFile(path, encoding), role).all()]


def read_test_set(
    hypotheses: Sequence[FilePath], references: Sequence[FilePath], encoding: str, source: FilePath | None = None
) -> tuple[list[Named], list[Named], list[str]]:
    """Give the systems, the references and any source, all of one length."""
    given = (hypotheses, SYSTEM), (references, REFERENCE), ([source] if source else [], SOURCE)
    groups = [read_all(paths, role, encoding) for paths, role in given]
    texts = iter(zip(*aligned_lines(*chain(*groups)), strict=True))
    systems, wanted, sources = ([(str(each), list(next(texts))) for each in group] for group in groups)
    return systems, wanted, sources[0][1] if sources else []


@dataclass(frozen=True)
class Lines:
    lines: list[str]
    name: str

    def __iter__(self) -> Iterator[str]:
        return iter(self.lines)

    def __str__(self) -> str:
        return self.name
