from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import (
    DATA,
    STORED,
    sample,
    sample_files,
    train_here,
    write,
)

import nmtkit

SOURCES, TARGETS = sample("test.en"), sample("test.fr")


def test_the_api_does_the_whole_job_in_silence(tmp_path, capfd):
    before = torch.get_rng_state()
    report = nmtkit.prepare(sample_files("valid"), valid=sample_files("valid"), out=tmp_path / "prepared")
    assert (report.kept, len(report.warnings)) == (150, 1)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda name: train_here(tmp_path / "prepared", tmp_path / name, "budget.steps=5"), "ab"))
    assert (tmp_path / "a/member-1.safetensors").read_bytes() == (tmp_path / "b/member-1.safetensors").read_bytes()
    rows = [f"0 ||| {text} ||| LM0= -1 ||| -1" for text in (TARGETS[0] * 3, TARGETS[0])]
    files = write(tmp_path / "list", rows), write(tmp_path / "source", SOURCES[:1]), tmp_path / "rescored"
    nmtkit.rescore(nmtkit.load(tmp_path / "a"), *files)
    with pytest.raises(nmtkit.NmtkitError, match="already exists"):
        nmtkit.rescore(nmtkit.load(tmp_path / "a"), *files)
    assert nmtkit.score(nmtkit.rerank(tmp_path / "rescored"), TARGETS[:1]).score == pytest.approx(100)
    assert capfd.readouterr() == ("", "")
    assert torch.get_rng_state().equal(before)


def test_threads_share_a_translator(translator):
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(translator.translate, [SOURCES[start::4] for start in range(4)]))
    whole = translator.translate(SOURCES)
    assert found == [whole[start::4] for start in range(4)]


VALID = sample_files("valid")

BAD_CALLS = [
    (lambda _: nmtkit.prepare(), "Give the training text"),
    (lambda _: nmtkit.prepare("missing.tsv"), "missing.tsv"),
    (lambda _: nmtkit.prepare(5), "train cannot be 5"),
    (lambda _: nmtkit.prepare(VALID, out=DATA / "test.en/prepared"), "Not a directory"),
    (lambda _: nmtkit.prepare(VALID, merges=5), "The nearest is 'bpe_merges'"),
    (lambda _: nmtkit.prepare(VALID, like=STORED / "format-2/prepared", lowercase=True), "leave out --lowercase"),
    (lambda _: nmtkit.prepare(VALID, vocab_size=(100, 100)), "needs --bpe-merges 0"),
    (lambda _: nmtkit.prepare(VALID, vocab_size=(100, 1), bpe_merges=0), "5 or more"),
    (lambda _: nmtkit.prepare(VALID, columns=("a", "b")), "--columns is for"),
    (lambda _: nmtkit.prepare(VALID, monolingual=True), "no parallel text"),
    (lambda _: nmtkit.prepare(VALID, langs="en"), "langs cannot be 'en'"),
    (lambda _: nmtkit.prepare(VALID, encoding="klingon"), "unknown encoding"),
    (lambda _: nmtkit.train("missing"), "does not exist"),
    (lambda _: nmtkit.train(settings={"model.widht": 8}), "The nearest is 'model.width'"),
    (lambda _: nmtkit.train(settings=["model.width=8"]), "settings cannot be"),
    (lambda _: nmtkit.train(seconds="10m"), "seconds cannot be '10m'"),
    (lambda _: nmtkit.train(precision="int8"), "precision cannot be 'int8'"),
    (lambda _: nmtkit.train(step=5), "The nearest is 'steps'"),
    (lambda _: nmtkit.load(), "missing a required argument"),
    (lambda _: nmtkit.load(None), "folder cannot be None"),
    (lambda _: nmtkit.load("model", threads=0), "1 or more"),
    (lambda _: nmtkit.score("A dog.", "A dog."), "hypotheses cannot be 'A dog.'"),
    (lambda _: nmtkit.score([None], ["a"]), "hypotheses cannot be"),
    (lambda _: nmtkit.score([], []), "0 hypotheses"),
    (lambda _: nmtkit.score(["a"], ["a"], metric="meteor"), "'bleu', 'chrf'"),
    (lambda _: nmtkit.rescore("model", "list", "source", "out"), "translator cannot be 'model'"),
    (lambda translator: nmtkit.rescore(translator, "list", "source", "out", name="a_b"), "letters and digits"),
    (lambda translator: translator.translate("A dog."), "not one string"),
    (lambda translator: translator.translate(["A dog."], beam=0), "beam cannot be 0"),
    (lambda translator: translator.translate(["A dog."], prune=-1), "prune cannot be -1"),
    (lambda translator: translator.score(["A dog."], []), "1 sources but 0 targets"),
    (lambda translator: translator.translate(None), "expected a list"),
    (lambda translator: translator.translate([None]), "item 0"),
    (lambda translator: translator.translate(["A dog."], beams=2), "The nearest is 'beam'"),
    (lambda translator: translator.translate(["A dog."], beam=2.5), "beam cannot be 2.5"),
    (lambda translator: translator.translate(["A dog."], prune=float("nan")), "not a number"),
    (lambda translator: translator.translate(["A dog."], top_k=2), "for sampling"),
    (lambda translator: translator.translate(["A dog."], terms=["dog"]), "terms cannot be"),
    (lambda translator: translator.translate(["A dog."], terms={"dog": None}), "terms cannot be"),
    (lambda translator: translator.translate(["A dog."], prefixes=[]), "0 prefixes"),
    (lambda translator: translator.nbest(["A dog."], "many"), "n cannot be 'many'"),
]


@pytest.mark.parametrize(("call", "message"), BAD_CALLS, ids=[message for _, message in BAD_CALLS])
def test_the_api_refuses_what_the_commands_refuse(translator, tmp_path, monkeypatch, call, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(nmtkit.NmtkitError, match=message):
        call(translator)
