"""Languages as users name them: `fr`, `FR`, `fr-CA`, `fra`, `fre`, `fra_Latn`, `French` or `français`."""

import gettext
import re
from functools import cache, lru_cache
from os import PathLike
from pathlib import PurePath

CODE = re.compile(r"([a-z]{2,3})(?:[-_][a-z\d]{2,4})*")

_CODE_SUFFIX = re.compile(r"\.(?!(?:gz|xz|zst|bak)$)([a-z]{2,3})(?:[-_][a-z]{2,4})*(?:\.(?:gz|bz2|xz|zst))?$")
# ISO 639-3 has codes of their own for the standard forms of these, and FLORES and Tatoeba use them.
_STANDARD_FORMS = {
    "arb": "ar", "azj": "az", "cmn": "zh", "ekk": "et", "khk": "mn", "lvs": "lv", "npi": "ne", "ory": "or",
    "pes": "fa", "swh": "sw", "uzn": "uz", "zsm": "ms",
}  # fmt: skip
_NAMING_LANGUAGES = "de", "es", "fr", "it", "ja", "ko", "nl", "pl", "pt_BR", "ru", "sv", "tr", "uk", "zh_CN"


@lru_cache(1000)
def base_language(code: str) -> str:
    """Give the two-letter code, if there is one.

    Given any other, sacremoses and sacreBLEU silently use generic rules.
    """
    base = re.split("[-_]", code.strip().lower())[0]
    return base if len(base) <= 2 else _codes().get(base) or language_named(base) or base


def language_tag(label: str) -> str | None:
    """Give `fr-ca` for `fra_CA`, or None if it is no code.

    The codes of rarer languages are left out, being common words.
    """
    code = CODE.fullmatch(label := label.strip().lower())
    base = _codes().get(code[1]) if code else None
    return code and base and base + label[code.end(1) :].replace("_", "-")


def language_named(name: str) -> str | None:
    """Find a language by its name in English or another major language."""
    return _names().get(name.lower())


def language_of(path: str | PathLike[str]) -> str | None:
    """Give the language that a name such as `train.fr`, `dev.fra_Latn` or `train.fr-CA.gz` shows."""
    match = _CODE_SUFFIX.search(PurePath(path).name.lower())
    return match and (match[1] if len(match[1]) == 2 else _codes().get(match[1]))


@cache
def _codes() -> dict[str, str]:
    import pycountry

    known = (language for language in pycountry.languages if hasattr(language, "alpha_2"))
    kinds = "alpha_2", "alpha_3", "bibliographic"
    return {getattr(each, kind, each.alpha_2): each.alpha_2 for each in known for kind in kinds} | _STANDARD_FORMS


@cache
def _names() -> dict[str, str]:
    import pycountry

    known = [language for language in pycountry.languages if hasattr(language, "alpha_2")]
    catalogues = (
        gettext.translation("iso639-3", pycountry.LOCALES_DIR, [code], fallback=True) for code in _NAMING_LANGUAGES
    )
    return {
        re.sub(r"^modern |\s*[(（,;].*", "", catalogue.gettext(language.name).lower()): language.alpha_2
        for catalogue in [*catalogues, gettext.NullTranslations()]
        for language in known
    }
