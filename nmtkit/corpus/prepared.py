"""The prepared folder."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from nmtkit.corpus.sequences import Sequences
from nmtkit.files import TextFile, aligned_lines
from nmtkit.folders import FolderKind, reading, write_lines
from nmtkit.text.codec import CODEC_FILES, Codec

SUMMARY = "corpus.json"
VALIDATION_FILES = "valid.source.txt", "valid.target.txt"
PREPARED = FolderKind("prepared", "preprocess", (*CODEC_FILES, SUMMARY, *VALIDATION_FILES, "train.*.npy"))


@dataclass(frozen=True)
class PreparedData:
    codec: Codec
    source: Sequences  # in the order that the encoder reads it
    target: Sequences  # in the order that the decoder writes it
    validation: list[tuple[str, ...]]  # source and target, as raw text
    fingerprint: str  # of all the above, so that a run is never resumed on other data

    @classmethod
    def load(cls, folder: Path) -> "PreparedData":
        PREPARED.check(folder)
        with reading(folder / SUMMARY) as path:
            fingerprint = json.loads(path.read_bytes())["fingerprint"]
        return cls(
            Codec.load(folder),
            Sequences.load(folder / "train.source"),
            Sequences.load(folder / "train.target"),
            list(aligned_lines(*(TextFile(folder / name) for name in VALIDATION_FILES))),
            fingerprint,
        )


def save_prepared(
    folder: Path, codec: Codec, source: Sequences, target: Sequences, validation: list[tuple[str, ...]]
) -> None:
    codec.save(folder)
    source.save(folder / "train.source")
    target.save(folder / "train.target")
    for side, name in enumerate(VALIDATION_FILES):
        write_lines(folder / name, (pair[side] for pair in validation))
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    write_lines(folder / SUMMARY, [json.dumps({"pairs": len(source), "fingerprint": digest.hexdigest()})])
