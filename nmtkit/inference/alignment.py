"""A translation with its reasons: token scores, alternatives, and attention between the words that users see."""

import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from string import punctuation

import numpy as np
from numpy.typing import NDArray

from nmtkit.inference.answers import Answer
from nmtkit.inference.engine import Engine
from nmtkit.inference.generator import Found
from nmtkit.inference.outputs import Translation
from nmtkit.inference.scorer import Reading, read_pairs
from nmtkit.text.pipeline import Sentence
from nmtkit.text.tokenizer import JOINER, detokenize
from nmtkit.text.vocabulary import EOS, SPECIALS


@dataclass(frozen=True)
class Part:
    """One sentence of a line, or a piece of its layout."""

    source_words: list[str]
    target_words: list[str]
    attention: NDArray[np.floating] | None  # [target words, source words]; each row adds up to 1


@dataclass(frozen=True)
class Details:
    text: str
    log_prob: float
    score: float
    tokens: list[str]  # with joiners, and `</s>` after each sentence
    token_scores: list[float]  # their log-probabilities, which add up to `log_prob`
    alternatives: list[Translation]
    parts: list[Part]
    source: str
    inserted: list[str]  # the placeholders that the model left out, and that were put in where its attention pointed

    @property
    def alignment(self) -> list[tuple[int, int]]:
        """For each target word, the source word that it attended to most: (source, target), counted from 0."""
        sources = _word_numbers(self.source, [part.source_words for part in self.parts])
        targets = _word_numbers(self.text, [part.target_words for part in self.parts])
        links: dict[int, int] = {}
        for part, source, target in zip(self.parts, sources, targets, strict=True):
            if part.attention is None:
                return []
            if source:
                links |= zip(target, (source[column] for column in part.attention.argmax(axis=1)), strict=True)
        return sorted((source, target) for target, source in links.items())


def _word_numbers(line: str, parts: Sequence[Sequence[str]]) -> list[list[int]]:
    """The number in the line of each part's words. Two parts share a word where no space separates them."""
    ends, numbers, start = list(accumulate(map(len, unicodedata.normalize("NFC", line).split()))), [], 0
    for words in parts:
        *starts, start = accumulate(map(len, words), initial=start)
        numbers.append([min(bisect_right(ends, each), len(ends) - 1) for each in starts])
    return numbers


def explain(engine: Engine, answers: Sequence[Answer]) -> list[Details]:
    pairs = [(found.source, found.ids) for each in answers for found in each.parts if found.ids]
    readings = iter(read_pairs(engine, pairs))
    explained = []
    for line, (best, *alternatives), sentences in answers:
        tokens, scores, parts = list[str](), list[float](), list[Part]()
        for found in sentences:
            reading = next(readings) if found.ids else None  # a sentence that was only copied has none
            tokens += [*found.tokens, SPECIALS[EOS]] if reading else [found.text]
            scores += reading.log_probs if reading else [0.0]
            parts.append(_part(found.source, found, reading))
        source, inserted = (
            line.source if isinstance(line.source, str) else "",
            [t for f in sentences for t in f.inserted],
        )
        explained.append(Details(*best, tokens, scores, alternatives, parts, source, inserted))
    return explained


def _part(source: Sentence, found: Found, reading: Reading | None) -> Part:
    words = found.text.split()
    if reading and reading.attention is None:
        return Part(list(source.words), words, None)
    attention = np.full((len(words), len(source.words)), 1e-12)
    if reading and reading.attention is not None:
        attention += _target_shares(found.tokens, len(words)) @ reading.attention @ _source_shares(source)
    # A placeholder of several words is attended to as one, but each copied word comes from its like.
    places = defaultdict(list)
    for column, word in enumerate(source.words):
        places[word.strip(punctuation)].append(column)
    copied = {
        word.strip(punctuation) for slot in source.slots for word in slot.placeholder.text.split()
    } & places.keys()
    for row, word in enumerate(word.strip(punctuation) for word in words):
        if word in copied:
            attention[row, np.isin(np.arange(len(source.words)), places[word], invert=True)] = 0
    return Part(list(source.words), words, attention / attention.sum(axis=1, keepdims=True))


def _source_shares(source: Sentence) -> NDArray[np.floating]:
    """[tokens, words]: the share of each token that each word has."""
    shares = np.zeros((len(source.ids), len(source.words)))
    for place, (first, following) in enumerate(pairwise([*source.word_of, len(source.words)])):
        covered = max(1, following - first)
        shares[place, first : first + covered] = 1 / covered
    return shares


def _target_shares(tokens: list[str], words: int) -> NDArray[np.floating]:
    """[words, tokens]: how much each token counts in each word."""
    shares, done, joined = np.zeros((words, len(tokens))), 0, False
    for place, token in enumerate(tokens):
        if size := len(detokenize([token]).split()):
            first = max(0, done - (joined or token.startswith(JOINER)))
            done = first + size
            shares[first:done, place] = 1 if any(map(str.isalnum, token)) else 0.01  # a word is not its comma
        joined = token.endswith(JOINER) if token else joined
    return shares
