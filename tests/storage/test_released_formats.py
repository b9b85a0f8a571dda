"""Folders that earlier releases wrote, from synthetic text. They are never made again."""

import json
import shutil

import pytest
from helpers import EXACT, STORED, run

import nmtkit
from nmtkit.formats.folders import FORMAT_VERSION

PAIRS = ["A dog runs.", "The small cat sleeps here."], ["Un chien court.", "Le petit chat dort ici."]

SCORES = {  # as the release that wrote the folder gave them
    "format-1/attentive": [-44.5451, -71.2762],
    "format-1/plain": [-52.0724, -78.0042],
    "format-1/unfinished": [-47.9629, -74.5657],
    "format-2/convs2s": [-47.1103, -71.1502],
    "format-2/bahdanau": [-40.1875, -70.5044],
    "format-2/unfinished": [-46.6253, -75.5874],
    "format-3/default": [-46.6454, -80.1544],
    "format-3/unfinished": [-49.5673, -83.9189],
}


@pytest.mark.parametrize("name", SCORES)
def test_a_stored_model_scores_as_it_did(name):
    assert nmtkit.load(STORED / name, precision="fp32").score(*PAIRS) == pytest.approx(SCORES[name], abs=1e-3)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_run_resumes_on_its_stored_data(tmp_path, version):
    folder = STORED / f"format-{version}"
    model = shutil.copytree(folder / "unfinished", tmp_path / "model")
    done = run("train", "--data", folder / "prepared", "--config", model / "config.yaml", "--out", model, *EXACT)
    assert "resuming at step 20" in done.stderr
    assert json.loads((model / "member-1.json").read_text())["steps"] == 40


def test_stored_graphs_score_and_search_as_they_did():
    translator = nmtkit.load(STORED / "format-3/exported")
    assert translator.engine.shortlist.common == 20
    assert translator.score(*PAIRS) == pytest.approx([-46.6566, -80.1648], abs=0.02)
    assert translator.translate(PAIRS[0], max_length=5) == ["LLes ll", "Es lddl"]
