import pytest
from helpers import run, sample, write

import nmtkit
from nmtkit.storage.prepared import PreparedData

SOURCES, TARGETS = sample("train.en", 1000), sample("train.fr", 1000)


def warnings(tmp_path, sources, targets, **options):
    files = write(tmp_path / "c.en", sources), write(tmp_path / "c.fr", targets)
    return nmtkit.prepare(files, out=tmp_path / "prepared", **options).warnings


@pytest.mark.parametrize("size", [40, 60, 1000])
def test_sound_text_raises_no_alarm(tmp_path, size):
    assert warnings(tmp_path, SOURCES[:size], TARGETS[:size]) == []


@pytest.mark.parametrize(
    ("sources", "targets", "message"),
    [
        (SOURCES, SOURCES, "identical in 100%"),
        (SOURCES[1:], TARGETS[:-1], "shifted by 1 from about pair 1. The target has extra"),
        (SOURCES[:-3], TARGETS[:410] + TARGETS[413:], "shifted by 3 from about pair 411. The source has extra"),
        (SOURCES, [line.replace("e", "e@@ ") for line in TARGETS], "the target seems to be BPE-segmented"),
    ],
    ids=["identical", "shifted", "shifted later", "segmented"],
)
def test_a_suspect_corpus_is_named_by_preprocess_and_again_by_train(tmp_path, sources, targets, message):
    assert message in warnings(tmp_path, sources, targets)[0]
    assert message in run("train", "--steps", 1, "--set", "model.width=8", "--quiet", cwd=tmp_path).stderr


def test_validation_lines_and_duplicates_leave_the_training_set(tmp_path):
    valid = write(tmp_path / "v.en", SOURCES[:20]), write(tmp_path / "v.fr", TARGETS[20:40])
    (warning,) = warnings(tmp_path, SOURCES + SOURCES[-50:], TARGETS + TARGETS[-50:], valid=valid)
    assert warning.startswith("20 training pairs")
    assert len(PreparedData.load(tmp_path / "prepared").source) == 980
    warnings(tmp_path, SOURCES * 2, TARGETS * 2, valid=valid, keep_duplicates=True, force=True)
    assert len(PreparedData.load(tmp_path / "prepared").source) == 1960


def test_a_validation_line_that_training_would_refuse_is_left_out(tmp_path):
    valid = (
        write(tmp_path / "v.en", ["A dog.", "", "dog " * 10_001]),
        write(tmp_path / "v.fr", ["Un chien.", "", "Non."]),
    )
    assert "pair 3: over 10,000 subwords" in warnings(tmp_path, SOURCES[:60], TARGETS[:60], valid=valid)[0]
    run("train", "--steps", 1, "--set", "model.width=8", cwd=tmp_path)
    valid = write(tmp_path / "v.en", ["A dog."]), write(tmp_path / "v.fr", ["chien " * 10_000])
    with pytest.raises(nmtkit.NmtkitError, match="pair 1: over 10,000 subwords"):
        warnings(tmp_path, SOURCES[:60], TARGETS[:60], valid=valid, force=True)
