"""How parallel text is to be prepared."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any

from nmtkit.errors import check_known, check_range
from nmtkit.text.codec import TextSettings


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
    max_length: int = 200
    max_ratio: float = 3.0
    keep_duplicates: bool = False
    seed: int = 1

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Recipe":
        check_known(keywords, [field.name for field in fields(cls)], "option")
        for name, least in ("bpe_merges", 0), ("max_length", 1), ("max_ratio", 1), ("seed", 0):
            check_range(name, keywords.get(name), least)
        return cls(**keywords)

    def settings(self, source_language: str | None, target_language: str | None) -> TextSettings:
        return TextSettings(
            source_language,
            target_language,
            tokenized=self.tokenized,
            lowercase=self.lowercase,
            subwords=self.bpe_merges != 0,
            reverse_source=self.reverse_source,
            reverse_target=self.reverse_target,
            max_length=self.max_length,
        )
