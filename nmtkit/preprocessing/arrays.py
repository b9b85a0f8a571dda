"""Preparing arrays as sources: their normalisation, and the choice of rows."""

import zlib
from collections.abc import Iterator, Sequence
from itertools import chain, compress, islice

import numpy as np

from nmtkit.formats.arrays import ArrayFile, Frames
from nmtkit.preprocessing.filtering import Mask
from nmtkit.storage.sequences import Integers, Sequences

SAMPLE_SOURCES = 2000
CHUNK_SOURCES = 200


def scaling_of(files: Sequence[ArrayFile]) -> Frames:
    """Give [2, F]: each feature's mean and standard deviation, in a sample. A network wants inputs of about 1."""
    stride = 1 + sum(map(len, files)) // SAMPLE_SOURCES
    sources = (file[row] for file in files for row in range(0, len(file), stride))
    sample = np.concatenate([frames[:: 1 + len(frames) // 20] for frames in sources], dtype=np.float64)
    deviations = sample.std(axis=0)
    # A feature that hardly varies in the sample is not blown up.
    return np.stack([sample.mean(axis=0), np.maximum(deviations, deviations.mean() / 10 or 1)]).astype(np.float32)


def selected(files: Sequence[ArrayFile], mask: Mask) -> Iterator[Frames]:
    places = ((file, row) for file in files for row in range(len(file)))
    return (file[row] for file, row in compress(places, mask))


def in_chunks(sources: Iterator[Frames]) -> Iterator[Sequences]:
    for first in sources:
        yield Sequences.of_frames(list(chain([first], islice(sources, CHUNK_SOURCES - 1))))


def groups_of(files: Sequence[ArrayFile]) -> Integers:
    """Give each source a number that equal sources share, such as one image with several captions."""
    return np.array([zlib.crc32(frames.tobytes()) for file in files for frames in file])
