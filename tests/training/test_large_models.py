import numpy as np
import pytest
import torch
from helpers.networks import PAIRS, train_state

from nmtkit.backends.devices import Hardware
from nmtkit.config.loading import resolve_config
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.training import optimizers
from nmtkit.training.auto_config import memory_estimate
from nmtkit.training.loss import Criterion, VocabularySampler
from nmtkit.training.schedule import Hyperparameters
from nmtkit.training.step import train_step


@pytest.mark.parametrize("how", ["setting", "estimate", "error"])
def test_a_batch_in_parts_gives_the_same_update(how, monkeypatch):
    whole, parted = (
        train_state("sutskever"),
        train_state("sutskever", f"training.accumulation={3 if how == 'setting' else 1}"),
    )
    train_step(whole, PAIRS, Hyperparameters(1), 0)
    compute_loss, sizes = Criterion.__call__, []

    def cramped(criterion, network, pairs, *rest):
        if how == "error" and len(pairs) > 2:
            torch.empty(2**60)
        sizes.append(len(pairs))
        return compute_loss(criterion, network, pairs, *rest)

    monkeypatch.setattr(Criterion, "__call__", cramped)
    if how == "estimate":
        parted.parallel.max_tokens = 20
    train_step(parted, PAIRS, Hyperparameters(1), 0)
    assert max(sizes) == 2
    torch.testing.assert_close(parted.weights, whole.weights)


def test_updating_only_the_rows_in_use_equals_adam_without_momentum(monkeypatch):
    monkeypatch.setattr(optimizers, "LARGE_TABLE", 5)
    torch.manual_seed(0)
    table = torch.randn(9, 4)
    twin, (rule,) = table.clone(), optimizers.optimizers_for({"source_embeddings": table}, resolve_config().training)
    adam = torch.optim.Adam([twin], lr=0.01, betas=(0.0, 0.98))
    for step in range(12):
        twin.grad = torch.randn(9, 4) * (torch.rand(9, 1) < 0.3)
        rule.update(twin.grad.to_sparse(1) if step % 4 else twin.grad.clone(), 1)
        adam.step()
    torch.testing.assert_close(table, twin)


def test_large_tables_learn_by_rows(monkeypatch):
    monkeypatch.setattr(optimizers, "LARGE_TABLE", 5)
    state = train_state("default", threads=2, vocabulary=2000, sampler=VocabularySampler(np.ones(2000), 20))
    before = state.weights["target_embeddings"].clone()
    losses = [train_step(state, PAIRS, Hyperparameters(3), step) for step in range(30)]
    assert losses[-1] < losses[0] / 2
    assert 500 < (state.weights["target_embeddings"] == before).all(dim=1).sum() < 1900


def test_the_papers_network_is_expected_to_fit_in_16_gb():
    config = resolve_config("sutskever")
    with torch.device("meta"):
        estimate = memory_estimate(Seq2Seq(config.model, 160_000, 80_000), config, Hardware.choose("cpu", 2), 2)
    assert estimate.weights == estimate.state == pytest.approx(4 * 384e6, rel=0.01)
    assert estimate.memory + 128 * 60 * estimate.per_token < 16e9
