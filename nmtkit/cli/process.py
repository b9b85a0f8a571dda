"""Settings for the whole process, which a command may make but a library should not."""

import atexit
import ctypes
import gc
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def tune_process() -> None:
    # Importing torch makes half a million lasting objects, which Python would search for cycles again and again.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # Have glibc reuse freed tensors' memory. Handing it back at every step, to fault it in again, is slow.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, 1 << 30)
        mallopt(_MMAP_THRESHOLD, 32 << 20)  # the most that it allows
        mallopt(_ARENA_MAX, 1)  # a thread's own arena is unmapped whatever the thresholds say
