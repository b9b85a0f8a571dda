"""Several ranks on one host, with no launcher."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


def gpus_to_share(device: str) -> int:
    if device not in ("auto", "cuda"):
        return 1
    import torch

    from nmtkit.hardware import Hardware

    count = torch.cuda.device_count()
    return count if count > 1 and Hardware.choose(device).device.type == "cuda" else 1


@contextmanager
def leading_ranks(count: int, device: str) -> Iterator[None]:
    """Become rank 0, and run this very command for each other rank, as torchrun would. Under torchrun, do nothing."""
    with ExitStack() as followers:
        if count > 1 and "RANK" not in os.environ:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                host, port = probe.getsockname()
            os.environ |= {"MASTER_ADDR": host, "MASTER_PORT": str(port), "RANK": "0"}
            os.environ |= {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count)}
            if device != "cpu":
                from nmtkit.hardware import Hardware

                Hardware.choose(device)  # Otherwise every rank would report the same fault.
            for rank in range(1, count):
                own = os.environ | {"RANK": str(rank), "LOCAL_RANK": str(rank)}
                process = subprocess.Popen([sys.executable, "-m", "nmtkit", *sys.argv[1:]], env=own)
                followers.enter_context(process)
                followers.callback(process.kill)
        yield
