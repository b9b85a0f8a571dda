"""The prepared folder."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nmtkit.formats.folders import FolderKind, read_lines, reading, write_lines
from nmtkit.storage.sequences import Integers, Sequences, writing_sequences
from nmtkit.text.processor import PROCESSOR_FILES, TextProcessor

SUMMARY = "corpus.json"
VALIDATION_FILES = "valid.source.txt", "valid.target.txt"
PREPARED = FolderKind(
    "prepared",
    "preprocess",
    (
        *map(re.escape, (*PROCESSOR_FILES, SUMMARY, *VALIDATION_FILES)),
        r"(train|valid)\.(source|target)\.(ids|offsets)\.npy",
    ),
)


@dataclass(frozen=True)
class PreparedData:
    processor: TextProcessor
    source: Sequences  # It is in the order that the encoder reads.
    target: Sequences  # It is in the order that the decoder writes.
    validation: list[tuple[Any, str]]  # The pairs are as they were given: raw text, or arrays for sources.
    fingerprint: str  # It hashes all the above, so that a run is never resumed on other data.
    warnings: list[str]  # These are about the text.

    @cached_property
    def target_counts(self) -> Integers:
        return self.target.counts(self.processor.sizes[1])

    @classmethod
    def load(cls, folder: Path) -> "PreparedData":
        PREPARED.check(folder)
        with reading(folder / SUMMARY) as path:
            summary = json.loads(path.read_bytes())
            fingerprint = summary["fingerprint"]
            warnings = summary.get("warnings", [])
        processor = TextProcessor.load(folder)
        (source_path, target_path) = (folder / name for name in VALIDATION_FILES)
        if processor.settings.source_features:
            frames = Sequences.load(folder / "valid.source")
            sources: list[Any] = [frames[row] for row in range(len(frames))]
        else:
            sources = read_lines(source_path)
        with reading(target_path):
            validation = list(zip(sources, read_lines(target_path), strict=True))
        return cls(
            processor,
            Sequences.load(folder / "train.source"),
            Sequences.load(folder / "train.target"),
            validation,
            fingerprint,
            warnings,
        )


def save_training(folder: Path, blocks: Iterable[Sequence[Sequences]]) -> None:
    with writing_sequences(folder / "train.source") as sources, writing_sequences(folder / "train.target") as targets:
        for source, target in blocks:
            sources(source)
            targets(target)


def replace_sources(folder: Path, training: Iterable[Sequences], validation: Iterable[Sequences]) -> None:
    """Write frames in the place of the source ids."""
    for split, chunks in ("train", training), ("valid", validation):
        with writing_sequences(folder / f"{split}.source", np.float32) as append:
            for chunk in chunks:
                append(chunk)


def finish_prepared(
    folder: Path, processor: TextProcessor, validation: list[tuple[str, ...]], warnings: list[str]
) -> None:
    processor.save(folder)
    for side, name in enumerate(VALIDATION_FILES):
        if side or not processor.settings.source_features:
            write_lines(folder / name, (pair[side] for pair in validation))
    digest = hashlib.sha256()
    for path in filter(Path.is_file, sorted(folder.iterdir())):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    summary = {
        "pairs": len(Sequences.load(folder / "train.target")),
        "fingerprint": digest.hexdigest(),
        "warnings": warnings,
    }
    write_lines(folder / SUMMARY, [json.dumps(summary)])
