"""Which two fields of a file are the source and the target. Where that is in doubt, the user is asked."""

import re
from collections.abc import Sequence

from nmtkit.errors import NmtkitError
from nmtkit.files import TextFile
from nmtkit.formats.labels import ASIDE_WORDS, SOURCE_WORDS, TARGET_WORDS, label_words, language_named
from nmtkit.formats.markup import REFERENCE, SOURCE, SYSTEM
from nmtkit.formats.records import Record

_WMT_NAME = re.compile(rf"({SOURCE}|{REFERENCE}|{SYSTEM}):([^:]+)(?::.*)?")


def language_of_column(name: str) -> str | None:
    return language_named(wmt[2] if (wmt := _WMT_NAME.fullmatch(name)) else name)


def choose_columns(
    file: TextFile, sample: Sequence[Record], columns: Sequence[str], languages: Sequence[str]
) -> tuple[str, str]:
    names = list(dict.fromkeys(name for record in sample for name in record.fields))
    listed = ", ".join(repr(name[:30]) for name in names[:12])
    if columns:
        chosen = [_find(column, names) for column in columns]
        if None in chosen or chosen[0] == chosen[1]:
            raise NmtkitError(f"{file} has no two columns {' and '.join(columns)}. Its columns are {listed}.")
        return str(chosen[0]), str(chosen[1])

    texts = [name for name in names if _holds_text(name, sample)]
    named = [name for name in texts if language_of_column(name)]
    by_language = [[name for name in named if language_of_column(name) == code] for code in languages]
    by_role = [[name for name in texts if label_words(name) & words] for words in (SOURCE_WORDS, TARGET_WORDS)]
    ways = [[found[0] for found in each if len(found) == 1] for each in (by_language, by_role)]
    # If the file names its languages and they are not the user's, no other clue will do.
    for pair in (
        ways[:1]
        if languages and len(named) > 1
        else [*ways, named, texts, [name for name in names if not _is_aside(name)]]
    ):
        if len(set(pair)) == len(pair) == 2:
            return pair[0], pair[1]
    raise NmtkitError(
        f"{file}: which of {listed} are the source and the target? Name them in a header, or by --columns A B."
    )


def _find(column: str, names: list[str]) -> str | None:
    """By its name in any case, by its language, or by its place from 1."""
    language = language_named(column)
    for matches in (
        [name for name in names if name.lower() == column.lower()],
        [
            name
            for name in names
            if language and language_of_column(name) == language and not name.startswith(f"{SYSTEM}:")
        ],
        names[int(column) - 1 : int(column)] if column.isdecimal() else [],
    ):
        if len(matches) == 1:
            return matches[0]
    return None


def _is_aside(name: str) -> bool:
    return bool(label_words(name) & ASIDE_WORDS)


def _holds_text(name: str, sample: Sequence[Record]) -> bool:
    """Not a number, a label that every row repeats, an attribution, or a system's output."""
    values = [value for record in sample if (value := record.fields.get(name))]
    if not values or _is_aside(name) or name.startswith(f"{SYSTEM}:"):
        return False
    repeated = len(values) > 2 and len(set(values)) == 1
    attribution = all(value.lower().startswith(("cc-by", "cc by", "http")) for value in values)
    return not (repeated or attribution) and 2 * sum(any(map(str.isalpha, value)) for value in values) > len(values)
