"""What a user can ask of the search."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, TypedDict

from nmtkit.decoding.beam import Search, default_margin
from nmtkit.errors import NmtkitError, check_known, check_range
from nmtkit.text.codec import Side
from nmtkit.text.vocabulary import END, PAD, SLOTS, START, UNKNOWN

MAX_BEAM = 10_000
LENGTH_OFFSETS = {"plain": 0, "gnmt": 5}


class SearchKeywords(TypedDict, total=False):
    """The fields of `Options`, for a type checker."""

    beam: int
    prune: float | None
    length_penalty: float
    length_form: Literal["plain", "gnmt"]
    coverage_penalty: float
    max_length: int | None
    batch_size: int | None
    sample: bool
    temperature: float
    top_k: int | None
    top_p: float
    seed: int | None


@dataclass(frozen=True)
class Options:
    beam: int = 5
    prune: float | None = None  # a margin in log-probability: by default it grows with the beam, and 0 turns it off
    length_penalty: float = 1.0
    length_form: str = "plain"
    coverage_penalty: float = 0.0
    max_length: int | None = None  # in subwords: by default twice the source's, plus ten
    batch_size: int | None = None  # in sentences
    sample: bool = False
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    seed: int | None = None  # by default, another at every call

    def __post_init__(self) -> None:
        ranges = {
            "beam": (1, MAX_BEAM),
            "prune": (0, math.inf),
            "length_penalty": (0, 10),
            "coverage_penalty": (0, 10),
            "max_length": (1, math.inf),
            "batch_size": (1, math.inf),
            "temperature": (0.001, 1000),
            "top_k": (1, math.inf),
            "top_p": (1e-9, 1),
            "seed": (0, math.inf),
        }
        for name, (least, most) in ranges.items():
            check_range(name, getattr(self, name), least, most)
        if not self.sample and (self.temperature, self.top_k, self.top_p) != (1, None, 1):
            raise NmtkitError("temperature, top_k and top_p are for sampling. Add --sample, or sample=True.")
        if self.length_form not in LENGTH_OFFSETS:
            raise NmtkitError(f"unknown length_form {self.length_form!r}. Choose from {', '.join(LENGTH_OFFSETS)}.")

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Options":
        check_known(keywords, [field.name for field in fields(cls)], "option")
        return cls(**keywords)

    def search(self, nbest: int, target: Side) -> Search:
        check_range("the size of an n-best list", nbest, 1, MAX_BEAM)
        beam, nbest = (1, 1) if self.sample else (max(self.beam, nbest), nbest)
        slots = [target.vocabulary.ids[token] for token in SLOTS if token in target.vocabulary.ids]
        return Search(
            beam=beam,
            nbest=nbest,
            length_penalty=self.length_penalty,
            length_offset=LENGTH_OFFSETS[self.length_form],
            coverage_penalty=self.coverage_penalty,
            margin=default_margin(beam) if self.prune is None else self.prune or math.inf,
            reserved=[*slots, UNKNOWN] if target.bpe else [],  # subwords can spell all but placeholders
            banned=[PAD, START],
            banned_first=[END, *target.invisible_ids],  # a line with text never gets a blank translation
        )
