"""Large corpora, large vocabularies, large batches and many ranks, each at toy size."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import psutil
import pytest
import safetensors.torch
import torch
from conftest import COMMAND, STORED, contents, run, sample, sample_files, write
from hypothesis import given
from hypothesis import strategies as st
from test_faults import SMALL_BLOCKS, TINY, wait_for
from test_learning import PAIRS, train_state

import nmtkit
from nmtkit.backends.devices import Hardware
from nmtkit.config.loading import resolve_config
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.preprocessing import shards
from nmtkit.storage.prepared import PreparedData
from nmtkit.training import batches, optimizers
from nmtkit.training.auto_config import memory_estimate
from nmtkit.training.loss import Criterion, VocabularySampler
from nmtkit.training.schedule import Hyperparameters
from nmtkit.training.step import train_step


def weights(folder):
    return safetensors.torch.load_file(folder / "member-1.safetensors")


def test_blocks_and_processes_change_nothing(prepared, tmp_path):
    files = "--train", *sample_files("train"), "--valid", *sample_files("valid"), "--bpe-merges", 400
    run("preprocess", *files, "--threads", 3, cwd=tmp_path, before=SMALL_BLOCKS)
    assert contents(tmp_path / "prepared") == contents(prepared)


def test_forgetting_rare_tokens_loses_no_text(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "MAX_COUNTED", 300)
    lines = [f"{line} {number}" for number, line in enumerate(sample("train.fr", 1000))]
    files = write(tmp_path / "a", lines), write(tmp_path / "b", lines)
    nmtkit.prepare(files, valid=sample_files("valid"), out=tmp_path / "prepared", bpe_merges=20)
    data = PreparedData.load(tmp_path / "prepared")
    assert [data.processor.target.decode(data.target[row]) for row in range(1000)] == lines


@given(st.lists(st.integers(0, 30), min_size=1, max_size=200), st.integers(1, 100), st.integers(1, 200))
def test_an_epoch_of_shards_has_every_pair_once_and_resumes_anywhere(lengths, size, shard):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "SHARD_PAIRS", shard)
        made = batches.EpochBatches(np.array(lengths), np.array(lengths), size, "tokens", [1])
    stream = made.from_step(0)
    taken = [next(stream).tolist() for _ in range(2 * made.per_epoch)]
    assert sorted(row for batch in taken[made.per_epoch :] for row in batch) == list(range(len(lengths)))
    assert next(made.from_step(len(taken) * 2 // 3)).tolist() == taken[len(taken) * 2 // 3]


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
    twin, rule = table.clone(), optimizers.optimizer_for("source_embeddings", table, resolve_config().training)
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


def test_two_ranks_give_the_updates_of_one_process_with_both_their_batches(prepared, tmp_path):
    command = (
        "train",
        "--data",
        prepared,
        "--steps",
        8,
        "--ensemble",
        2,
        "--set",
        "training.dropout_ramp_epochs=0",
        *TINY,
    )
    run(*command, "--threads", 2, "--out", tmp_path / "one")
    done = run(*command, "--threads", 1, "--ranks", 2, "--out", tmp_path / "two")
    assert done.stderr.count("2 ranks") == done.stderr.count("wrote") == 1
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=1e-4, rtol=0)


def test_a_job_on_two_nodes_survives_a_killed_rank_and_resumes_on_one(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["train", "--data", str(STORED / "format-2/prepared"), "--steps", "100", *TINY]
    command += ["--set", "training.validations=5"]
    run(*command, "--threads", 2, "--out", tmp_path / "unbroken")
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    homes = [tmp_path / "node0", tmp_path / "node1"]
    nodes = []
    for number, home in enumerate(homes):
        home.mkdir()
        arguments = [*torchrun, f"--node-rank={number}", *COMMAND[1:], *command, "--threads", "1"]
        nodes.append(
            subprocess.Popen(arguments, cwd=home, stderr=subprocess.PIPE, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
        )
    wait_for(lambda: (homes[0] / "model/state/member-1.safetensors").exists() or nodes[0].poll())
    psutil.Process(nodes[1].pid).children()[0].kill()
    errors = [node.communicate(timeout=100)[1].decode() for node in nodes]
    assert "Error: lost contact with another rank" in errors[0]
    assert not list(homes[1].iterdir())
    assert "resuming at step" in run(*command, "--threads", 2, cwd=homes[0]).stderr
    records = (
        json.loads((folder / "member-1.json").read_text()) for folder in (homes[0] / "model", tmp_path / "unbroken")
    )
    resumed, unbroken = ({each["step"]: each["loss"] for each in record["validations"]} for record in records)
    assert resumed == pytest.approx(unbroken, rel=0.02)


@pytest.fixture
def leader(prepared, tmp_path):
    """Rank 0 of a job that goes on until it is stopped."""
    command = [*COMMAND, "train", "--data", prepared, "--steps", "100000", "--ranks", "2", "--threads", "1", *TINY]
    command += ["--set", "training.validations=50000"]
    with psutil.Popen(list(map(str, command)), cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        yield process
        if process.poll() is None:
            for each in *process.children(), process:
                each.kill()


def follower_of(leader):
    return wait_for(lambda: next((each for each in leader.children() if "nmtkit" in each.cmdline()), None))


def test_local_ranks_listen_on_loopback_and_a_signal_to_a_follower_saves_the_run(leader, tmp_path):
    wait_for(lambda: (tmp_path / "model/state/member-1.safetensors").exists() or leader.poll())
    follower = follower_of(leader)
    sockets = [each for process in (leader, follower) for each in process.net_connections()]
    follower.terminate()
    errors = leader.communicate(timeout=60)[1]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    assert (leader.returncode, "Error" in errors, "The same command resumes" in errors) == (130, False, True)
    assert not follower.is_running()


def test_a_follower_that_dies_at_the_start_ends_the_job(leader):
    follower_of(leader).kill()
    assert "Error: lost contact with another rank (it ended before" in leader.communicate(timeout=60)[1]
