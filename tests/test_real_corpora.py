"""Checks on public corpora, in the folder that NMTKIT_CORPORA names."""

import os
from pathlib import Path

import pytest
from helpers import run, side_for

from nmtkit.formats.bitext import open_bitext
from nmtkit.formats.languages import language_of
from nmtkit.formats.lines import TextFile
from nmtkit.text.tokenizer import Tokenizer

pytestmark = pytest.mark.skipif("NMTKIT_CORPORA" not in os.environ, reason="NMTKIT_CORPORA is not set")


CORPORA = Path(os.environ.get("NMTKIT_CORPORA", ""))


def side_by_language(path):
    if path.name.endswith((".tsv.gz", ".tmx.gz", ".xml.gz")):
        return zip(("en", "fr"), zip(*open_bitext(TextFile(path)).pairs, strict=True), strict=True)
    return [(language_of(path), TextFile(path))]


@pytest.mark.parametrize("folder", sorted(path.name for path in CORPORA.glob("*/") if "NMTKIT_CORPORA" in os.environ))
def test_every_line_of_a_corpus_returns_from_its_ids(folder):
    for path in (CORPORA / folder).iterdir():
        for language, lines in side_by_language(path):
            # Words are encoded one by one, so the distinct ones stand for all the lines.
            tokenizer = Tokenizer(language)
            words = list({word for line in lines for word in tokenizer.words(line)})
            side, text = side_for(tokenizer, words, merges=500), " ".join(words)
            assert side.decode(side.encode(text)) == text


@pytest.mark.parametrize("metric", ["bleu", "chrf"])
def test_the_official_scores_of_wmt22(metric):
    rows = [line.split("\t") for line in TextFile(CORPORA / "wmt22/de-fr.official-scores.tsv")]
    official = {row[1]: f"{float(row[5]):.2f}" for row in rows if row[4] == f"{metric}-A"}
    systems = [CORPORA / f"wmt22/de-fr.hyp.{name}.fr" for name in official]
    for reference in "wmt22/de-fr.ref.A.fr", "formats/wmttest2022.de-fr.xml.gz":
        done = run("score", "--ref", CORPORA / reference, "--metric", metric, "--score-only", *systems)
        assert (done.stdout.split(), done.stderr) == (list(official.values()), "")


@pytest.mark.parametrize(
    ("name", "columns", "pairs"),
    [("tatoeba/en-fr.tsv.gz", (), 142_787), ("dialogsum/dev.jsonl.gz", ("dialogue", "summary"), 500)],
)
def test_a_real_bitext_is_read_whole(name, columns, pairs):
    assert sum(map(all, open_bitext(TextFile(CORPORA / name), columns).pairs)) == pairs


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
