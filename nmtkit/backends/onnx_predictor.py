"""The ONNX Runtime back end, which is the default on a CPU. It needs no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import onnxruntime
from numpy.typing import NDArray

from nmtkit.backends.graphs import Graphs
from nmtkit.decoding.log_probs import Floats, Indices, LogProbs, ShortlistLogProbs
from nmtkit.decoding.predictor import Grid, SourceBatch, State, Step
from nmtkit.errors import NmtkitError, is_out_of_memory
from nmtkit.storage.tensors import Arrays

ONLY_FATAL = 4  # Its errors are raised, so they need not be logged too.

onnxruntime.disable_telemetry_events()


class OnnxMemory(NamedTuple):
    source: list[NDArray[Any]]
    shortlist: list[NDArray[Any]]  # It holds the rare tokens [B, L] and their part of the output layer, or nothing.


class OnnxPredictor:
    def __init__(self, graphs: Graphs, fp32_weights: Arrays | None = None, origin: Path | str = "") -> None:
        """It runs in int8 unless it is given `fp32_weights`. Errors name the `origin`."""
        self.shortlist = None if fp32_weights else graphs.shortlist
        self.width = graphs.width
        self.aligns = graphs.aligns
        self._graphs = graphs.graphs
        self._precision = "fp32" if fp32_weights else "int8"
        self._weights = fp32_weights or graphs.int8_weights
        self.size = sum(weight.nbytes for weight in self._weights.values())
        self._origin = origin
        self._sessions: dict[str, tuple[Any, list[str], list[str]]] = {}
        self._opening = Lock()

    def encode(self, source: SourceBatch, shortlist: Indices | None = None) -> tuple[OnnxMemory, State]:
        outputs = self._run("encode", source._asdict())
        rare = []
        if self.shortlist and shortlist is not None:
            rare = [shortlist, *self._run("select", {"shortlist": shortlist}).values()]
        return OnnxMemory(_group(outputs, "memory"), rare), _group(outputs, "next")

    def decode_step(
        self, tokens: Indices, memory: OnnxMemory, state: State, parents: Indices, grid: Grid, softmax: bool = True
    ) -> Step:
        inputs = {"tokens": tokens, "parents": parents, "rows": grid.rows, "cells": grid.cells}
        for group, arrays in ("memory", memory.source), ("state", state), ("rare", memory.shortlist[1:]):
            inputs |= {f"{group}.{number}": array for number, array in enumerate(arrays)}
        outputs = self._run("decode_shortlist" if memory.shortlist else "decode", inputs)
        if softmax and "logits" in outputs:  # A stored graph may have the softmax inside it.
            outputs |= self._run("softmax", outputs)
        log_probs = LogProbs(outputs["log_probs" if "log_probs" in outputs else "logits"])
        if memory.shortlist:
            log_probs = ShortlistLogProbs(log_probs.values, memory.shortlist[0], grid.cells // grid.rows.shape[1])
        return Step(log_probs, _group(outputs, "next"), outputs.get("attention"))

    def sentence_vectors(self, source: SourceBatch) -> Floats:
        return self._run("encode", source._asdict())["vectors"]

    def _run(self, function: str, inputs: Arrays) -> Arrays:
        with self._reporting():
            session, input_names, output_names = self._sessions.get(function) or self._open(function)
            outputs = session.run(output_names, {name: inputs[name] for name in input_names})
        return dict(zip(output_names, outputs, strict=True))

    def _open(self, function: str) -> tuple[Any, list[str], list[str]]:
        """A graph is opened when it is first needed, since a short job needs only some."""
        with self._opening:
            if function not in self._sessions:
                graph = self._graphs[f"{self._precision}.{function}"]
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads = 1  # The workers share out whole batches instead.
                options.log_severity_level = ONLY_FATAL
                # The last level is for convolutions of images, and takes time at every start.
                options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
                options.enable_mem_pattern = False  # It would plan anew for each shape, and few shapes recur.
                options.enable_cpu_mem_arena = False  # An arena never shrinks.
                options.add_session_config_entry("session.load_model_format", "ONNX")
                weights = [onnxruntime.OrtValue.ortvalue_from_numpy(self._weights[name]) for name in graph.weights]
                options.add_external_initializers(graph.weights, weights)
                session = onnxruntime.InferenceSession(
                    graph.proto, options, ["CPUExecutionProvider"], enable_fallback=0, read_config_from_model=0
                )
                names = ([each.name for each in ends] for ends in (session.get_inputs(), session.get_outputs()))
                self._sessions[function] = session, next(names), next(names)
        return self._sessions[function]

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            if is_out_of_memory(error):
                raise MemoryError from error
            reason = str(error).strip().partition("\n")[0][:300]
            raise NmtkitError(f"{self._origin} cannot be run ({reason}). Copy it again, or export it again.") from error


def _group(outputs: Arrays, group: str) -> list[NDArray[Any]]:
    return [array for name, array in outputs.items() if name.startswith(group)]
