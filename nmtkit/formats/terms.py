"""A glossary's file: any bitext, with a term and its translation in each row."""

from collections.abc import Sequence

from nmtkit.errors import NmtkitError
from nmtkit.files import TextFile
from nmtkit.formats.bitext import one_file


def read_terms(file: TextFile, languages: Sequence[str]) -> dict[str, str]:
    terms: dict[str, str] = {}
    for source, target in one_file(file, languages=languages).pairs:
        if not source or not target:
            raise NmtkitError(f"{file}: the term {source or target!r} has no counterpart. Put a tab between the two.")
        if terms.setdefault(source, target) != target:
            raise NmtkitError(f"{file}: {source!r} is both {terms[source]!r} and {target!r}. Keep one.")
    return terms
