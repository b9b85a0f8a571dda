"""The sample's vocabulary is too small to get a shortlist, so these tests lower the limits."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from helpers import PreparedData, refusal, sample, train_here

import nmtkit
from nmtkit.storage.sequences import Sequences
from nmtkit.training import shortlist

SOURCES, TARGETS = sample("test.en"), sample("test.fr")
COMMON = 40


@pytest.fixture(autouse=True)
def _low_limits(monkeypatch):
    monkeypatch.setattr(shortlist, "COMMON_CHOICES", (COMMON,))
    monkeypatch.setattr(shortlist, "FUNCTION_WORDS", 8)
    monkeypatch.setattr(shortlist, "HELD_OUT", 200)


@pytest.fixture
def listed(model, prepared, tmp_path):
    nmtkit.export(model, tmp_path / "listed", data=prepared)
    return nmtkit.load(tmp_path / "listed")


def test_the_probabilities_are_those_of_counting_by_hand(prepared, monkeypatch):
    monkeypatch.setattr(shortlist, "CHUNK_CELLS", 5000)
    data = PreparedData.load(prepared)
    pairs = [(data.source[row], data.target[row]) for row in range(300)]
    alone = Counter(s for source, _ in pairs for s in source)
    together = Counter((s, t) for source, target in pairs for s in source for t in target if s >= 8 and t >= COMMON)
    expected = {pair: p for pair, n in together.items() if (p := (n - 0.9) / alone[pair[0]]) >= 0.02}
    sources, targets, probabilities = shortlist._cooccurrences(data, np.arange(300), 1e9)
    assert dict(zip(zip(sources, targets, strict=True), probabilities, strict=True)) == pytest.approx(expected)


def test_targets_that_do_not_follow_from_their_sources_get_no_shortlist(prepared):
    data = PreparedData.load(prepared)
    assert shortlist.learn_shortlist(data).common == COMMON
    shuffled = Sequences.of(data.target[row] for row in np.random.default_rng(0).permutation(len(data.target)))
    assert shortlist.learn_shortlist(replace(data, target=shuffled)) is None


def test_it_changes_few_translations_and_no_score(listed, model):
    assert listed.engine.shortlist.common == COMMON
    whole = nmtkit.load(model, device="cpu")
    assert listed.translate(SOURCES, shortlist=False) == whole.translate(SOURCES)
    translations = listed.translate(SOURCES)
    assert nmtkit.score(translations, whole.translate(SOURCES)).score > 95
    assert [each.text for each in listed.details(SOURCES)] == translations
    for source, nbest in zip(SOURCES[:30], listed.nbest(SOURCES[:30], 4), strict=True):
        assert nbest[0].log_prob == pytest.approx(whole.score([source], [nbest[0].text])[0], abs=0.01)
        assert [each.score for each in nbest] == sorted((each.score for each in nbest), reverse=True)
        assert listed.translate([source]) == [translations[SOURCES.index(source)]]


def test_prefixes_terms_and_placeholders_need_not_be_on_it(listed):
    assert listed.translate(SOURCES[:1], prefixes=[TARGETS[5][:-1]])[0].startswith(TARGETS[5][:-1])
    (details,) = listed.details(["The dog finds %s."], terms={"dog": "toutou"})
    assert ("toutou" in details.text, "%s" in details.text, details.inserted) == (True, True, [])


def test_a_fine_tuned_model_keeps_its_parents_entries_or_has_none(prepared, model, tmp_path):
    def trained(name, **options):
        train_here(prepared, tmp_path / name, "budget.steps=1", "ensemble=1", *options.pop("shape", ()), **options)
        return nmtkit.load(tmp_path / name, device="cpu").engine.shortlist

    parent, child = trained("parent"), trained("child", init_from=tmp_path / "parent")
    assert (child.lexicon[:, : parent.lexicon.shape[1]] == parent.lexicon).all()
    assert trained("orphan", init_from=model, shape=["model.width=64"]) is None
    assert nmtkit.load(tmp_path / "parent", model, device="cpu").engine.shortlist is None
    assert "Leave out --data" in refusal("export", "--model", "child", "--out", "x", "--data", prepared, cwd=tmp_path)
