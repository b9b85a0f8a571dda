"""What the characters of a text show about its script."""

import re
from collections.abc import Sequence

# Thai, Lao, Myanmar, Khmer; CJK punctuation, kana and ideographs; full-width forms; rarer ideographs.
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u9fff\uff01-\uff9f\U00020000-\U0003ffff]")
# The letters of the Latin, Greek, Cyrillic and Armenian scripts with their marks, for use in a character class.
CASED = "A-Za-zÀ-ÖØ-öø-\u02af\u0300-\u0373\u0376-\u037d\u0386\u0388-\u0556\u0561-\u0587\u1e00-\u1ffc"
UNSPACED_LANGUAGES = frozenset({"ja", "km", "lo", "my", "th", "yue", "zh"})

_KANA = re.compile("[\u3041-\u30ff]")
_HAN = re.compile("[\u3400-\u9fff]")


def unspaced_language(lines: Sequence[str]) -> str | None:
    """Give `ja`, `zh`, or `th` for Thai and the scripts like it, if the text has no spaces between its words."""
    sample = "".join(lines[:: 1 + len(lines) // 200])
    unspaced = len(UNSPACED.findall(sample))
    if 3 * unspaced <= len(sample):
        return None
    return (
        "ja"
        if 10 * len(_KANA.findall(sample)) > unspaced
        else "zh"
        if 2 * len(_HAN.findall(sample)) > unspaced
        else "th"
    )
