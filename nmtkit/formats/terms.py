"""A glossary's file: any bitext, with a term and its translation in each row."""

from collections.abc import Sequence

from nmtkit.errors import NmtkitError
from nmtkit.files import TextFile
from nmtkit.formats.bitext import open_columns
from nmtkit.formats.columns import Wanted


def read_terms(file: TextFile, languages: Sequence[str]) -> dict[str, str]:
    terms: dict[str, str] = {}
    *columns, records = open_columns(file, Wanted(languages=languages, glossary=True))
    for line, fields in records:
        source, target = (column.text(fields).strip() for column in columns)
        if not source or not target:
            raise NmtkitError(f"{file}, line {line}: a term has no counterpart. Fill in both sides, or delete the row.")
        if terms.setdefault(source, target) != target:
            raise NmtkitError(f"{file}, line {line}: {source!r} is both {terms[source]!r} and {target!r}. Keep one.")
    return terms
