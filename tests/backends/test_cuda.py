import os
import signal
import subprocess

import pytest
import safetensors.torch
import torch
from helpers import COMMAND, SMALL, run, sample, wait_for

import nmtkit

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


PAIRS = sample("test.en"), sample("test.fr")


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-4), ("bf16", 0.25)])
def test_a_gpu_scores_as_a_cpu_does(model, translator, precision, tolerance):
    on_gpu = nmtkit.load(model, device="cuda", precision=precision)
    assert on_gpu.score(*PAIRS) == pytest.approx(translator.score(*PAIRS), abs=tolerance)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_model_trained_on_a_gpu_translates_on_either_device(prepared, tmp_path, precision):
    options = "--device", "cuda", "--precision", precision
    done = run("train", "--data", prepared, "--steps", 300, *SMALL, *options, cwd=tmp_path)
    assert "Warning" not in done.stderr
    for device in "cpu", "cuda":
        assert nmtkit.score(nmtkit.load(tmp_path / "model", device=device).translate(PAIRS[0]), PAIRS[1]).score > 50


def test_two_ranks_on_nccl_save_on_ctrl_c_and_resume_as_one_process(prepared, tmp_path):
    command = ["train", "--data", str(prepared), "--steps", "120", *SMALL, "--device", "cuda", "--precision", "fp32"]
    command += ["--set", "training.dropout=0", "--set", "training.validations=12", "--set", "training.optimizer=sgd"]
    job = {"NMTKIT_RENDEZVOUS": str(tmp_path), "WORLD_SIZE": "2"}
    job |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    # NCCL lets two ranks share a GPU only if it takes them for different hosts.
    environments = (os.environ | job | {"RANK": rank, "NCCL_HOSTID": f"host-{rank}"} for rank in "01")
    ranks = [
        subprocess.Popen([*COMMAND, *command], cwd=tmp_path, env=each, stderr=subprocess.PIPE, text=True)
        for each in environments
    ]
    wait_for(lambda: (tmp_path / "model/state/member-1.safetensors").exists() or ranks[0].poll())
    for rank in reversed(ranks):
        rank.send_signal(signal.SIGINT)
    errors = [rank.communicate(timeout=60)[1] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [130, 130], errors
    assert "resuming at step" in run(*command, cwd=tmp_path).stderr
    run(*command, "--out", "unbroken", cwd=tmp_path)
    resumed, unbroken = (
        safetensors.torch.load_file(tmp_path / name / "member-1.safetensors") for name in ("model", "unbroken")
    )
    torch.testing.assert_close(resumed, unbroken, atol=1e-4, rtol=0)
