"""The whole way from a line to ids and back, and its files in a prepared or model folder."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from nmtkit.formats.folders import reading, write_lines
from nmtkit.text.bpe import Bpe
from nmtkit.text.numbers import NumberMarks
from nmtkit.text.style import Style
from nmtkit.text.tokenizer import JOINER, MosesAnswers, Tokenizer, detokenize
from nmtkit.text.vocabulary import SLOTS, SPECIALS, UNK, Vocabulary
from nmtkit.text.word_counts import SeenTokens, WordCounts

PROCESSOR_FILES = SETTINGS, CODES, SOURCE_VOCABULARY, TARGET_VOCABULARY, WORDS, SEEN, SCALING = (
    "text.json",
    "bpe.codes",
    "source.vocab",
    "target.vocab",
    "source.words.npy",
    "source.seen.npy",
    "source.scaling.npy",
)
MOSES_ANSWERS = "source.moses.json"  # Only a model folder has it.
CACHED_WORDS = 1 << 17
_MARKUP = re.compile(rf"[<>&{{}}`*\\]|%(?=[{JOINER}\w])")
_STYLES = "source_style", "target_style", "endings", "number_marks"
# These may differ between models that read and write the same tokens.
_CORPUS_SETTINGS = (
    "max_length",
    "usual_length",
    "split_sentences",
    "copy_names",
    "longest_output",
    "task",
    "context",
    *_STYLES,
)


PositiveInt = Annotated[int, msgspec.Meta(gt=0)]


class Task(StrEnum):
    TRANSLATE = "translate"
    GENERATE = "generate"  # The output need not say what its source does, as in a summary or a reply.
    REBUILD = "rebuild"  # The output is the source, as for an autoencoder.


@dataclass(frozen=True)
class TextSettings:
    source_language: str | None = None
    target_language: str | None = None
    tokenized: bool = False
    lowercase: bool = False
    subwords: bool = True
    reverse_source: bool = True
    reverse_target: bool = False
    max_length: PositiveInt = 200  # It limits a training sentence, in vocabulary tokens.
    usual_length: PositiveInt | None = None  # Hardly any training source is longer than this.
    split_sentences: bool = True  # This applies in translating.
    copy_names: bool = False  # This applies to the names that the model has not learnt.
    task: Task = Task.TRANSLATE
    context: Annotated[int, msgspec.Meta(ge=0)] = 0  # A source holds this many of the lines before its target.
    # It limits an output's tokens, where that does not follow from the source's length.
    longest_output: PositiveInt | None = None
    characters: bool = False  # If set, the target's tokens are characters.
    keep_spaces: bool = False
    source_features: PositiveInt | None = None  # This is the width of the vectors that stand for source text.
    source_style: Style = field(default_factory=Style)  # The styles are those found in the training text.
    target_style: Style = field(default_factory=Style)
    # These marks commonly end a source, the commonest first. The empty string stands for none.
    endings: tuple[str, ...] | None = None
    number_marks: NumberMarks | None = None  # It is set where the two sides write numbers differently.

    @property
    def languages(self) -> list[str]:
        """Both languages, or neither if one is unknown."""
        return [self.source_language, self.target_language] if self.source_language and self.target_language else []

    def tokenizers(self) -> tuple[Tokenizer, Tokenizer]:
        return (
            Tokenizer(self.source_language, self.tokenized, self.lowercase, self.keep_spaces),
            Tokenizer(self.target_language, self.tokenized, self.lowercase, self.keep_spaces),
        )


class LanguageProcessor:
    """It encodes and decodes one language. Ids are in reading order, with no BOS or EOS."""

    def __init__(self, tokenizer: Tokenizer, bpe: Bpe | None, vocabulary: Vocabulary) -> None:
        self.tokenizer = tokenizer
        self.bpe = bpe
        self.vocabulary = vocabulary
        self.encode_word = lru_cache(CACHED_WORDS)(self._encode_word)
        self._word_tokens = lru_cache(CACHED_WORDS)(tokenizer.tokens)
        self.encode_token = lru_cache(CACHED_WORDS)(self._encode_token)

    def encode(self, line: str) -> list[int]:
        return [index for word in self.tokenizer.words(line) for index in self.encode_word(word)]

    def tokens(self, line: str) -> list[str]:
        """Give the tokens before BPE."""
        return [token for word in self.tokenizer.words(line) for token in self._word_tokens(word)]

    def segment(self, token: str) -> list[str]:
        return self.bpe.segment(token, self.vocabulary.ids) if self.bpe else [token]

    def _encode_token(self, token: str) -> list[int]:
        return self.vocabulary.lookup(self.segment(token))

    def decode(self, ids: Iterable[int]) -> str:
        return detokenize(self.vocabulary.tokens[index] for index in ids)

    @cached_property
    def letters(self) -> list[int]:
        """The number of letters in each token, or -1 for one that stands for a placeholder."""
        tokens = enumerate(self.vocabulary.tokens)
        return [-1 if " " in token or index == UNK else sum(map(str.isalpha, token)) for index, token in tokens]

    @cached_property
    def markup(self) -> dict[int, set[str]]:
        """The tokens that could begin a tag, an entity or a field, each with its characters that could."""
        found = ((index, _MARKUP.findall(token)) for token, index in self.vocabulary.ids.items() if " " not in token)
        return {index: set(characters) for index, characters in found if characters}

    @cached_property
    def invisible_ids(self) -> list[int]:
        """Bare joiners, which decode to nothing."""
        return [index for token, index in self.vocabulary.ids.items() if not token.strip(JOINER)]

    def _encode_word(self, word: str) -> list[int]:
        return [index for token in self.tokenizer.tokens(word) for index in self.encode_token(token)]


class TextProcessor:
    def __init__(
        self,
        settings: TextSettings,
        bpe: Bpe | None,
        source: Vocabulary,
        target: Vocabulary,
        words: WordCounts | None = None,
        scaling: NDArray[np.floating] | None = None,
        seen: SeenTokens | None = None,
    ) -> None:
        """Formats 1 and 2 have no counts of `words`. Format 2 may tell which tokens were `seen`."""
        self.settings = settings
        self.words = words
        self.seen = seen
        self.scaling = scaling  # [2, F]. It holds each feature's mean and standard deviation.
        self.bpe = bpe
        source_tokenizer, target_tokenizer = settings.tokenizers()
        self.source = LanguageProcessor(source_tokenizer, bpe, source)
        self.target = LanguageProcessor(target_tokenizer, Bpe([]) if settings.characters else bpe, target)

    @property
    def sizes(self) -> tuple[int, int]:
        """The sizes of the vocabularies. For arrays, the source's is their width."""
        return self.settings.source_features or len(self.source.vocabulary), len(self.target.vocabulary)

    @property
    def takes_copy_augmentation(self) -> bool:
        """Whole words have unknown tokens enough, arrays have none, and an autoencoder would have nothing else."""
        return bool(self.bpe) and not self.settings.source_features and self.settings.task != Task.REBUILD

    @cached_property
    def translates_words(self) -> bool:
        """Whether a target says in words what its source does, so that placeholders, case and layout carry over."""
        settings = self.settings
        commonest = self.source.vocabulary.tokens[len(SPECIALS) : len(SPECIALS) + 10]
        particular = settings.keep_spaces or settings.characters or settings.source_features
        return settings.task == Task.TRANSLATE and not particular and any(map(str.isalpha, "".join(commonest)))

    @property
    def has_slots(self) -> bool:
        """Whether the vocabularies have numbered tokens for placeholders."""
        return SLOTS[0] in self.target.vocabulary.ids

    def scaled(self, frames: NDArray[np.floating]) -> NDArray[np.floating]:
        assert self.scaling is not None
        return (frames - self.scaling[0]) / self.scaling[1]

    def in_encoder_order(self, source_ids: list[int]) -> list[int]:
        return source_ids[::-1] if self.settings.reverse_source else source_ids

    def in_decoder_order(self, target_ids: list[int]) -> list[int]:
        """Convert from reading order to the decoder's, or back."""
        return target_ids[::-1] if self.settings.reverse_target else target_ids

    def difference(self, other: "TextProcessor", *ignored_settings: str) -> str | None:
        """Name what makes the two read or write text differently, if anything does."""
        for name in ["target"] if self.settings.source_features else ["source", "target"]:
            if getattr(self, name).vocabulary.tokens != getattr(other, name).vocabulary.tokens:
                return f"{name} vocabularies"
        for name, value in asdict(self.settings).items():
            if value != getattr(other.settings, name) and name not in (*_CORPUS_SETTINGS, *ignored_settings):
                return f"{name} settings"
        if self.bpe and other.bpe and self.bpe.merges != other.bpe.merges:
            return "BPE codes"
        return (
            None
            if self.scaling is None or np.array_equal(self.scaling, np.asarray(other.scaling))
            else "feature scales"
        )

    def save(self, folder: Path) -> None:
        write_lines(folder / SETTINGS, [json.dumps(asdict(self.settings), indent=2)])
        self.source.vocabulary.save(folder / SOURCE_VOCABULARY)
        self.target.vocabulary.save(folder / TARGET_VOCABULARY)
        if self.bpe:
            self.bpe.save(folder / CODES)
        if self.words:
            self.words.save(folder / WORDS)
        if self.seen:
            self.seen.save(folder / SEEN)
        if self.scaling is not None:
            np.save(folder / SCALING, self.scaling)

    def save_for_model(self, folder: Path) -> None:
        self.save(folder)
        if not (self.settings.tokenized or self.settings.source_features):
            answers = msgspec.json.encode(self.source.tokenizer.common_answers(), order="deterministic")
            write_lines(folder / MOSES_ANSWERS, [answers.decode()])

    @classmethod
    def load(cls, folder: Path) -> "TextProcessor":
        with reading(folder / SETTINGS) as path:  # pydantic would take a fifth of a short job's time to import.
            settings = msgspec.json.decode(path.read_bytes(), type=TextSettings)
        bpe = Bpe.load(folder / CODES) if settings.subwords else None
        source, target = (Vocabulary.load(folder / name) for name in (SOURCE_VOCABULARY, TARGET_VOCABULARY))
        words = WordCounts.load(folder / WORDS) if (folder / WORDS).exists() else None
        seen = SeenTokens.load(folder / SEEN) if settings.copy_names and not words else None
        with reading(folder / SCALING) as path:
            scaling = np.load(path).reshape(2, settings.source_features) if settings.source_features else None
        processor = cls(settings, bpe, source, target, words, scaling, seen)
        if (folder / MOSES_ANSWERS).exists():
            with reading(folder / MOSES_ANSWERS) as path:
                processor.source.tokenizer.answers = msgspec.json.decode(path.read_bytes(), type=MosesAnswers)
        return processor
