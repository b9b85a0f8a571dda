"""This process's share of its host: cores and memory, within the limits of its control groups."""

import math
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

OWN_GROUPS = Path("/proc/self/cgroup")
GROUP_TREE = Path("/sys/fs/cgroup")
GPU_DEVICES = "/dev/nvidiactl", "/dev/kfd", "/dev/dxg"  # These are CUDA's, ROCm's and WSL's.


def is_follower() -> bool:
    """Whether this is a rank other than the first of a distributed job."""
    return int(os.environ.get("RANK", 0)) > 0 and int(os.environ.get("WORLD_SIZE", 1)) > 1


def local_ranks() -> int:
    """The number of a distributed job's processes that run on this host."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def has_gpu_driver() -> bool:
    """Whether there is a driver of NVIDIA's or AMD's that is not hidden from this process."""
    installed = any(map(os.path.exists, GPU_DEVICES)) or bool(shutil.which("nvidia-smi"))
    return installed and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_limits("cpu", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return max(1, min([cores, *(math.ceil(quota / period) for quota, period in quotas)]) // local_ranks())


def usable_memory() -> float:
    """The bytes that this process could have, if nothing else were running."""
    import psutil

    quotas = [*_limits("memory", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in quotas)]) / local_ranks()


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in the named files of each group that sets a limit. An unlimited group has `max` or -1 there."""
    for group in _groups(controller):
        if all(os.access(group / name, os.R_OK) for name in names):
            values = [value for name in names for value in (group / name).read_text().split()]
            if all(map(str.isdecimal, values)):
                yield list(map(int, values))


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and all that enclose it: Slurm limits a job, and runs a task several levels below that."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # Version 2 has one tree, and names none.
            own = Path(path.lstrip("/"))
            yield from (GROUP_TREE / controllers / group for group in (own, *own.parents))
