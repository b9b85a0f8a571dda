"""From parallel text to a prepared folder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nmtkit.corpus.cleaning import clean
from nmtkit.corpus.interning import InternedText, Interner
from nmtkit.corpus.prepared import PREPARED, save_prepared
from nmtkit.corpus.sequences import Integers
from nmtkit.errors import NmtkitError
from nmtkit.files import TextFile, aligned_lines
from nmtkit.text.bpe import Bpe
from nmtkit.text.codec import Codec, Side, TextSettings
from nmtkit.text.merges import learn_bpe
from nmtkit.text.style import SAMPLE_LINES, Style
from nmtkit.text.vocabulary import UNKNOWN, Vocabulary

FilePair = tuple[TextFile, TextFile]

MAX_HELD_OUT = 1000
HELD_OUT_SHARE = 0.03


@dataclass(frozen=True)
class Report:
    read: int
    kept: int
    dropped: dict[str, int]
    held_out: int
    validation: int
    merges: int
    vocabulary_sizes: tuple[int, int]
    unknown_rates: tuple[float, float]  # in the validation text


def preprocess(
    train: Sequence[FilePair],
    valid: FilePair | None,
    out: Path,
    settings: TextSettings,
    *,
    merges: int | None,
    vocabulary_sizes: tuple[int, int],
    max_ratio: float,
    seed: int,
    force: bool,
) -> Report:
    """`merges` applies to subwords (None chooses from the corpus size), and `vocabulary_sizes` to whole words."""
    PREPARED.check_vacant(out, force)
    validation = _read_validation(valid) if valid else []
    words = _read_words(train, settings)
    tokens = [side.split(tokenizer.tokens) for side, tokenizer in zip(words, settings.tokenizers(), strict=True)]
    bpe = _learn_bpe(tokens, merges) if settings.subwords else None
    # Lengths are judged in subwords: they are what the model sees, and comparable in scripts without spaces.
    units = [side.split(bpe.segment) for side in tokens] if bpe else tokens
    rows, dropped = clean(units[0].lines.lengths, units[1].lines.lengths, settings.max_length, max_ratio)
    if len(rows) < (1 if valid else 2):
        reasons = ", ".join(f"{count} {reason}" for reason, count in dropped.items())
        raise NmtkitError(
            f"{train[0][0]} and {train[0][1]} leave {len(rows)} pairs to train and validate on (dropped: {reasons}). "
            "Give more text, one sentence on each line, or raise --max-length or --max-ratio."
        )
    if not valid:
        rows, held_out = _hold_out(rows, seed)
        validation = [tuple(" ".join(side.line(row)) for side in words) for row in held_out]

    source_vocabulary, target_vocabulary = (
        Vocabulary.of_subwords(counts) if bpe else Vocabulary.of_words(counts, size)
        for counts, size in zip((side.take(rows).counts() for side in units), vocabulary_sizes, strict=True)
    )
    sample = rows[:: 1 + len(rows) // SAMPLE_LINES]
    source_style, target_style = (Style.of_text([" ".join(side.line(row)) for row in sample]) for side in words)
    settings = replace(settings, source_style=source_style, target_style=target_style)
    codec = Codec(settings, bpe, source_vocabulary, target_vocabulary)
    source = tokens[0].take(rows).encode(codec.source.encode_token)
    target = tokens[1].take(rows).encode(codec.target.encode_token)
    source = source.reversed() if settings.reverse_source else source
    target = target.reversed() if settings.reverse_target else target
    with PREPARED.create(out, force) as draft:
        save_prepared(draft, codec, source, target, validation)

    valid_source, valid_target = zip(*validation, strict=True)
    return Report(
        read=len(words[0].lines),
        kept=len(rows),
        dropped=dropped,
        held_out=0 if valid else len(validation),
        validation=len(validation),
        merges=len(bpe.merges) if bpe else 0,
        vocabulary_sizes=(len(source_vocabulary), len(target_vocabulary)),
        unknown_rates=(_unknown_rate(codec.source, valid_source), _unknown_rate(codec.target, valid_target)),
    )


def _read_validation(files: FilePair) -> list[tuple[str, ...]]:
    pairs = list(aligned_lines(*files))
    if not any(source.strip() and target.strip() for source, target in pairs):
        raise NmtkitError(
            f"{files[0]} and {files[1]} hold no pair with text on both sides. Give others, or no --valid."
        )
    return pairs


def _read_words(train: Sequence[FilePair], settings: TextSettings) -> list[InternedText]:
    source_tokenizer, target_tokenizer = settings.tokenizers()
    source, target = Interner(), Interner()
    for files in train:
        for source_line, target_line in aligned_lines(*files):
            source.add(source_tokenizer.words(source_line))
            target.add(target_tokenizer.words(target_line))
    return [source.text(), target.text()]


def _learn_bpe(sides: Sequence[InternedText], merges: int | None) -> Bpe:
    counts: Counter[str] = Counter()
    for side in sides:
        counts.update(side.counts())
    return learn_bpe(counts, merges or _merges_for(counts.total()))


def _merges_for(tokens: int) -> int:
    """More text can teach more subwords: about 6,000 merges for a million tokens, and 32,000 from 150 million."""
    return min(32_000, 100 * round(0.6 * tokens ** (1 / 3)))


def _hold_out(rows: Integers, seed: int) -> tuple[Integers, Integers]:
    size = min(MAX_HELD_OUT, max(1, round(HELD_OUT_SHARE * len(rows))))
    shuffled = np.random.default_rng(seed).permutation(rows)
    return np.sort(shuffled[size:]), np.sort(shuffled[:size])


def _unknown_rate(side: Side, lines: Sequence[str]) -> float:
    ids = [index for line in lines for index in side.encode(line)]
    return ids.count(UNKNOWN) / len(ids)
