"""Training that starts from another model."""

import shutil
from threading import Event

import pytest
import safetensors.numpy
import torch
import yaml
from helpers import (
    SMALL,
    contents,
    refusal,
    run,
    sample,
    sample_files,
    write,
)

import nmtkit
from nmtkit.config.loading import read_config
from nmtkit.storage.model import ModelFolder
from nmtkit.training.schedule import dropout_rate

SOURCES, TARGETS = sample("test.en"), sample("test.fr")


@pytest.fixture(scope="session")
def alike(made_once, little_files, model):
    return made_once("like", "preprocess", *little_files, "--like", model)


def test_fine_tuning_keeps_the_vocabulary_and_adapts(model, translator, tmp_path):
    def restyled(lines):
        return [line.replace(".", " !") for line in lines]

    files = (
        write(tmp_path / "d.en", sample("train.en", 400)),
        write(tmp_path / "d.fr", restyled(sample("train.fr", 400))),
    )
    run("preprocess", "--train", *files, "--out", tmp_path / "other")
    tune = "train", "--init-from", model, "--steps", 25, "--ensemble", 1, "--set", "training.batch_size=512"
    assert f"--like {model}" in refusal(*tune, "--data", "other", cwd=tmp_path)
    run("preprocess", "--train", *files, "--like", model, cwd=tmp_path)
    assert "another shape" in refusal(*tune, "--set", "model.width=32", cwd=tmp_path)
    run(*tune, cwd=tmp_path)
    both = translator, nmtkit.load(tmp_path / "model")
    before, after = (nmtkit.score(each.translate(SOURCES), restyled(TARGETS)).score for each in both)
    assert after > before + 3
    together = nmtkit.load(model, tmp_path / "model").translate(SOURCES)
    assert nmtkit.score(together, TARGETS).score > 50


def test_training_for_longer_starts_each_member_from_its_own_weights(model, alike, tmp_path):
    still = "--set", "training.learning_rate=1e-12", "--set", "training.muon_learning_rate=1e-12"
    run("train", "--data", alike, "--init-from", model, "--steps", 1, *still, "--tensorboard", "logs", cwd=tmp_path)
    for name in "member-1.safetensors", "member-2.safetensors":
        torch.testing.assert_close(*(safetensors.numpy.load_file(each / name) for each in (model, tmp_path / "model")))
    assert b"member-2/validation_bleu" in next((tmp_path / "logs").iterdir()).read_bytes()


def fine_tune(alike, out, stop_after=None, **options):
    stop = Event()

    def on_step(status):
        if status.record.steps == stop_after:
            stop.set()

    settings = {"training.batch_size": 256, "training.validations": 1} | options.pop("settings", {})
    machine = {"device": "cpu", "threads": 1, "precision": "fp32"}
    return nmtkit.train(alike, out, steps=4, settings=settings, on_step=on_step, stop=stop, **machine, **options)


def weights(folder):
    return {name: content for name, content in contents(folder).items() if name.suffix == ".safetensors"}


@pytest.mark.parametrize("named", ["parent", "moved"])
def test_a_run_resumes_after_its_parent_has_moved(alike, model, tmp_path, named):
    parent = shutil.copytree(model, tmp_path / "parent")
    write(parent / "notes.txt", ["private"])
    fine_tune(alike, tmp_path / "unbroken", init_from=parent)
    with pytest.raises(KeyboardInterrupt):
        fine_tune(alike, tmp_path / "tuned", stop_after=2, init_from=parent)
    assert not list((tmp_path / "tuned").rglob("notes.txt"))
    parent.rename(tmp_path / "moved")
    fine_tune(alike, tmp_path / "tuned", init_from=tmp_path / named)
    assert len(weights(tmp_path / "tuned")) == 2
    assert weights(tmp_path / "tuned") == weights(tmp_path / "unbroken")


def test_another_parent_is_another_run(alike, model, tmp_path):
    fine_tune(alike, tmp_path / "other", init_from=model)
    with pytest.raises(KeyboardInterrupt):
        fine_tune(alike, tmp_path / "tuned", stop_after=2, init_from=model)
    with pytest.raises(nmtkit.NmtkitError, match="init_from was"):
        fine_tune(alike, tmp_path / "tuned", init_from=tmp_path / "other")
    fine_tune(alike, tmp_path / "tuned", init_from=tmp_path / "other", force=True)
    assert read_config(tmp_path / "tuned/config.yaml").init_from == str(tmp_path / "other")


@pytest.mark.parametrize("way", ["settings", "config"])
def test_init_from_as_a_setting_inherits_the_network_and_goes_on_with_dropout(alike, model, tmp_path, way):
    setting = {"init_from": str(model)}
    given = setting if way == "settings" else write(tmp_path / "run.yaml", [yaml.safe_dump(setting)])
    fine_tune(alike, tmp_path / "tuned", **{way: given})
    parent, child = ModelFolder.open(model), read_config(tmp_path / "tuned/config.yaml")
    assert (child.model, child.ensemble) == (parent.config.model, 2)
    reached = dropout_rate(parent.config.training, parent.record(1).validations[-1].epoch)
    assert dropout_rate(child.training, 0) == pytest.approx(reached, abs=0.001)
    assert reached > 0.05


def test_a_right_to_left_model_can_start_from_a_left_to_right_one(model, translator, tmp_path):
    run("preprocess", "--train", *sample_files("train"), "--like", model, "--reverse-target", cwd=tmp_path)
    run("train", "--init-from", model, "--ensemble", 1, "--steps", 130, *SMALL, cwd=tmp_path)
    backwards = nmtkit.load(tmp_path / "model")
    assert backwards.processor.settings.reverse_target
    assert backwards.processor.target.vocabulary.tokens == translator.processor.target.vocabulary.tokens
    assert nmtkit.score(backwards.translate(sample("test.en")), sample("test.fr")).score > 40
