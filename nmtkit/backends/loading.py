"""Choosing a back end for a model's members, and loading them. torch is imported only where it is needed."""

import logging
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Protocol

from nmtkit.backends.graphs import load_graphs
from nmtkit.backends.host import has_gpu_driver, usable_cores
from nmtkit.backends.onnx_predictor import OnnxPredictor
from nmtkit.backends.workers import Workers
from nmtkit.decoding.log_probs import Floats
from nmtkit.decoding.predictor import Predictor, SourceBatch
from nmtkit.decoding.shortlist import Shortlist
from nmtkit.errors import NmtkitError
from nmtkit.storage.model import ModelFolder

log = logging.getLogger(__name__)

MAX_WORKERS = 32


class Member(Predictor, Protocol):
    """One network, on either back end."""

    width: int
    aligns: bool

    @property
    def shortlist(self) -> Shortlist | None: ...

    def sentence_vectors(self, source: SourceBatch) -> Floats:
        """Give [B, width]."""


def load_members(
    folders: Sequence[ModelFolder], device: str, threads: int | None, precision: str
) -> tuple[Sequence[Member], Workers]:
    stored = [(folder, member) for folder in folders for member in folder.reached_members()]
    if device == "auto" and (precision == "int8" or any(folder.only_has_graphs(n) for folder, n in stored)):
        device = "cpu"
    if precision == "int8" and device != "cpu":
        raise NmtkitError("int8 is for CPUs. Use --device cpu, or --precision auto.")
    if precision == "bf16" or not _is_cpu(device):
        return _on_torch(stored, device, threads, precision)

    graphs = [load_graphs(*each) for each in stored]
    if lacking := [folder for (folder, _), found in zip(stored, graphs, strict=True) if not found]:
        remedy = f"`nmtkit export --model {lacking[0].path} --out NEW`"
        if not find_spec("torch"):
            raise NmtkitError(f"{lacking[0].path} has no graphs, so it needs torch. In a full install, run {remedy}.")
        if precision != "int8":
            log.info(f"{lacking[0].path} has no graphs, so it runs on torch; {remedy} makes a faster copy")
            return _on_torch(stored, "cpu", threads, precision)
    members = []
    for (folder, member), found in zip(stored, graphs, strict=True):
        if not found:
            from nmtkit.backends.export import export_member

            found = export_member(folder, member)
        weights = folder.weights(member) if precision == "fp32" else None
        members.append(OnnxPredictor(found, weights, folder.graphs_path(member)))
    return members, Workers(min(threads or usable_cores(), MAX_WORKERS))


def _is_cpu(device: str) -> bool:
    """Only torch can tell whether it can use a GPU. It is slow to import, so it is asked only if there may be one."""
    worth_asking = sys.modules.get("torch") or (has_gpu_driver() and find_spec("torch"))
    if device == "cpu" or (device == "auto" and not worth_asking):
        return True
    from nmtkit.backends.devices import choose_device

    return choose_device(device).type == "cpu"


def _on_torch(
    stored: Sequence[tuple[ModelFolder, int]], device: str, threads: int | None, precision: str
) -> tuple[Sequence[Member], Workers]:
    from nmtkit.backends.checkpoint import load_member
    from nmtkit.backends.devices import Hardware
    from nmtkit.backends.torch_predictor import TorchPredictor

    hardware = Hardware.choose(device, threads, precision)
    workers = hardware.workers()
    members = workers.map(lambda each: TorchPredictor(load_member(*each).to(hardware.device), hardware.dtype), stored)
    return members, workers
