"""Changes to a command's process, made before it runs: `run(..., before=patch)`."""

import multiprocessing
import os
import resource
import shutil
import signal
import time
from types import SimpleNamespace

import torch

from nmtkit.preprocessing import shards
from nmtkit.training import trainer


def replace(owner, name, value):
    """Unlike an assignment, it fails if the name has gone."""
    getattr(owner, name)
    setattr(owner, name, value)


def small_shards():
    replace(shards, "SHARD_CHARACTERS", 20_000)


def save_after_every_step():
    replace(trainer, "SAVE_SECONDS", 0)
    replace(trainer, "MAX_SAVING_FRACTION", 1e9)


def terminate_before_validating(step):
    validate = trainer.Trainer._validate

    def interrupted(self, *arguments):
        if self.record.steps == step:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.1)
        validate(self, *arguments)

    trainer.Trainer._validate = interrupted


def kill_children_after_a_step():
    record_step = trainer.Trainer._record_step

    def killing(self, *arguments):
        record_step(self, *arguments)
        for child in multiprocessing.active_children():
            child.terminate()
            child.join()

    trainer.Trainer._record_step = killing


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (25_000, 25_000))


def nearly_full_disk():
    shutil.disk_usage = lambda _: SimpleNamespace(free=10**5)


def set_environment(variables):
    os.environ.update(variables)


def undrivable_gpus(count):
    """Make torch see GPUs for which it has no kernels."""
    real_ones = torch.ones

    def ones(*shape, device="cpu", **rest):
        if torch.device(device).type == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice.")
        return real_ones(*shape, device=device, **rest)

    torch.ones = ones
    torch.cuda.is_available = lambda: True
    torch.cuda.device_count = lambda: count
