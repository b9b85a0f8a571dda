"""The processes of one job, as torchrun starts them. Rank 0 leads: it alone keeps time, validates and writes."""

import json
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed

from nmtkit.errors import NmtkitError
from nmtkit.storage.sequences import Sequences

IDLE_TIMEOUT = timedelta(hours=2)  # The others wait while the leader validates.
RENDEZVOUS_TIMEOUT = timedelta(minutes=10)
MESSAGE_BYTES = 16_384
RENDEZVOUS = "NMTKIT_RENDEZVOUS"  # This variable names the folder where ranks meet, if `--ranks` started them.
ENDED = "ended"  # This file appears there when a follower exits.


class LostContact(NmtkitError):
    """Another rank has ended. It is raised before a step changes any weight."""


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1
    gpus: distributed.ProcessGroup | None = None  # NCCL's group. Tensors on a CPU go by gloo.

    @classmethod
    @contextmanager
    def joined(cls, device: torch.device) -> Iterator["Ranks"]:
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            yield cls()
            return
        if device.type == "cuda":
            torch.cuda.set_device(device)
        with _contact():
            store, rank, count = _rendezvous()
            store = distributed.PrefixStore(_attempt(store, rank, count), store)
            distributed.init_process_group("gloo", store=store, rank=rank, world_size=count, timeout=IDLE_TIMEOUT)
            # NCCL cannot tell that a rank has died, so its wait must be short. It never spans a validation.
            gpus = distributed.new_group(backend="nccl", timeout=RENDEZVOUS_TIMEOUT) if device.type == "cuda" else None
        yield cls(rank, count, gpus)
        distributed.destroy_process_group()

    def all_reduce(self, tensors: Iterable[Tensor]) -> None:
        """Make each tensor the sum of every rank's."""
        self.wait(self.start_all_reduce(tensors))

    def start_all_reduce(self, tensors: Iterable[Tensor]) -> list[distributed.Work]:
        """Every rank must start the same sums in the same order."""
        if self.count == 1:
            return []
        with _contact():
            return [distributed.all_reduce(each, group=self._group(each), async_op=True) for each in tensors]

    def wait(self, pending: Iterable[distributed.Work]) -> None:
        with _contact():
            for each in pending:
                each.wait()

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        if self.count > 1:
            with _contact():
                for tensor in tensors:
                    distributed.broadcast(tensor, 0, self._group(tensor))

    def broadcast_message(self, message: Any = None) -> Any:
        """Give rank 0's message.

        It travels as JSON, since torch's own way would unpickle what came over the network.
        """
        if self.count == 1:
            return message
        content = torch.frombuffer(bytearray(json.dumps(message).encode().ljust(MESSAGE_BYTES)), dtype=torch.uint8)
        self.broadcast([content])
        return json.loads(content.numpy().tobytes())

    def total(self, number: int) -> int:
        total = np.array(number)
        self.all_reduce([torch.from_numpy(total)])
        return int(total)

    def on_any(self, flag: bool) -> bool:
        """Whether the flag is set on any rank."""
        return bool(self.total(int(flag)))

    def share(self, rows: NDArray[Any]) -> NDArray[Any]:
        return rows[self.rank :: self.count]

    def gather(self, own: Sequences) -> Sequences:
        """Give every rank's sequences, in the order of the ranks."""
        return Sequences.of_lengths(self._concatenated(own.ids), self._concatenated(own.lengths))

    def _concatenated(self, own: NDArray[Any]) -> NDArray[Any]:
        """gloo gathers only arrays of one size. So each rank pads its own with zeros on both sides, for a sum."""
        sizes = len(own) * (np.arange(self.count) == self.rank)
        self.all_reduce([torch.from_numpy(sizes)])
        whole = np.pad(own, (sizes[: self.rank].sum(), sizes[self.rank + 1 :].sum()))
        self.all_reduce([torch.from_numpy(whole)])
        return whole

    def _group(self, tensor: Tensor) -> distributed.ProcessGroup | None:
        return self.gpus if tensor.is_cuda else None


def _rendezvous() -> tuple[distributed.Store, int, int]:
    """Give the store that the ranks share, this process's rank, and the number of ranks."""
    if RENDEZVOUS not in os.environ:
        return next(distributed.rendezvous("env://", timeout=RENDEZVOUS_TIMEOUT))
    store = distributed.FileStore(str(Path(os.environ[RENDEZVOUS], "store")))
    store.set_timeout(RENDEZVOUS_TIMEOUT)
    return store, int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def _attempt(store: distributed.Store, rank: int, count: int) -> str:
    """Agree on a name for this attempt that no earlier attempt has used.

    torchrun's store outlives a restart, with the addresses of the processes that died, and hosts may differ in their
    counts of restarts. So each rank calls out a new word, until the leader's answer to that very word arrives.
    """
    word = secrets.token_hex(8)
    if rank:
        store.set(f"calling/{rank}", word)
        name = store.get(f"answer/{word}").decode()
        store.set(f"heard/{name}/{rank}", "")
        return name
    deadline = time.monotonic() + RENDEZVOUS_TIMEOUT.total_seconds()
    for other in range(1, count):
        while not store.check([f"heard/{word}/{other}"]):
            if time.monotonic() > deadline:
                raise RuntimeError(f"rank {other} has not started")
            if RENDEZVOUS in os.environ and Path(os.environ[RENDEZVOUS], ENDED).exists():
                raise RuntimeError("it ended before training began")
            if store.check([f"calling/{other}"]):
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
