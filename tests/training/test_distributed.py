import json
import os
import socket
import subprocess
import sys

import psutil
import pytest
import safetensors.torch
import torch
from helpers import COMMAND, STORED, TINY, run, wait_for


def weights(folder):
    return safetensors.torch.load_file(folder / "member-1.safetensors")


@pytest.mark.parametrize("preset", ["default", "sutskever-small"])  # They augment in different ways.
def test_two_ranks_give_the_updates_of_one_process_with_both_their_batches(little, tmp_path, preset):
    command = "train", "--data", little, "--preset", preset, "--steps", 8, "--ensemble", 2, *TINY
    command += "--set", "training.dropout_ramp_epochs=0", "--set", "training.copy_lessons=0.25"
    command += "--set", "training.validations=1"
    run(*command, "--threads", 2, "--out", tmp_path / "one")
    done = run(*command, "--threads", 1, "--ranks", 2, "--out", tmp_path / "two")
    assert done.stderr.count("2 ranks") == done.stderr.count("wrote") == 1
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=1e-4, rtol=0)
    one, two = (json.loads((tmp_path / name / "member-1.json").read_text()) for name in ("one", "two"))
    assert one["target_tokens"] == two["target_tokens"]


@pytest.mark.slow
def test_a_job_on_two_nodes_survives_a_killed_rank_and_resumes_on_one(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["train", "--data", str(STORED / "format-2/prepared"), "--steps", "45", *TINY]
    command += ["--set", "training.validations=3"]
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
def leader(little, tmp_path):
    """Rank 0 of a job that goes on until it is stopped."""
    command = [*COMMAND, "train", "--data", little, "--steps", "100000", "--ranks", "2", "--threads", "1", *TINY]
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
