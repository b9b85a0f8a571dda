"""A translation with its reasons: token scores, alternatives, and attention between the words that users see."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from string import punctuation

import numpy as np
from numpy.typing import NDArray

from nmtkit.decoding.translations import UNSPACED_ENDS, Translation
from nmtkit.inference.answers import Answer
from nmtkit.inference.engine import Engine
from nmtkit.inference.readings import Reading, read_pairs
from nmtkit.inference.searching import Found
from nmtkit.text.copying import Sentence
from nmtkit.text.tokenizer import JOINER, detokenize
from nmtkit.text.vocabulary import END, SPECIALS


@dataclass(frozen=True)
class Part:
    """One sentence of a line."""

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

    @property
    def alignment(self) -> list[tuple[int, int]]:
        """For each target word, the source word that it attended to most: (source, target), counted from 0."""
        links, source_start, target_start = [], 0, 0
        for part in self.parts:
            if part.attention is None:
                return []
            looked = part.attention.argmax(axis=1).tolist()
            links += [(source_start + source, target_start + target) for target, source in enumerate(looked)]
            source_start += len(part.source_words)
            target_start += len(part.target_words) - (part.target_words[-1][-1] in UNSPACED_ENDS)
            source_start -= part.source_words[-1][-1] in UNSPACED_ENDS
        return sorted(set(links))


def explain(engine: Engine, answers: Sequence[Answer]) -> list[Details]:
    pairs = [(source, found.ids) for each in answers for source, found in each.parts if found.ids]
    lengths = [max(len(source.ids), len(ids)) for source, ids in pairs]
    readings = iter(engine.in_batches(lambda batch: list(read_pairs(engine, batch)), pairs, lengths))
    explained = []
    for (best, *alternatives), sentences in answers:
        tokens, scores, parts = list[str](), list[float](), list[Part]()
        for source, found in sentences:
            reading = next(readings) if found.ids else None  # a sentence that was only copied has none
            tokens += [*found.tokens, SPECIALS[END]] if reading else [found.text]
            scores += reading.log_probs if reading else [0.0]
            parts.append(_part(source, found, reading))
        explained.append(Details(*best, tokens, scores, alternatives, parts))
    return explained


def _part(source: Sentence, found: Found, reading: Reading | None) -> Part:
    words = found.text.split()
    if reading and reading.attention is None:
        return Part(source.words, words, None)
    attention = np.full((len(words), len(source.words)), 1e-12)
    if reading and reading.attention is not None:
        attention += _target_shares(found.tokens, len(words)) @ reading.attention @ _source_shares(source)
    # A span of several words is attended to as one, but each copied word comes from its like.
    places = defaultdict(list)
    for column, word in enumerate(source.words):
        places[word.strip(punctuation)].append(column)
    copied = {word.strip(punctuation) for span in source.spans.values() for word in span.split()} & places.keys()
    for row, word in enumerate(word.strip(punctuation) for word in words):
        if word in copied:
            attention[row, np.isin(np.arange(len(source.words)), places[word], invert=True)] = 0
    return Part(source.words, words, attention / attention.sum(axis=1, keepdims=True))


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
            first = max(0, done - (joined or token[0] == JOINER))
            done = first + size
            shares[first:done, place] = 1 if any(map(str.isalnum, token)) else 0.01  # a word is not its comma
        joined = token[-1] == JOINER
    return shares
