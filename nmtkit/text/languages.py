"""Language codes, as users write them and as sacremoses and sacrebleu want them."""

import re
from os import PathLike
from pathlib import PurePath

_CODE_SUFFIX = re.compile(r"\.(?!gz$|xz$)([a-z]{2}(?:[-_][a-z]{2,4})?)(?:\.(?:gz|bz2|xz|zst))?$", re.IGNORECASE)

# Thai, Lao, Myanmar, Khmer; CJK punctuation, kana and ideographs; full-width forms; rarer ideographs.
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u9fff\uff01-\uff9f\U00020000-\U0003ffff]")
# The letters of the Latin, Greek, Cyrillic and Armenian scripts with their marks, for use in a character class.
CASED = "A-Za-zÀ-ÖØ-öø-\u02af\u0300-\u0373\u0376-\u037d\u0386\u0388-\u0556\u0561-\u0587\u1e00-\u1ffc"


def base_language(code: str) -> str:
    """`fr` for `FR` or `fr-CA`. Both libraries would fall back to generic rules for those, and not say so."""
    return re.split("[-_]", code.lower())[0]


def language_of(path: str | PathLike[str]) -> str | None:
    """The language that a name such as `train.fr` or `train.fr-CA.gz` shows."""
    match = _CODE_SUFFIX.search(PurePath(path).name)
    return base_language(match[1]) if match else None
