"""Checks on public corpora, in the folder that NMTKIT_CORPORA names."""

import os
import unicodedata
from pathlib import Path

import pytest
from conftest import run

from nmtkit.files import TextFile
from nmtkit.text.tokenizer import Tokenizer, detokenize

pytestmark = pytest.mark.skipif("NMTKIT_CORPORA" not in os.environ, reason="NMTKIT_CORPORA is not set")

CORPORA = Path(os.environ.get("NMTKIT_CORPORA", ""))


@pytest.mark.parametrize("language", ["en", "fr"])
def test_every_line_of_news_returns(language):
    tokenizer = Tokenizer(language)
    for line in TextFile(CORPORA / f"newstest/newstest2014.{language}"):
        tokens = [token for word in tokenizer.words(line) for token in tokenizer.tokens(word)]
        assert detokenize(tokens) == " ".join(unicodedata.normalize("NFC", line).split())


def test_a_real_moses_list_reranks_to_its_known_bleu():
    best = run("rerank", CORPORA / "moses-en-sw/test.nbest.gz").stdout
    scored = run("score", "--ref", CORPORA / "moses-en-sw/test.sw", "--tokenized", "--score-only", stdin=best)
    assert scored.stdout == "33.59\n"


@pytest.mark.parametrize("method", ["mira", "mert"])
def test_an_old_moses_list_is_tuned_and_reranked(tmp_path, method):
    nbest, reference = CORPORA / "moses-old/nbest.gz", CORPORA / "moses-old/reference.en"
    (tmp_path / "weights").write_text(run("tune", "--ref", reference, "--method", method, nbest).stdout)
    choices = [], ["--weights", tmp_path / "weights"], ["--oracle", "--ref", reference]
    texts = (run("rerank", *choice, nbest).stdout for choice in choices)
    score = "score", "--ref", reference, "--tokenized", "--lowercase", "--score-only"
    moses, tuned, oracle = (float(run(*score, stdin=text).stdout) for text in texts)
    assert moses < tuned < oracle


def test_phrase_marks_never_reach_the_output():
    best = run("rerank", CORPORA / "moses-old/segments.nbest").stdout
    assert best == "taming politicians on both sides of the Atlantic\n"
