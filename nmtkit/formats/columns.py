"""Which two fields of a file are the source and the target. Where that is in doubt, the user is asked."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from nmtkit.errors import NmtkitError
from nmtkit.formats.languages import CODE, base_language, language_named, language_tag
from nmtkit.formats.lines import TextFile
from nmtkit.formats.markup import SYSTEM, WMT_NAME
from nmtkit.formats.records import Record

SOURCE = "source"
TARGET = "target"
ASIDE = "aside"
TEXT = "text"
MAX_LABEL_CHARACTERS = 40

_WORDS = {
    SOURCE: "source src input original origine origen origem quelle ausgangstext",
    TARGET: "target tgt trg output translation reference ref cible traduction référence ziel zieltext übersetzung "
    "destino traducción tradução traduzione",
    ASIDE: "id attribution license licence note notes comment comments commentaire commentaires remarque kommentar "
    "comentario nota context contexte kontext definition définition score lang language langue date url",
    TEXT: "text sentence sentences word words phrase segment term terms texte mot terme termes begriff satz wort "
    "término texto termo termine",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}


def language_of_label(label: str) -> str | None:
    """Give `fr` for `FR`, `French` or `Target text (French)`, and `fr-ca` for `fr_CA`."""
    if wmt := WMT_NAME.fullmatch(label):
        label = wmt[1]
    others = [word for word in _words(label) if word not in _ROLES]
    return language_tag(label) or (language_tag(others[0]) or language_named(others[0]) if len(others) == 1 else None)


def role_of_label(label: str) -> str | None:
    roles = {_ROLES.get(word) for word in _words(label)}
    return next((role for role in (ASIDE, SOURCE, TARGET, TEXT) if role in roles), None)


def header_meanings(cells: list[str], columns: Sequence[str], every_cell: bool = False) -> list[str]:
    """Give what each cell names, if the row is a header.

    A pair of words such as `date` and `date` names only one thing.
    """
    if every_cell and (len(cells[0]) > MAX_LABEL_CHARACTERS or (cells[0] and not _meaning(cells[0]) and not columns)):
        return []
    named = {column.lower() for column in columns if not column.isdecimal()}
    meanings = [cell.lower() if cell.lower() in named else _meaning(cell) for cell in cells]
    codes = {len(cell) for cell in cells if CODE.fullmatch(cell.lower()) and cell.lower() not in _ROLES}
    if (every_cell and not all(meaning for cell, meaning in zip(cells, meanings, strict=True) if cell)) or (
        len(cells) == len(codes) == 2  # Codes of unlike length, such as `my` and `mon`, are only words.
    ):
        return []
    return meanings if len(set(meanings) - {""}) > 1 or (named and named <= set(meanings)) else []


@lru_cache(1000)
def _meaning(cell: str) -> str:
    if len(cell) > MAX_LABEL_CHARACTERS or not re.fullmatch(r"[^.!?]+", cell):
        return ""
    role = role_of_label(cell) if _ROLES.keys() >= set(_words(cell)) else None
    return (role and role + re.sub(r"\D", "", cell)) or language_of_label(cell) or ""


def _words(label: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", label.lower())


@dataclass(frozen=True)
class ColumnChoice:
    columns: Sequence[str] = ()  # The user chooses these by name, language or number.
    languages: Sequence[str] = ()
    glossary: bool = False  # A glossary's first two columns are its terms, unless a header says otherwise.

    @property
    def ignores_extra_cells(self) -> bool:
        return self.glossary or bool(self.columns)

    def may_name_the_sides(self, cells: Sequence[str]) -> bool:
        """If the languages are known, the codes of others are only words, as `it` and `es` are."""
        found = set(map(_language, cells)) - {None}
        return not self.languages or found <= set(map(base_language, self.languages))


class Column(NamedTuple):
    name: str
    language: str | None = None  # This language's other variants stand in, as en-GB does for en-US in a TMX file.

    def text(self, fields: Mapping[str, str]) -> str:
        text = fields.get(self.name, "")
        if not text and self.language:
            text = next((text for name, text in fields.items() if text and _variant_of(name) == self.language), "")
        return text.replace("\n", " ")


def choose_columns(file: TextFile, sample: Sequence[Record], choice: ColumnChoice) -> tuple[Column, Column]:
    # The fullest record gives the order, since the first may lack a side.
    fullest = max(sample, key=lambda record: sum(map(bool, record.fields.values())))
    names = list(dict.fromkeys(name for record in (fullest, *sample) for name in record.fields))
    listed = ", ".join(repr(name[:30]) for name in names[:12])
    rivals = {name for name in names if any(_has_rival(name, record.fields) for record in sample)}
    kinds = {name: name if name in rivals else _variant_of(name) or name for name in names}
    merged = [name for name in names if name == next(each for each in names if kinds[each] == kinds[name])]
    if choice.columns:
        pair = [_find(column, names, merged) for column in choice.columns]
        if None in pair or pair[0] == pair[1]:
            raise NmtkitError(f"{file} has no two columns {' and '.join(choice.columns)}. Its columns are {listed}.")
        rivals |= {
            str(name) for column, name in zip(choice.columns, pair, strict=True) if "-" in (language_tag(column) or "")
        }
    elif not (pair := _likely_pair(merged, sample, choice)):
        remedy = " and ".join(choice.languages) or "source and target"
        option = "" if choice.glossary else ", or choose them with --columns A B"
        raise NmtkitError(f"{file}: which of {listed} are the two sides? Name them {remedy} in a header{option}.")
    source, target = (Column(str(name), None if name in rivals else _variant_of(str(name))) for name in pair)
    return source, target


def _likely_pair(names: list[str], sample: Sequence[Record], choice: ColumnChoice) -> list[str | None]:
    """Each side is told by its language or its role. One that is not must be the only text that is left."""
    asked = set(map(base_language, choice.languages))
    names = [name for name in names if _language(name) in asked or role_of_label(name) != ASIDE]
    names = [name for name in names if not name.startswith(f"{SYSTEM}:")]
    texts = [name for name in names if _holds_text(name, sample)]
    texts = texts if len(texts) > 1 else names
    named = [name for name in texts if _language(name)]
    if asked and any(_language(name) not in asked for name in named):
        texts = [name for name in named if _language(name) in asked]
    pair = [
        _in_language(code, texts) or _only([name for name in texts if role_of_label(name) == role])
        for code, role in zip(choice.languages or ("", ""), (SOURCE, TARGET), strict=True)
    ]
    pair = [None, None] if pair[0] == pair[1] else pair
    rest = [name for name in (named if len(named) > 1 else texts) if name in texts and name not in pair]
    # Two columns in one of two languages are rivals, and no pair.
    rivals = len(asked) > 1 and any(_language(name) for name in rest)
    if rivals or len(rest) < pair.count(None):
        return [] if None in pair else pair
    if None in pair and len(rest) > pair.count(None) and (len(named) > 1 or not choice.glossary):
        return []
    return [name or rest.pop(0) for name in pair]


def _find(column: str, names: list[str], merged: list[str]) -> str | None:
    """Find a column by its name in any case, by its language, or by its place from 1."""
    return (
        _only([name for name in names if name.lower() == column.lower()])
        or _in_language(column, [name for name in merged if not name.startswith(f"{SYSTEM}:")])
        or _only(names[int(column) - 1 : int(column)] if column.isdecimal() else [])
    )


def _in_language(code: str, names: list[str]) -> str | None:
    """Find the column in a language. If there are several variants, it must be the very one."""
    tag = language_of_label(code)
    return tag and (
        _only([name for name in names if language_of_label(name) == tag])
        or _only([name for name in names if _language(name) == base_language(tag)])
    )


def _only(names: list[str]) -> str | None:
    return names[0] if len(names) == 1 else None


def _language(name: str) -> str | None:
    return (tag := language_of_label(name)) and base_language(tag)


@lru_cache(1000)
def _variant_of(name: str) -> str | None:
    return (tag := language_tag(name)) and base_language(tag)


def _has_rival(name: str, fields: Mapping[str, str]) -> bool:
    language = _variant_of(name)
    return bool(language) and name in fields and sum(_variant_of(other) == language for other in fields) > 1


def _holds_text(name: str, sample: Sequence[Record]) -> bool:
    """Whether a column holds text, and not numbers, a label that every row repeats, or attributions."""
    values = [value for record in sample if (value := record.fields.get(name))]
    repeated = len(values) > 2 and len(set(values)) == 1
    attribution = all(value.lower().startswith(("cc-by", "cc by", "http")) for value in values)
    return not (repeated or attribution) and 2 * sum(any(map(str.isalpha, value)) for value in values) > len(values)
