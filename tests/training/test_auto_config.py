"""The settings that `auto` chooses."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml
from helpers import patches, refusal, run

from nmtkit.backends.devices import Hardware
from nmtkit.config.loading import resolve_config
from nmtkit.storage.sequences import Sequences
from nmtkit.training.auto_config import choose_settings


@pytest.mark.parametrize(
    ("arguments", "before", "message"),
    [
        (["--set", "model.width=60000"], None, "parameters needs about"),
        ([], patches.nearly_full_disk, "0.1 MB free"),
    ],
    ids=["memory", "disk"],
)
def test_a_run_that_cannot_fit_says_so_at_once(prepared, tmp_path, arguments, before, message):
    assert message in refusal("train", "--data", prepared, *arguments, cwd=tmp_path, before=before)
    assert not list(tmp_path.iterdir())


def chosen(pairs, *overrides, cores=2, precision="fp32", vocabulary=10_000, hardware=None):
    target = Sequences(np.broadcast_to(4, 20 * pairs), 20 * np.arange(pairs + 1))
    config = resolve_config(overrides=overrides)
    return config.with_choices(
        choose_settings(config, target, vocabulary, hardware or Hardware.choose("cpu", cores, precision))
    )


@pytest.mark.parametrize(
    ("pairs", "budget", "width"),
    [
        (600_000, ["budget.seconds=60"], 128),
        (600_000, ["budget.seconds=600"], 192),
        (600_000, ["budget.seconds=3600"], 256),
        (600_000, ["budget.seconds=3600", "ensemble=6"], 192),
        (600_000, ["budget.epochs=10"], 512),
        (600_000, ["budget.epochs=10", "budget.seconds=600"], 192),
        (20_000, ["budget.seconds=360000"], 256),
    ],
)
def test_the_width_follows_the_budget_as_far_as_the_corpus_allows(pairs, budget, width):
    assert chosen(pairs, *budget).model.width == width


@pytest.mark.parametrize(
    ("budget", "layers"),
    [
        (["budget.seconds=120"], 1),
        (["budget.seconds=600"], 2),
        (["budget.seconds=600", "ensemble=4"], 1),
        (["budget.epochs=1"], 2),
    ],
)
def test_only_a_run_that_is_short_of_time_gets_a_single_encoder_layer(budget, layers):
    assert chosen(30_000, *budget).model.encoder_layers == layers


def test_a_faster_machine_gets_a_wider_network_and_larger_batches():
    slow, fast = (chosen(10**6, "budget.seconds=600", cores=n, precision=p) for n, p in [(2, "fp32"), (16, "bf16")])
    assert fast.model.width > slow.model.width
    assert fast.training.batch_size > slow.training.batch_size


def test_an_h100_gets_a_wider_network_than_32_cores(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(multi_processor_count=132))
    gpu = Hardware(torch.device("cuda", 0), torch.bfloat16, int8=False, cores=16)
    on_cpu = chosen(10**7, "budget.seconds=3600", cores=32, precision="bf16")
    assert chosen(10**7, "budget.seconds=3600", hardware=gpu).model.width > on_cpu.model.width


def test_what_the_user_sets_stays_and_the_rest_fits_it():
    config = chosen(30_000, "budget.epochs=10", "model.width=512")
    assert (config.model.width, config.training.batch_size, config.training.muon_learning_rate) == (512, 4096, 0.0025)
    assert chosen(30_000, "budget.seconds=60", "model.heads=6").model.width == 132
    assert chosen(30_000, "budget.epochs=10", "training.batch_unit=sentences").training.batch_size == 98


@pytest.mark.parametrize(
    ("seconds", "vocabulary", "size"), [(100, 3500, 512), (100, 500, None), (600, 3500, None), (600, 14_000, 1536)]
)
def test_a_longer_run_scores_more_of_the_vocabulary(seconds, vocabulary, size):
    assert chosen(30_000, f"budget.seconds={seconds}", vocabulary=vocabulary).training.softmax_sample == size


def test_a_smaller_corpus_gets_more_weight_decay():
    small, medium, large = (chosen(pairs, "budget.seconds=3600").training for pairs in (2000, 20_000, 600_000))
    assert 0.6 == small.weight_decay > medium.weight_decay > large.weight_decay > 0
    assert 1 / (medium.muon_learning_rate * medium.weight_decay) == pytest.approx(4 * 20_000 * 21 / 2048, rel=0.01)


def test_choices_are_reported_stored_and_kept_on_another_machine(little, tmp_path):
    command = "train", "--data", little, "--steps", 2, "--device", "cpu"
    assert "chose model.width=96" in run(*command, "--threads", 1, cwd=tmp_path).stderr
    assert yaml.safe_load((tmp_path / "model/config.yaml").read_text())["training"]["batch_size"] == 2048
    again = run(*command, "--threads", 32, cwd=tmp_path).stderr
    assert "batch_size=2048" in again
    assert "already trained" in again
