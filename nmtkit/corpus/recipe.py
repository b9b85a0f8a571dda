"""How parallel text is to be prepared."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any

from nmtkit.errors import check_known, check_range
from nmtkit.text.codec import TextSettings

MAX_LENGTHS = {"translate": 200, "rebuild": 200, "generate": 2000}


@dataclass(frozen=True)
class Recipe:
    """Each field is the `nmtkit preprocess` option of like name."""

    langs: tuple[str, str] | None = None
    like: str | PathLike[str] | None = None
    bpe_merges: int | None = None
    vocab_size: tuple[int, int] = 160_000, 80_000
    reverse_source: bool = True
    reverse_target: bool = False
    tokenized: bool = False
    lowercase: bool = False
    copy_names: bool | None = None  # by default, unless the corpus transliterates them
    task: str | None = (
        None  # by default `translate`, `rebuild` for one text, and `generate` for arrays or with a context
    )
    context: int = 0
    characters: bool = False
    keep_spaces: bool = False
    max_length: int | None = None
    max_ratio: float = 3.0
    keep_duplicates: bool = False
    seed: int = 1

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Recipe":
        check_known(keywords, [field.name for field in fields(cls)], "option")
        for name, least in ("bpe_merges", 0), ("max_length", 1), ("max_ratio", 1), ("seed", 0), ("context", 0):
            check_range(name, keywords.get(name), least)
        check_known([keywords.get("task") or "translate"], list(MAX_LENGTHS), "task")
        return cls(**keywords)

    def settings(self, source_language: str | None, target_language: str | None, features: int | None) -> TextSettings:
        task = self.task or "translate"
        return TextSettings(
            source_language,
            target_language,
            tokenized=self.tokenized,
            lowercase=self.lowercase,
            subwords=self.bpe_merges != 0 or self.characters,
            reverse_source=self.reverse_source and not features,
            reverse_target=self.reverse_target,
            max_length=self.max_length or MAX_LENGTHS[task],
            task=task,
            context=self.context,
            characters=self.characters,
            keep_spaces=self.keep_spaces,
            source_features=features,
        )
