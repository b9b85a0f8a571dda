"""What the name of a column says about its contents."""

import re
from collections.abc import Sequence
from functools import lru_cache

from nmtkit.formats.languages import CODE, language_named, language_tag
from nmtkit.formats.markup import WMT_NAME

SOURCE, TARGET, ASIDE, TEXT = "source", "target", "aside", "text"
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
    """`fr` for `FR`, `French` or `Target text (French)`, and `fr-ca` for `fr_CA`."""
    if wmt := WMT_NAME.fullmatch(label):
        label = wmt[1]
    others = [word for word in _words(label) if word not in _ROLES]
    return language_tag(label) or (language_tag(others[0]) or language_named(others[0]) if len(others) == 1 else None)


def role_of_label(label: str) -> str | None:
    roles = {_ROLES.get(word) for word in _words(label)}
    return next((role for role in (ASIDE, SOURCE, TARGET, TEXT) if role in roles), None)


def header_meanings(cells: list[str], columns: Sequence[str], every_cell: bool = False) -> list[str]:
    """What each cell names, if the row is a header. A pair of words such as `date` and `date` names only one thing."""
    if every_cell and (len(cells[0]) > MAX_LABEL_CHARACTERS or (cells[0] and not _meaning(cells[0]) and not columns)):
        return []
    named = {column.lower() for column in columns if not column.isdecimal()}
    meanings = [cell.lower() if cell.lower() in named else _meaning(cell) for cell in cells]
    codes = {len(cell) for cell in cells if CODE.fullmatch(cell.lower()) and cell.lower() not in _ROLES}
    if (every_cell and not all(meaning for cell, meaning in zip(cells, meanings, strict=True) if cell)) or (
        len(cells) == len(codes) == 2  # as `my` and `mon`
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
