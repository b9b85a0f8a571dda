"""The processes of one job, as torchrun starts them. Rank 0 leads: it alone keeps time, validates and writes."""

import json
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from nmtkit.errors import NmtkitError

PATIENCE = timedelta(hours=2)  # the others wait while the leader validates
GATHERING = timedelta(minutes=10)
MESSAGE_BYTES = 16_384


class LostContact(NmtkitError):
    """Another rank has ended. It is raised before a step changes any weight."""


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1

    @classmethod
    @contextmanager
    def joined(cls, device: torch.device) -> Iterator["Ranks"]:
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            yield cls()
            return
        if device.type == "cuda":
            torch.cuda.set_device(device)
        with _contact():
            store, rank, count = next(distributed.rendezvous("env://", timeout=GATHERING))
            store = distributed.PrefixStore(_attempt(store, rank, count), store)
            backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
            distributed.init_process_group(backend, store=store, rank=rank, world_size=count, timeout=PATIENCE)
        yield cls(rank, count)
        distributed.destroy_process_group()

    def add_up(self, tensors: Iterable[Tensor]) -> None:
        """Make each tensor the sum of every rank's."""
        if self.count > 1:
            with _contact():
                for pending in [distributed.all_reduce(tensor, async_op=True) for tensor in tensors]:
                    pending.wait()

    def copy_leaders(self, tensors: Iterable[Tensor]) -> None:
        if self.count > 1:
            with _contact():
                for tensor in tensors:
                    distributed.broadcast(tensor, 0)

    def announced(self, message: Any = None) -> Any:
        """What the leader gave. It travels as JSON: torch's own way would unpickle what came over the network."""
        if self.count == 1:
            return message
        content = torch.frombuffer(bytearray(json.dumps(message).encode().ljust(MESSAGE_BYTES)), dtype=torch.uint8)
        self.copy_leaders([content])
        return json.loads(content.numpy().tobytes())


def _attempt(store: distributed.Store, rank: int, count: int) -> str:
    """A name that this attempt's ranks agree on, and no earlier attempt has used.

    torchrun's store outlives a restart, with the addresses of the processes that died, and hosts may differ in their
    counts of restarts. So each rank calls out a new word, until the leader's answer to that very word arrives.
    """
    word = secrets.token_hex(8)
    if rank:
        store.set(f"calling/{rank}", word)
        name = store.get(f"answer/{word}").decode()
        store.set(f"heard/{name}/{rank}", "")
        return name
    deadline = time.monotonic() + GATHERING.total_seconds()
    for other in range(1, count):
        while not store.check([f"heard/{word}/{other}"]):
            if time.monotonic() > deadline:
                raise RuntimeError(f"rank {other} has not started")
            store.set(f"answer/{store.get(f'calling/{other}').decode()}", word)
            time.sleep(0.02)
    return word


@contextmanager
def _contact() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        reason = str(error).partition("\n")[0].rpartition("] ")[2][:100]
        raise LostContact(f"lost contact with another rank ({reason}). The same command resumes.") from None
