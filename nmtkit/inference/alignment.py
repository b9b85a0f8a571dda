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

from nmtkit.inference.engine import Engine, Source
from nmtkit.inference.outputs import LineOutput, Output, Translation
from nmtkit.inference.scorer import TokenScores, score_tokens
from nmtkit.text.pipeline import Sentence
from nmtkit.text.tokenizer import JOINER, detokenize
from nmtkit.text.vocabulary import EOS, SPECIALS


@dataclass(frozen=True)
class Part:
    """One sentence of a line, or a piece of its layout."""

    source_words: list[str]
    target_words: list[str]
    attention: NDArray[np.floating] | None  # [target words, source words]. Each row adds up to 1.


@dataclass(frozen=True)
class Details:
    text: str
    log_prob: float
    score: float
    tokens: list[str]  # They have joiners, and `</s>` follows each sentence.
    token_scores: list[float]  # These are the tokens' log-probabilities, which add up to `log_prob`.
    alternatives: list[Translation]
    parts: list[Part]
    source: str
    inserted: list[str]  # The model left these placeholders out, so they were put where its attention pointed.

    @property
    def alignment(self) -> list[tuple[int, int]]:
        """Give for each target word, the source word that it attended to most: (source, target), counted from 0."""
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
    """Give the number in the line of each part's words. Two parts share a word where no space separates them."""
    ends = list(accumulate(map(len, unicodedata.normalize("NFC", line).split())))
    numbers = []
    start = 0
    for words in parts:
        *starts, start = accumulate(map(len, words), initial=start)
        numbers.append([min(bisect_right(ends, each), len(ends) - 1) for each in starts])
    return numbers


def explain(engine: Engine, sources: Sequence[Source], lines: Sequence[LineOutput]) -> list[Details]:
    pairs = [(output.source, output.ids) for line in lines for output in line.parts if output.ids]
    scored = iter(score_tokens(engine, pairs))
    explained = []
    for source, ((best, *alternatives), outputs) in zip(sources, lines, strict=True):
        tokens: list[str] = []
        log_probs: list[float] = []
        parts = []
        for output in outputs:
            scores = next(scored) if output.ids else None  # A sentence that was only copied has none.
            tokens += [*output.tokens, SPECIALS[EOS]] if scores else [output.text]
            log_probs += scores.log_probs if scores else [0.0]
            parts.append(_part(output.source, output, scores))
        inserted = [text for output in outputs for text in output.inserted]
        source_text = source if isinstance(source, str) else ""
        explained.append(Details(*best, tokens, log_probs, alternatives, parts, source_text, inserted))
    return explained


def _part(source: Sentence, output: Output, scores: TokenScores | None) -> Part:
    words = output.text.split()
    if scores and scores.attention is None:
        return Part(list(source.words), words, None)
    attention = np.full((len(words), len(source.words)), 1e-12)
    if scores and scores.attention is not None:
        attention += _target_weights(output.tokens, len(words)) @ scores.attention @ _source_weights(source)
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


def _source_weights(source: Sentence) -> NDArray[np.floating]:
    """Give [tokens, words]: the fraction of each token that belongs to each word."""
    weights = np.zeros((len(source.ids), len(source.words)))
    for place, (first, following) in enumerate(pairwise([*source.word_of, len(source.words)])):
        covered = max(1, following - first)
        weights[place, first : first + covered] = 1 / covered
    return weights


def _target_weights(tokens: list[str], words: int) -> NDArray[np.floating]:
    """Give [words, tokens]: how much each token counts in each word."""
    weights = np.zeros((words, len(tokens)))
    done = 0
    joined = False
    for place, token in enumerate(tokens):
        if size := len(detokenize([token]).split()):
            first = max(0, done - (joined or token.startswith(JOINER)))
            done = first + size
            weights[first:done, place] = 1 if any(map(str.isalnum, token)) else 0.01  # A word is not its comma.
        joined = token.endswith(JOINER) if token else joined
    return weights
