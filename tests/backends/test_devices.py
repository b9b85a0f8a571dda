"""Machines that are not at hand, simulated, and forked processes."""

import os
import subprocess
import sys
from functools import partial

import pytest
import torch
from helpers import DATA, patches, refusal, run

from nmtkit.backends import host
from nmtkit.backends.devices import Hardware
from nmtkit.errors import is_out_of_memory

SLURM_2 = (
    "0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_0",
    {
        "system.slice/slurmstepd.scope/job_7/memory.max": "3000000000",
        "system.slice/slurmstepd.scope/job_7/cpu.max": "250000 100000",
        "system.slice/slurmstepd.scope/job_7/step_0/user/task_0/memory.max": "max",
        "system.slice/slurmstepd.scope/job_7/step_0/user/task_0/cpu.max": "max 100000",
        "system.slice/slurmstepd.scope/job_8/memory.max": "1000",
    },
)

SLURM_1 = (
    "5:memory:/slurm/uid_1/job_7/step_0\n4:cpu,cpuacct:/slurm/uid_1/job_7\n1:name=systemd:/slurmd.service",
    {
        "memory/memory.limit_in_bytes": "9223372036854771712",
        "memory/slurm/uid_1/job_7/memory.limit_in_bytes": "3000000000",
        "cpu,cpuacct/cpu.cfs_quota_us": "-1",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
        "cpu,cpuacct/slurm/uid_1/job_7/cpu.cfs_quota_us": "300000",
        "cpu,cpuacct/slurm/uid_1/job_7/cpu.cfs_period_us": "100000",
    },
)

CONTAINER = "0::/", {"memory.max": "3000000000", "cpu.max": "300000 100000"}


@pytest.mark.parametrize(("own", "files"), [SLURM_2, SLURM_1, CONTAINER])
def test_the_limits_of_enclosing_control_groups_hold(tmp_path, monkeypatch, own, files):
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(host, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(host, "GROUP_TREE", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    hardware = Hardware.choose("cpu")
    assert (hardware.cores, hardware.memory) == (3, 3e9)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes.", True),
        ("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes.", True),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", True),
        ("std::bad_alloc", True),
        ("CUDA error: an illegal memory access was encountered", False),
    ],
)
def test_each_librarys_words_for_running_out_of_memory_are_known(message, expected):
    assert is_out_of_memory(RuntimeError(message)) == expected


def test_a_gpu_that_torch_cannot_drive_is_passed_over(model):
    command, line = ("translate", "--model", model), "The queen finds a book.\n"
    done = run(*command, stdin=line, before=partial(patches.undrivable_gpus, 1))
    assert done.stdout == run(*command, "--device", "cpu", stdin=line).stdout
    assert "(CUDA error: no kernel image is available for execution on the device), so the CPU" in done.stderr
    assert "cannot use cuda:0" in refusal(
        *command, "--device", "cuda", stdin=line, before=partial(patches.undrivable_gpus, 1)
    )


@pytest.mark.parametrize(("device", "gpus"), [("cuda:0", 2), ("cuda", 1), ("auto", 1)])
def test_ranks_do_not_share_a_gpu(prepared, tmp_path, device, gpus):
    command = "train", "--data", prepared, "--ranks", 2, "--device", device
    assert "2 ranks need a GPU each" in refusal(*command, cwd=tmp_path, before=partial(patches.undrivable_gpus, gpus))


FORKING = """
import multiprocessing, sys, torch, nmtkit
from helpers import patches

model, data = sys.argv[1:]
lines = ["The queen finds a book.", "A dog runs."]
options = dict(device="cpu", threads=2)
translator = nmtkit.load(model, **options)
expected = translator.translate(lines)
torch.set_num_threads(2)
torch.ones(1_000_000).exp()  # This starts OpenMP's team.

def inherited(lines):
    return translator.translate(lines)

def fresh(lines):
    return nmtkit.load(model, **options).translate(lines)

def train():
    patches.small_shards()
    nmtkit.prepare((f"{data}/train.en", f"{data}/train.fr"), threads=2)
    return nmtkit.train(steps=2, settings={"training.validations": 1}, **options)[0].steps

with multiprocessing.get_context("fork").Pool(2) as pool:
    for work in inherited, fresh, translator.translate:
        assert pool.map_async(work, [lines] * 2).get(60) == [expected] * 2
    assert pool.apply_async(train).get(60) == 2
assert translator.translate(lines) == expected
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_forked_children_translate_load_and_train(model, tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", FORKING, model, DATA]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("instructions", "dtype"),
    [(["avx2"], torch.float32), (["avx2", "avx512_bf16"], torch.bfloat16), (["neon"], torch.float32)],
)
def test_auto_trains_in_bf16_only_where_the_cpu_has_it_and_searches_in_int8_on_all(monkeypatch, instructions, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(instructions, True))
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    chosen = Hardware.choose("cpu")
    assert (chosen.dtype, chosen.int8) == (dtype, True)
