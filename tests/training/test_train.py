import json
import shutil
import signal
import subprocess
import time
from itertools import repeat
from threading import Event

import pytest
import torch
from helpers import COMMAND, EXACT, SMALL, contents, refusal, run, sample, sample_files, train_here, write

import nmtkit
from nmtkit.storage.model import ModelFolder
from nmtkit.training import trainer, validation


def record(folder, member=1):
    return json.loads((folder / f"member-{member}.json").read_text())


def test_members_differ_and_learn(model):
    assert (model / "member-1.safetensors").read_bytes() != (model / "member-2.safetensors").read_bytes()
    assert (model / "member-1.safetensors").stat().st_mode == (model / "manifest.json").stat().st_mode
    for member in 1, 2:
        validations = record(model, member)["validations"]
        assert [each["step"] for each in validations] == [150, 300]
        assert validations[-1]["bleu"] > 50


@pytest.mark.parametrize("precision", ["auto", "fp32"])
def test_validation_bleu_equals_translate_and_score(prepared, tmp_path, precision):
    options = "--precision", precision
    run("train", "--data", prepared, "--steps", 60, *SMALL, *options, cwd=tmp_path)
    translated = run("translate", prepared / "valid.source.txt", *options, cwd=tmp_path).stdout
    scored = json.loads(run("score", "--ref", prepared / "valid.target.txt", "--json", stdin=translated).stdout)
    assert 5 < scored["score"] == max(each["bleu"] for each in record(tmp_path / "model")["validations"]) < 95


def test_an_interrupted_run_resumes_to_the_same_weights(little, tmp_path):
    command = ["train", "--data", str(little), "--steps", "50", *SMALL, *EXACT]
    for setting in "dropout=0.2", "average_from=0.25", "teacher_forcing=linear":
        command += ["--set", f"training.{setting}"]
    run(*command, "--out", tmp_path / "unbroken")
    broken = tmp_path / "broken"
    with subprocess.Popen([*COMMAND, *command, "--out", broken], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "validation loss" in line)
        process.send_signal(signal.SIGSTOP)
        try:
            assert "another `nmtkit train`" in refusal(*command, "--out", broken, "--force")
        finally:
            process.send_signal(signal.SIGTERM)
            process.send_signal(signal.SIGCONT)
        assert "resumes" in process.stderr.read()
    assert process.returncode == 130
    assert nmtkit.score(nmtkit.load(broken).translate(sample("test.en")), sample("test.fr")).score > 1
    assert "resuming at step " in run(*command, "--out", broken).stderr
    assert (broken / "member-1.safetensors").read_bytes() == (tmp_path / "unbroken/member-1.safetensors").read_bytes()


def test_a_model_is_replaced_only_by_force(model, prepared, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    before, same = contents(copy), ("train", "--data", prepared, "--config", model / "config.yaml", "--out", copy)
    assert "already trained" in run(*same).stderr
    assert "budget.steps was 300, now 2" in refusal(*same, "--steps", 2)
    assert "unknown setting" in refusal(*same, "--set", "width=8", "--force")
    run("preprocess", "--train", *sample_files("valid"), "--out", tmp_path / "other")
    assert "other data" in refusal(*same, "--data", tmp_path / "other")
    assert contents(copy) == before
    run(*same, "--steps", 2, "--ensemble", 1, "--force")
    assert record(copy)["steps"] == 2
    assert not (copy / "member-2.safetensors").exists()


@pytest.mark.parametrize("force_again", [True, False])
def test_force_keeps_the_old_model_until_the_new_one_has_finished(model, little, tmp_path, force_again):
    copy, stop = shutil.copytree(model, tmp_path / "model"), Event()
    before, settings = contents(copy), ("budget.steps=4", "ensemble=2")
    with pytest.raises(nmtkit.NmtkitError, match="diverged"):
        train_here(little, copy, "budget.steps=30", "training.learning_rate=1e30", force=True)
    with pytest.raises(KeyboardInterrupt):
        train_here(little, copy, *settings, force=True, stop=stop, on_step=lambda at: at.member == 2 and stop.set())
    assert contents(copy) == before
    steps = []
    train_here(little, copy, *settings, force=force_again, on_step=lambda at: steps.append(at.record.steps))
    assert (steps, record(copy, 2)["steps"]) == ([2, 3, 4], 4)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("preset", ["sutskever", "sutskever-small"])
def test_the_papers_presets_train_and_translate_whole_words(preset, tmp_path):
    run("preprocess", "--train", *sample_files("valid"), "--bpe-merges", 0, "--vocab-size", 60, 60, cwd=tmp_path)
    small = "--set", "model.width=32", "--set", "training.validations=2"
    run("train", "--preset", preset, *small, "--epochs", 7.5, *EXACT, cwd=tmp_path)
    losses = [each["loss"] for each in record(tmp_path / "model")["validations"]]
    assert losses[-1] < losses[0]
    translator = nmtkit.load(tmp_path / "model", precision="fp32")
    for details in translator.details(sample("test.en", 3), 1):
        assert sum(details.token_scores) == pytest.approx(details.log_prob, abs=1e-3)
    assert translator.processor.sizes == (60, 60)


def test_the_best_weights_are_kept_not_the_last(little, tmp_path, monkeypatch):
    bleus, snapshots = iter([10.0, 30.0, 20.0]), []

    def measure(_validator, translator, *_):
        snapshots.append(translator.engine.model.network.output_bias.tolist())
        return 1.0, next(bleus), 150

    monkeypatch.setattr(validation.Validator, "measure", measure)
    train_here(little, tmp_path / "model", "budget.steps=6", "training.validations=3")
    assert ModelFolder.open(tmp_path / "model").weights(1)["output_bias"].tolist() == snapshots[1] != snapshots[2]


def test_a_time_budget_is_shared_and_the_schedule_fitted_to_it(prepared, tmp_path, monkeypatch):
    """On a clock that moves only when a step or a validation is done."""
    now, factors = [0.0], []

    def step(_state, _batch, hyperparameters, *_):
        now[0] += 0.25
        factors.append(hyperparameters.lr_factor)
        return torch.ones(())

    def measure(*_):
        now[0] += 3
        return 1.0, 1.0, 150

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(trainer, "train_step", step)
    monkeypatch.setattr(validation.Validator, "measure", measure)
    settings = "budget.seconds=120", "ensemble=2", "training.validations=null"
    first, second = train_here(prepared, tmp_path / "model", *settings)
    assert now[0] == pytest.approx(120, abs=2)
    assert first.steps == pytest.approx(second.steps, rel=0.05)
    assert max(factors) == 1
    assert max(factors[first.steps - 1], factors[-1]) < 0.02


def test_validation_that_would_overrun_covers_a_sample(translator):
    pairs = list(zip(sample("valid.en", 30), sample("valid.fr", 30), strict=True))
    validator = validation.Validator(translator.processor, pairs)
    assert validator.measure(translator, allowed_seconds=0, expected_seconds=0.04)[2] == 10
    assert validator.measure(translator, allowed_seconds=1e6, expected_seconds=1e6) == pytest.approx(
        validator.measure(translator, allowed_seconds=1e6, expected_seconds=1), abs=1e-4
    )


@pytest.mark.parametrize(("steps", "validations"), [(100, 1), (20_000, 10)])
def test_a_longer_run_affords_more_validations(prepared, tmp_path, monkeypatch, steps, validations):
    monkeypatch.setattr(trainer, "train_step", lambda *_: torch.ones(()))
    monkeypatch.setattr(trainer.Setup, "batches", lambda *_: repeat([([4], [4])]))
    monkeypatch.setattr(validation.Validator, "measure", lambda *_: (1.0, 1.0, 150))
    (result,) = train_here(prepared, tmp_path / "model", f"budget.steps={steps}", "training.validations=null")
    assert [each.step for each in result.validations] == list(range(0, steps + 1, steps // validations))[1:]


def test_divergence_stops_the_run_and_saves_nothing(little, tmp_path):
    with pytest.raises(nmtkit.NmtkitError, match="diverged"):
        train_here(little, tmp_path / "model", "budget.steps=100", "training.learning_rate=1e30")
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "model.widht=3"], "unknown setting 'model.widht'. The nearest is 'model.width'"),
        (["--set", "model=3"], "model is a section"),
        (["--set", "model.width"], "expected KEY=VALUE"),
        (["--set", "training.dropout=2"], "training.dropout=2"),
        (["--set", "training.learning_rate=.nan"], "finite"),
        (["--set", "model.heads=7"], "multiple of heads"),
        (["--preset", "tiny"], "unknown preset 'tiny'"),
        (["--config", "broken.yaml"], "broken.yaml, line 2"),
        (["--set", "training={a: 1, a: 2}"], "a is given twice"),
        (["--data", "."], "not a prepared folder"),
        (["--device", "cuda:99"], "no device cuda:99"),
    ],
)
def test_bad_settings_are_refused_and_leave_nothing(prepared, tmp_path, arguments, message):
    file = write(tmp_path / "broken.yaml", ["model:", "\twidth: 3"])
    assert message in refusal("train", "--data", prepared, *arguments, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == [file]


def test_validation_loss_is_for_each_token_that_was_scored(tmp_path):
    link = "https://example.org/a/long/address/that/is/one/placeholder"
    valid = write(tmp_path / "v.en", [f"A dog {link}."]), write(tmp_path / "v.fr", [f"Un chien {link}."])
    nmtkit.prepare(sample_files("valid"), valid=valid, out=tmp_path / "data")
    (record,) = train_here(tmp_path / "data", tmp_path / "model", "budget.steps=2")
    translator = nmtkit.load(tmp_path / "model", precision="fp32")
    (log_prob,) = translator.score([f"A dog {link}."], [f"Un chien {link}."])
    assert record.best.loss == pytest.approx(-log_prob / (len(translator.processor.target.encode("Un chien.")) + 2))


def test_validation_bleu_of_japanese_is_that_of_score(tmp_path):
    kana = str.maketrans({chr(97 + n): chr(0x3042 + 2 * n) for n in range(26)} | {" ": None})
    sources, targets = sample("train.en", 20), [line.lower().translate(kana) for line in sample("train.en", 20)]
    files = write(tmp_path / "a.en", sources), write(tmp_path / "a.ja", targets)
    nmtkit.prepare(files, valid=files, out=tmp_path / "data", max_ratio=100)
    (record,) = train_here(tmp_path / "data", tmp_path / "model", "budget.steps=30")
    found = nmtkit.score(nmtkit.load(tmp_path / "model", precision="fp32").translate(sources), targets, lang="ja")
    assert record.best.bleu == pytest.approx(found.score)
    assert found.score > 1
    assert found.details["ref_len"] > 200


def test_a_partial_validation_is_shown_as_partial(prepared, tmp_path):
    assert (
        "of 30 lines that there was time for); trained"
        in run("train", "--data", prepared, "--time", "0.1s", "--set", "model.width=8", cwd=tmp_path).stderr
    )
    (member,) = json.loads(run("info", "--json", cwd=tmp_path).stdout)["members"]
    assert member["validation_partial"]
    assert member["validation_lines"] < member["validation_total_lines"] == 30
