"""What the name of a column says about its contents."""

import re
from functools import cache

SOURCE_WORDS = frozenset({"source", "src", "input", "original"})
TARGET_WORDS = frozenset({"target", "tgt", "trg", "output", "translation", "reference", "ref"})
ASIDE_WORDS = frozenset(
    {"id", "attribution", "license", "licence", "note", "notes", "comment", "score", "lang", "language", "date", "url"}
)
_FILLERS = frozenset({"text", "sentence", "sentences", "word", "words", "phrase", "segment", "term", "terms"})
_CODE = re.compile(r"([a-z]{2,3})(?:[-_][a-z\d]{2,4})*")


def label_words(label: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", label.lower())) - _FILLERS


def language_named(label: str) -> str | None:
    """`fr` for `FR`, `fr-CA`, `fra`, `French` or `Target text (French)`."""
    code = _CODE.fullmatch(label.strip().lower())
    words = {code[1]} if code else label_words(label) - SOURCE_WORDS - TARGET_WORDS
    return _languages().get(words.pop()) if len(words) == 1 else None


def is_label(cell: str) -> bool:
    """Whether a cell is more likely a column's name than a sentence."""
    if not re.fullmatch(r"[^.!?]*\w[^.!?]*", cell) or not any(map(str.isalpha, cell)):
        return False
    return label_words(cell) <= SOURCE_WORDS | TARGET_WORDS | ASIDE_WORDS or language_named(cell) is not None


@cache
def _languages() -> dict[str, str]:
    """Of those with a two-letter code. The thousands of others have names and codes that are common words."""
    import pycountry

    known = [language for language in pycountry.languages if hasattr(language, "alpha_2")]
    names = {re.sub(r"^modern | \(.*", "", language.name.lower()): language.alpha_2 for language in known}
    return names | {code: language.alpha_2 for language in known for code in (language.alpha_2, language.alpha_3)}
