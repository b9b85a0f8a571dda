"""A tokenised corpus on disk, in shards. Each pass over it takes a shard at a time, so memory stays bounded."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from nmtkit.backends.processes import in_processes
from nmtkit.storage.interning import InternedText, Interner
from nmtkit.storage.sequences import Integers
from nmtkit.text.processor import CACHED_WORDS
from nmtkit.text.tokenizer import Tokenizer

SHARD_CHARACTERS = 4_000_000
MAX_COUNTED = 1_000_000  # Past this many distinct tokens on a side, the rarer half is forgotten.

# It is told a stage, the pairs that are done, and how many there are.
Progress = Callable[[str, int, int | None], None]
Result = TypeVar("Result")


class Shard(NamedTuple):
    sides: list[InternedText]  # They hold tokens.
    rows: slice  # These are its rows of the corpus.


@dataclass(frozen=True)
class Shards:
    folder: Path
    bounds: list[int]  # Block n holds the pairs from bounds[n] to bounds[n + 1].
    counts: list[Counter[str]]  # They count each side's tokens.
    initial_counts: Counter[str]  # It counts the tokens that begin a source.
    hashes: Integers  # [pairs, 2]. They hash each side's words, and are comparable only within this process.
    cores: int
    progress: Progress

    @classmethod
    def of(
        cls,
        pairs: Iterable[Sequence[str]],
        tokenizers: Sequence[Tokenizer],
        folder: Path,
        cores: int,
        progress: Progress,
    ) -> "Shards":
        cuts = [lru_cache(CACHED_WORDS)(tokenizer.tokens) for tokenizer in tokenizers]

        def store(job: tuple[int, list[Sequence[str]]]) -> tuple[list[dict[str, int]], Integers]:
            number, shard = job
            counts = []
            hashes = np.empty((len(shard), 2), np.int64)
            for side, lines in enumerate(zip(*shard, strict=True)):
                interner = Interner()
                for row, words in enumerate(map(tokenizers[side].words, lines)):
                    interner.add(words)
                    hashes[row, side] = hash_of(words)
                tokens = interner.text().split(cuts[side])
                tokens.save(folder / f"{number}.{side}")
                counts += [tokens.first_tokens().counts(), tokens.counts()][side:]
            return counts, hashes

        bounds = [0]
        totals = [Counter[str]() for _ in range(3)]
        hashes = []
        for counts, shard_hashes in in_processes(store, enumerate(_cut_into_shards(pairs)), cores):
            add_counts(totals, counts)
            hashes.append(shard_hashes)
            bounds.append(bounds[-1] + len(shard_hashes))
            progress("tokenising", bounds[-1], None)
        return cls(folder, bounds, totals[1:], totals[0], np.concatenate(hashes), cores, progress)

    def __len__(self) -> int:
        return self.bounds[-1]

    def map(self, stage: str, work: Callable[[Shard], Result]) -> Iterator[Result]:
        def on_shard(number: int) -> Result:
            sides = [InternedText.load(self.folder / f"{number}.{side}") for side in range(2)]
            return work(Shard(sides, slice(*self.bounds[number : number + 2])))

        for number, result in enumerate(in_processes(on_shard, range(len(self.bounds) - 1), self.cores), 1):
            self.progress(stage, self.bounds[number], len(self))
            yield result


def hash_of(words: Sequence[str]) -> int:
    return hash(tuple(words))


def add_counts(totals: list[Counter[str]], counts: Sequence[dict[str, int]]) -> None:
    for side, more in enumerate(counts):
        totals[side].update(more)
        if len(totals[side]) > MAX_COUNTED:
            totals[side] = Counter(dict(totals[side].most_common(MAX_COUNTED // 2)))


def _cut_into_shards(pairs: Iterable[Sequence[str]]) -> Iterator[list[Sequence[str]]]:
    shard = []
    size = 0
    for pair in pairs:
        shard.append(pair)
        size += len(pair[0]) + len(pair[1]) + 20  # Even a blank pair takes some room.
        if size >= SHARD_CHARACTERS:
            yield shard
            shard = []
            size = 0
    if shard:
        yield shard
