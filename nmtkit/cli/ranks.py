"""Several ranks on one host, with no launcher."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread


def gpus_to_share(device: str) -> int:
    if device not in ("auto", "cuda"):
        return 1
    import torch

    from nmtkit.backends.devices import Hardware

    count = torch.cuda.device_count()
    return count if count > 1 and Hardware.choose(device).device.type == "cuda" else 1


@contextmanager
def leading_ranks(count: int, device: str) -> Iterator[None]:
    """Become rank 0, and run this very command for each other rank, as torchrun would. Under torchrun, do nothing.

    The ranks meet in a private folder and then talk over loopback, so no other host can reach them.
    """
    if count == 1 or "RANK" in os.environ:
        yield
        return
    from nmtkit.backends.devices import Hardware
    from nmtkit.training.distributed import ENDED, RENDEZVOUS

    with TemporaryDirectory(prefix="nmtkit-", ignore_cleanup_errors=True) as folder, ExitStack() as followers:
        os.environ |= {RENDEZVOUS: folder, "RANK": "0", "WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count)}
        os.environ |= dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], _loopback_interface())
        Hardware.choose(device)  # Otherwise every rank would report the same fault.
        for rank in range(1, count):
            own = os.environ | {"RANK": str(rank), "LOCAL_RANK": str(rank)}
            process = subprocess.Popen([sys.executable, "-m", "nmtkit", *sys.argv[1:]], env=own)
            followers.enter_context(process)
            followers.callback(process.kill)
            Thread(target=_mark_end, args=(process, Path(folder, ENDED)), daemon=True).start()
        yield


def _loopback_interface() -> str:
    import psutil

    interfaces = psutil.net_if_addrs().items()
    return next(name for name, addresses in interfaces if any(each.address == "127.0.0.1" for each in addresses))


def _mark_end(process: subprocess.Popen[bytes], mark: Path) -> None:
    process.wait()
    with suppress(FileNotFoundError):  # The job is over, and its folder is gone.
        mark.touch()
