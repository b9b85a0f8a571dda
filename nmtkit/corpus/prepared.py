"""The prepared folder."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nmtkit.corpus.sequences import Integers, Sequences, writing_sequences
from nmtkit.files import TextFile, aligned_lines
from nmtkit.folders import FolderKind, reading, write_lines
from nmtkit.text.codec import CODEC_FILES, Codec

SUMMARY = "corpus.json"
VALIDATION_FILES = "valid.source.txt", "valid.target.txt"
PREPARED = FolderKind(
    "prepared",
    "preprocess",
    (*map(re.escape, (*CODEC_FILES, SUMMARY, *VALIDATION_FILES)), r"train\.(source|target)\.(ids|offsets)\.npy"),
)


@dataclass(frozen=True)
class PreparedData:
    codec: Codec
    source: Sequences  # in the order that the encoder reads it
    target: Sequences  # in the order that the decoder writes it
    validation: list[tuple[str, ...]]  # source and target, as raw text
    fingerprint: str  # of all the above, so that a run is never resumed on other data
    warnings: list[str]  # about its text

    @cached_property
    def target_counts(self) -> Integers:
        return self.target.counts(self.codec.sizes[1])

    @classmethod
    def load(cls, folder: Path) -> "PreparedData":
        PREPARED.check(folder)
        with reading(folder / SUMMARY) as path:
            summary = json.loads(path.read_bytes())
            fingerprint, warnings = summary["fingerprint"], summary.get("warnings", [])
        return cls(
            Codec.load(folder),
            Sequences.load(folder / "train.source"),
            Sequences.load(folder / "train.target"),
            list(aligned_lines(*(TextFile(folder / name) for name in VALIDATION_FILES))),
            fingerprint,
            warnings,
        )


def save_prepared(
    folder: Path,
    codec: Codec,
    blocks: Iterable[list[Sequences]],
    validation: list[tuple[str, ...]],
    warnings: list[str],
) -> None:
    codec.save(folder)
    pairs = 0
    with writing_sequences(folder / "train.source") as sources, writing_sequences(folder / "train.target") as targets:
        for source, target in blocks:
            sources(source)
            targets(target)
            pairs += len(source)
    for side, name in enumerate(VALIDATION_FILES):
        write_lines(folder / name, (pair[side] for pair in validation))
    digest = hashlib.sha256()
    for path in filter(Path.is_file, sorted(folder.iterdir())):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    summary = {"pairs": pairs, "fingerprint": digest.hexdigest(), "warnings": warnings}
    write_lines(folder / SUMMARY, [json.dumps(summary)])
