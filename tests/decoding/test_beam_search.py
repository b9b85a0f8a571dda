"""Search, on models that are tables of probabilities."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmtkit.decoding.beam_search import BeamConfig, beam_search, default_prune_threshold, top_candidates
from nmtkit.decoding.constrained import TokenMask
from nmtkit.decoding.forced import forced_decode
from nmtkit.decoding.log_probs import LogProbs
from nmtkit.decoding.predictor import SourceBatch, Step, pad_tokens
from nmtkit.text.vocabulary import BOS, EOS, PAD, UNK

A, B = 4, 5

BANNED = PAD, UNK, BOS


class Table:
    """A Predictor from a function of (the source's first token, the words so far) to {token: probability}."""

    def __init__(self, probabilities):
        self.probabilities = probabilities

    def encode(self, source, shortlist=None):
        return source.inputs[:, 0], source.inputs[:, :0]

    def decode_step(self, tokens, memory, state, parents, grid, softmax=True):
        history = np.column_stack([state[parents], tokens])
        table = np.full((len(tokens), 6), -np.inf, np.float32)
        for row, source in enumerate(memory[grid.cells // grid.rows.shape[1]].tolist()):
            for token, probability in self.probabilities(source, tuple(history[row, 1:].tolist())).items():
                table[row, token] = math.log(probability)
        # It looks at the source's first token for an A, and at its second for a B.
        return Step(LogProbs(table), history, np.column_stack([tokens == A, tokens == B]) * 0.3 + 0.1)


def random_table(source, words):
    weights = np.exp(np.random.default_rng(hash((source, words)) % 2**32).normal(size=4))
    return dict(zip((EOS, A, B, UNK), (weights / weights.sum()).tolist(), strict=True))


def batch_of(rows):
    return SourceBatch(np.array(rows), np.ones_like(rows, bool))


def search(probabilities, sources, limits, banned_first=(), **options):
    source = batch_of([[each] for each in sources])
    return beam_search(Table(probabilities), source, limits, BeamConfig(**options), [TokenMask(BANNED, banned_first)])


@pytest.mark.parametrize(
    ("beam", "prune_threshold", "words", "probability"),
    [
        (1, math.inf, [A, B, B], 0.216),
        (2, default_prune_threshold(2), [B, A, A], 0.324),
        (2, math.log(0.6 / 0.4) + 0.01, [B, A, A], 0.324),
        (2, math.log(0.6 / 0.4) - 0.01, [A, B, B], 0.216),
    ],
)
def test_a_beam_finds_what_greedy_search_misses_unless_it_is_pruned(beam, prune_threshold, words, probability):
    chance_of_a = {(): 0.6, (A,): 0.4, (B,): 0.9, (A, B): 0.4, (B, A): 0.9}

    def table(_, so_far):
        chance = chance_of_a.get(so_far, 0.5)
        return {EOS: 1} if len(so_far) == 3 else {A: chance, B: 1 - chance}

    best = search(table, [0], [10], beam=beam, prune_threshold=prune_threshold)[0][0]
    assert best.tokens == words
    assert math.exp(best.log_prob) == pytest.approx(probability)


@pytest.mark.parametrize("source", range(10))
def test_a_wide_beam_equals_trying_everything(source):
    def log_prob(words):
        return sum(math.log(random_table(source, words[:at])[token]) for at, token in enumerate([*words, EOS]))

    everything = sorted((words for size in range(5) for words in product((A, B), repeat=size)), key=log_prob)[::-1]
    found = search(random_table, [source], [4], beam=48, nbest=6, length_penalty=0)[0][:6]
    assert [tuple(hypothesis.tokens) for hypothesis in found] == everything[:6]
    assert [hypothesis.log_prob for hypothesis in found] == pytest.approx(list(map(log_prob, everything[:6])))


@pytest.mark.parametrize("source", range(10))
def test_a_beam_of_one_is_greedy(source):
    words = ()
    while len(words) < 8 and (token := max((EOS, A, B), key=random_table(source, words).get)) != EOS:
        words += (token,)
    assert tuple(search(random_table, [source], [8], beam=1)[0][0].tokens) == words


@pytest.mark.parametrize(("beam", "nbest", "prune_threshold"), [(1, 1, 1), (2, 2, math.inf), (5, 5, 0.5), (5, 1, 0.5)])
def test_a_batch_equals_its_sentences_alone_and_scores_equal_forced_scores(beam, nbest, prune_threshold):
    sources, limits = [3, 1, 4, 5, 9], [2, 9, 1, 6, 4]
    together = search(random_table, sources, limits, beam=beam, nbest=nbest, prune_threshold=prune_threshold)
    for source, limit, found in zip(sources, limits, together, strict=True):
        assert (
            found == search(random_table, [source], [limit], beam=beam, nbest=nbest, prune_threshold=prune_threshold)[0]
        )
        assert len(found) >= min(nbest, 3)
        targets = pad_tokens([hypothesis.tokens for hypothesis in found])
        forced = forced_decode(Table(random_table), batch_of([[source]]), targets, np.zeros(len(found), int))
        assert [hypothesis.log_prob for hypothesis in found] == pytest.approx(forced.log_probs.sum(axis=1), abs=1e-5)


def test_the_length_limit_is_each_sentences_own():
    found = search(lambda *_: {A: 0.6, B: 0.399, EOS: 0.001}, [0, 0, 0], [2, 7, 4], beam=2)
    assert [hypotheses[0].tokens for hypotheses in found] == [[A] * 2, [A] * 7, [A] * 4]


def test_a_wide_beam_does_not_collapse_to_short_output():
    def table(_, words):
        return {EOS: 1} if len(words) == 8 else {A: 0.6, B: 0.3, EOS: 0.1}

    assert search(table, [0], [20], beam=30, length_penalty=0)[0][0].tokens == []
    assert search(table, [0], [20], beam=30, length_penalty=0, banned_first=[EOS])[0][0].tokens == [A]
    assert search(table, [0], [20], beam=30)[0][0].tokens == [A] * 8


@given(
    st.integers(1, 3000),
    st.integers(2, 200),
    st.integers(1, 3),
    st.sampled_from([0.5, 3, math.inf]),
    st.integers(0, 99),
)
def test_the_best_continuations_are_those_of_a_full_sort(vocabulary, beam, nbest, threshold, seed):
    random = np.random.default_rng(seed)
    sentences = np.repeat([0, 2, 3], random.integers(1, 5, 3))
    cumulative = random.normal(size=len(sentences)) - 40
    values = random.normal(size=(len(sentences), vocabulary)).astype(np.float32)
    values[random.random(values.shape) < 0.1] = -np.inf
    expected = []
    for sentence in 0, 2, 3:
        cells = np.argwhere((sentences == sentence)[:, None] & np.isfinite(values)).tolist()
        best = sorted(((cumulative[row] + values[row, token], row, token) for row, token in cells), reverse=True)
        expected += [each for each in best[: 2 * beam] if each[0] >= best[:nbest][-1][0] - threshold]
    found = top_candidates(LogProbs(values), cumulative, sentences, BeamConfig(beam, nbest, prune_threshold=threshold))
    assert list(zip(found.cumulative, found.parents, found.tokens, strict=True)) == expected


@pytest.mark.parametrize("source", range(1, 6))
def test_gnmts_penalties_rank_as_in_the_paper(source):
    def score(words):
        log_prob = sum(math.log(random_table(source, words[:at])[token]) for at, token in enumerate([*words, EOS]))
        attention = [0.1 * (len(words) + 1) + 0.3 * words.count(word) for word in (A, B)]
        return log_prob / ((5 + len(words) + 1) / 6) ** 0.6 + 2 * sum(math.log(min(each, 1)) for each in attention)

    everything = sorted((words for size in range(5) for words in product((A, B), repeat=size)), key=score)[::-1]
    options = BeamConfig(48, 4, length_penalty=0.6, length_offset=5, coverage_penalty=2)
    found = beam_search(Table(random_table), batch_of([[source, A]]), [4], options, [TokenMask(BANNED)])[0][:4]
    assert [tuple(hypothesis.tokens) for hypothesis in found] == everything[:4]
    assert [hypothesis.score for hypothesis in found] == pytest.approx(list(map(score, everything[:4])), abs=1e-4)
