"""Where torch's arithmetic runs, and in what precision."""

import logging
import os
import re
import warnings
from dataclasses import dataclass
from functools import cache, partial

import torch

from nmtkit.backends.host import local_ranks, usable_cores, usable_memory
from nmtkit.backends.workers import Workers
from nmtkit.errors import NmtkitError

log = logging.getLogger(__name__)

MAX_WORKERS = 8  # Workers share Python's lock between kernels, so further cores go to each worker's kernels.


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype  # This is torch's.
    int8: bool  # If set, search and scoring use a model's int8 graphs where it has them.
    cores: int

    @classmethod
    def choose(cls, device: str = "auto", threads: int | None = None, precision: str = "auto") -> "Hardware":
        chosen = choose_device(device)
        bf16 = precision == "bf16" or (precision == "auto" and _has_bf16(chosen))
        int8 = precision in ("int8", "auto") and chosen.type == "cpu"
        if chosen.type == "cuda" and not bf16:
            torch.backends.cudnn.allow_tf32 = False  # By default, cuDNN rounds fp32 inputs to 10 bits.
        return cls(chosen, torch.bfloat16 if bf16 else torch.float32, int8, threads or usable_cores())

    def limit_caches(self) -> None:
        """Keep training's memory level. It works only before the process first uses oneDNN.

        oneDNN caches kernels for each shape of batch. Those small, lasting blocks split the heap's free space, so the
        heap keeps growing. In fp32 only the LSTMs use oneDNN, and the cache saves them nothing.
        """
        if self.device.type == "cpu" and self.dtype == torch.float32:
            os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "0")

    def workers(self) -> Workers:
        if self.device.type == "cuda":
            return Workers(1, partial(_start_worker, self.device, 1), on_gpu=True)
        cores_each = -(-self.cores // MAX_WORKERS)
        return Workers(self.cores // cores_each, partial(_start_worker, self.device, cores_each))

    @property
    def processors(self) -> int:
        """The number of cores, or of a GPU's multiprocessors."""
        on_gpu = self.device.type == "cuda"
        return torch.cuda.get_device_properties(self.device).multi_processor_count if on_gpu else self.cores

    @property
    def memory(self) -> float:
        """The bytes that this process could have, if nothing else were running."""
        if self.device.type == "cuda":
            return torch.cuda.get_device_properties(self.device).total_memory
        return usable_memory()

    def __str__(self) -> str:
        place = f"{self.cores} CPU core{'s' * (self.cores > 1)}" if self.device.type == "cpu" else str(self.device)
        return f"{place} in {'bf16' if self.dtype == torch.bfloat16 else 'fp32'}"


def _start_worker(device: torch.device, cores: int) -> None:
    torch.get_num_threads()  # A thread's first call sets its count from the process's, and must not come after ours.
    torch.set_num_threads(cores)
    torch.set_flush_denormal(True)  # Saturated gates make denormals, which are very slow on Intel CPUs.
    if device.type == "cuda":
        torch.cuda.set_device(device)


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise NmtkitError(f"unknown device {name!r}. Choose auto, cpu, cuda or cuda:N.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    number = name.partition(":")[2]
    count = torch.cuda.device_count()
    if local_ranks() > 1 and (number or local_ranks() > count):
        raise NmtkitError(
            f"{local_ranks()} ranks need a GPU each, and have {name if number else count}. "
            "Use fewer --ranks, or --device cpu. To choose GPUs, set CUDA_VISIBLE_DEVICES and use --device cuda."
        )
    device = torch.device("cuda", int(number or os.environ.get("LOCAL_RANK", "0")))
    if device.index >= count:
        raise NmtkitError(f"there is no device {name}: torch sees {count} GPUs. Use --device cpu.")
    if not (fault := _fault_of(device)):
        return device
    if name != "auto":
        raise NmtkitError(f"torch cannot use {device} ({fault}). Use --device cpu, or a torch built for this GPU.")
    log.warning(f"Warning: torch cannot use {device} ({fault}), so the CPU is used.")
    return torch.device("cpu")


@cache
def _fault_of(device: torch.device) -> str | None:
    """Say why a GPU cannot run a kernel. torch calls it available even if its build has no code for that GPU."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=device).sum().item()
            torch.backends.cudnn.version()  # This raises if cuDNN has dropped the GPU's generation.
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0]
    return None


def _has_bf16(device: torch.device) -> bool:
    """Whether bf16 is done in hardware. Emulated, it is about ten times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    # Every CPU with AMX has this too. Arm stays in fp32: oneDNN's fast bf16 LSTM kernels are for x86.
    return bool(torch.cpu.get_capabilities().get("avx512_bf16")) and torch.backends.mkldnn.is_available()


def _after_fork() -> None:
    """OpenMP would wait for ever for the forking thread's team, which stayed in the parent. New threads are safe."""
    torch.set_num_threads(1)
    _fault_of.cache_clear()


if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(after_in_child=_after_fork)
