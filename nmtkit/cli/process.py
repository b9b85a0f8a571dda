"""A setting for the whole process, which a command may make but a library should not."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Have glibc reuse freed tensors' memory. Handing it back at every step, to fault it in again, is slow."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, 1 << 30)
        mallopt(_MMAP_THRESHOLD, 32 << 20)  # the most that it allows
        mallopt(_ARENA_MAX, 1)  # a thread's own arena is unmapped whatever the thresholds say
