"""Where the arithmetic runs, in what precision, and on how many workers."""

import copy
import logging
import os
import re
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from threading import Event
from typing import TypeVar

import torch

from nmtkit.backends.host import local_ranks, usable_cores, usable_memory
from nmtkit.errors import NmtkitError

log = logging.getLogger(__name__)

MAX_WORKERS = 8  # Workers share Python's lock between kernels, so further cores go to each worker's kernels.

Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype  # This is for training, and also for search and scoring unless `int8` is set.
    int8: bool
    cores: int

    @classmethod
    def choose(cls, device: str = "auto", threads: int | None = None, precision: str = "auto") -> "Hardware":
        chosen = _device(device)
        if precision == "int8" and not _has_int8(chosen):
            raise NmtkitError("int8 needs an x86 CPU with AVX2, and --device cpu. Use --precision auto.")
        bf16 = precision == "bf16" or (precision == "auto" and _has_bf16(chosen))
        int8 = precision in ("int8", "auto") and _has_int8(chosen)
        if chosen.type == "cuda" and not bf16:
            torch.backends.cudnn.allow_tf32 = False  # By default, cuDNN rounds fp32 inputs to 10 bits.
        return cls(chosen, torch.bfloat16 if bf16 else torch.float32, int8, threads or usable_cores())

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


class Stopped(KeyboardInterrupt):
    """Work was stopped on request, at a point where all is in order."""


class Workers:
    """A thread for each core, each running whole kernels by itself.

    An LSTM's kernels are too small to share out well, and OpenMP's teams stall whenever another process runs.
    Kernels release Python's lock, so threads run side by side on one copy of the weights.
    """

    def __init__(self, hardware: Hardware) -> None:
        on_cpu = hardware.device.type == "cpu"
        cores_each = -(-hardware.cores // MAX_WORKERS) if on_cpu else 1
        self.count = hardware.cores // cores_each if on_cpu else 1
        self._device = hardware.device
        self._cores_each = cores_each
        self._pools = {os.getpid(): self._new_pool()}  # A forked child inherits a pool, but none of its threads.
        self._stop: Event | None = None

    def until(self, stop: Event | None) -> "Workers":
        """Give the same threads, which take no further job once `stop` is set."""
        workers = copy.copy(self)
        workers._stop = stop
        return workers

    def map(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
        """Give results in the order of the jobs. Put the longest jobs first, so that the workers finish together."""

        def unless_stopped(job: Job) -> Result:
            if self._stop and self._stop.is_set():
                raise Stopped
            return work(job)

        if os.getpid() not in self._pools:
            if self._device.type == "cuda":
                raise NmtkitError("a forked process cannot use its parent's GPU. Start processes by `spawn`.")
            self._pools.setdefault(os.getpid(), self._new_pool())
        return list(self._pools[os.getpid()].map(unless_stopped, jobs))

    def _new_pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.count, "nmtkit", _start_worker, (self._device, self._cores_each))


def _start_worker(device: torch.device, cores: int) -> None:
    torch.get_num_threads()  # A thread's first call sets its count from the process's, and must not come after ours.
    torch.set_num_threads(cores)
    torch.set_flush_denormal(True)  # Saturated gates make denormals, which are very slow on Intel CPUs.
    if device.type == "cuda":
        torch.cuda.set_device(device)


def _device(name: str) -> torch.device:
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
    return _onednn_has("avx512_bf16")


def _has_int8(device: torch.device) -> bool:
    return device.type == "cpu" and _onednn_has("avx2")


def _onednn_has(instructions: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(instructions)) and torch.backends.mkldnn.is_available()


def _after_fork() -> None:
    """OpenMP would wait for ever for the forking thread's team, which stayed in the parent. New threads are safe."""
    torch.set_num_threads(1)
    _fault_of.cache_clear()


if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(after_in_child=_after_fork)
