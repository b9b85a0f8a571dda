"""ONNX graphs, traced from the same modules that train.

Tracing takes a second, where `torch.export` takes over ten. But it fixes whatever Python decides, such as the turns of
a loop. So each recurrent layer of an encoder becomes a `Scan`, and the graphs are checked on other shapes of input.
"""

import copy
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from threading import Lock
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from nmtkit.backends.checkpoint import as_arrays, load_member
from nmtkit.backends.graphs import Graph, Graphs
from nmtkit.backends.onnx_predictor import OnnxPredictor
from nmtkit.backends.quantization import quantize
from nmtkit.backends.speedups import replicate
from nmtkit.backends.torch_predictor import TorchPredictor
from nmtkit.decoding.forced import forced_decode
from nmtkit.decoding.predictor import Grid, SourceBatch, pad_sources, pad_tokens, select_rows
from nmtkit.decoding.shortlist import Shortlist
from nmtkit.errors import NmtkitError
from nmtkit.models.cells import Cell, CellState, Lstm
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.storage.model import ModelFolder
from nmtkit.text.vocabulary import BOS, UNK

OPSET = 18
TOLERANCE = 1e-2  # A graph's log-probabilities may differ this much from torch's. A faulty trace differs far more.

Named = dict[str, Tensor]

_tracing = Lock()  # The exporter keeps its state in globals.


def _matrix_transpose(graph: Any, matrices: Any) -> Any:
    *batch, rows, columns = range(matrices.type().dim())
    return graph.op("Transpose", matrices, perm_i=[*batch, columns, rows])


with warnings.catch_warnings(action="ignore"):
    torch.onnx.register_custom_op_symbolic("aten::mT", _matrix_transpose, OPSET)  # The exporter lacks this one.


class CannotExport(Exception):
    """The network runs on torch alone."""


class Exporter:
    """It traces a network once. The graphs then serve any weights of that shape."""

    def __init__(self, network: Seq2Seq, shortlist: Shortlist | None = None) -> None:
        self._shortlist = shortlist
        network = _on_cpu(network)
        try:
            with _tracing, torch.no_grad(), warnings.catch_warnings(action="ignore"):
                self._graphs = {
                    f"{precision}.{function}": graph
                    for precision, each in (("fp32", replicate(network)), ("int8", quantize(network)))
                    for function, graph in _trace_network(each, shortlist if precision == "int8" else None)
                }
            self._check(network)
        except Exception as error:  # A user's own layer can fail to trace in any way.
            raise CannotExport(str(error).strip().partition("\n")[0][:200]) from error

    def graphs(self, network: Seq2Seq) -> Graphs:
        needed = {name for key, graph in self._graphs.items() if key.startswith("int8") for name in graph.weights}
        weights = as_arrays(quantize(_on_cpu(network)).state_dict())
        int8 = {name: weights[name].copy() for name in sorted(needed)}
        return Graphs(self._graphs, int8, self._shortlist, network.config.width, network.config.aligns)

    def _check(self, network: Seq2Seq) -> None:
        exported = OnnxPredictor(
            Graphs(self._graphs, {}, None, network.config.width, network.config.aligns),
            as_arrays(network.state_dict()),
            origin="its graph",
        )
        pairs = _example(network, [9, 1, 4, 6]), pad_tokens([[UNK], [BOS, UNK], [UNK] * 4, [], [UNK], [BOS]])
        ours, theirs = (
            forced_decode(each, *pairs, np.array([0, 1, 1, 1, 2, 3])).log_probs
            for each in (exported, TorchPredictor(network))
        )
        if not np.allclose(ours, theirs, atol=TOLERANCE, rtol=TOLERANCE):
            raise ValueError("its graphs give other results than it does, so it must branch or loop on a size")


def export_member(folder: ModelFolder, member: int, shortlist: Shortlist | None = None) -> Graphs:
    network = load_member(folder, member)
    try:
        return Exporter(network, shortlist).graphs(network)
    except CannotExport as error:
        raise NmtkitError(
            f"the network of {folder.path} cannot be exported ({error}), so it runs on torch alone."
        ) from None


def _trace_network(network: Seq2Seq, shortlist: Shortlist | None) -> Iterator[tuple[str, Graph]]:
    """Give each function's graph. `network` is a replica, and is changed."""
    weights = network.state_dict()
    bodies: dict[str, onnx.GraphProto] = {}
    for name, module in network.encoder.named_modules(prefix="encoder"):
        if isinstance(module, Cell | Lstm):
            module.forward = _as_scan(network, name, module, bodies)  # type: ignore[assignment]
    source = SourceBatch(*map(torch.from_numpy, _example(network, [5, 3, 2])))
    memory, state = network.encode(source)
    grid = Grid(*map(torch.from_numpy, Grid.of(np.array([0, 0, 1, 2, 2]), 3)))
    hypotheses = {"tokens": torch.full((5,), BOS), "parents": torch.tensor([0, 0, 1, 2, 2]), **grid._asdict()}
    step = hypotheses | _flat("memory", memory) | _flat("state", state)

    def encode(inputs: Named) -> Named:
        bridged = network.run_encoder(SourceBatch(**inputs))
        memory, state = network.start_decoder(bridged)
        return _flat("memory", memory) | _flat("next", state) | {"vectors": network.summarize(bridged)}

    def decode(inputs: Named) -> Named:
        grid = Grid(inputs["rows"], inputs["cells"])
        before = select_rows(_nested("state", inputs, state), inputs["parents"])
        features, after, attention = network.decode(
            inputs["tokens"][:, None], _nested("memory", inputs, memory), before, grid
        )
        if shortlist and (rare := [tensor for name, tensor in inputs.items() if name.startswith("rare")]):
            logits = output.shortlisted(features[:, 0], shortlist.common, rare, grid)
        else:
            logits = network.output_layer(features[:, 0])
        aligned = {"attention": attention[:, 0]} if attention is not None and network.config.aligns else {}
        return {"logits": logits} | aligned | _flat("next", after)

    def softmax(inputs: Named) -> Named:
        return {"log_probs": inputs["logits"].log_softmax(dim=1)}

    functions = {
        "encode": (encode, source._asdict()),
        "decode": (decode, step),
        "softmax": (softmax, {"logits": torch.zeros(5, 7)}),  # It is a graph of its own, which greedy search skips.
    }
    if shortlist:
        output: Any = network.output
        tokens = torch.full((3, 7), UNK)
        functions["select"] = lambda inputs: _flat("rare", output.select(inputs["shortlist"])), {"shortlist": tokens}
        functions["decode_shortlist"] = decode, step | _flat("rare", output.select(tokens))
    for name, (function, inputs) in functions.items():
        model = _trace(network, function, inputs)
        for node in model.graph.node:
            if node.op_type == "Scan":
                _fill_scan(node, bodies)
        yield name, _without_weights(model, weights)


def _trace(network: Seq2Seq, function: Callable[[Named], Named], inputs: Named) -> onnx.ModelProto:
    """Give a graph whose inputs are those that it uses of `inputs`, and of the network's weights."""

    class Traced(nn.Module):
        def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
            return tuple(function(dict(zip(inputs, tensors, strict=True))).values())

    traced = Traced()
    traced.network = network
    file = io.BytesIO()
    torch.onnx.export(
        traced,
        tuple(tensor.clone() for tensor in inputs.values()),  # One tensor may stand for several inputs.
        file,  # type: ignore[arg-type]
        input_names=list(inputs),
        output_names=list(function(inputs)),
        dynamic_axes={name: _varying_axes(name, tensor) for name, tensor in inputs.items()},
        opset_version=OPSET,
        dynamo=False,
        export_params=False,
        keep_initializers_as_inputs=True,
        do_constant_folding=False,
        autograd_inlining=False,
    )
    model = onnx.load_from_string(file.getvalue())
    for node in model.graph.node:
        node.ClearField("name")
        node.input[:] = [name.removeprefix("network.") for name in node.input]
    given = [each for each in model.graph.input if each.name in inputs]
    model.graph.ClearField("input")
    model.graph.input.extend(given)
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")  # The tracer takes some sizes for fixed that are not.
    return model


def _varying_axes(name: str, tensor: Tensor) -> list[int]:
    has_only_rows = name.startswith(("state", "step"))
    return [0] if has_only_rows else list(range(min(tensor.dim(), 2) if name == "inputs" else tensor.dim()))


def _without_weights(model: onnx.ModelProto, weights: Named) -> Graph:
    bodies = (each.g for node in model.graph.node for each in node.attribute if each.HasField("g"))
    used = {name for graph in (model.graph, *bodies) for node in graph.node for name in node.input}
    names = [name for name in weights if name in used]
    for name in names:
        kind = onnx.helper.np_dtype_to_tensor_dtype(weights[name].numpy().dtype)
        model.graph.initializer.add(
            name=name, data_type=kind, dims=weights[name].shape, data_location=onnx.TensorProto.EXTERNAL
        )
    if all(each.domain != "com.microsoft" for each in model.opset_import):  # A Scan's body may be alone in needing it.
        model.opset_import.add(domain="com.microsoft", version=1)
    return Graph(model.SerializeToString(), names)


class _Scan(torch.autograd.Function):
    """It stands for a layer's loop over `inputs` [T, B, I], and gives the final state and the outputs [T, B, D]."""

    @staticmethod
    def forward(ctx: Any, layer: str, inputs: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        return *(each.clone() for each in state), state[0].repeat(len(inputs), 1, 1)  # Tracing needs only the shapes.

    @staticmethod
    def symbolic(graph: Any, layer: str, inputs: Any, *state: Any) -> Any:
        outputs = graph.op("nmtkit::Scan", *state, inputs, layer_s=layer, outputs=len(state) + 1)
        width = state[0].type().varyingSizes()[-1]
        for output in outputs:
            output.setType(inputs.type().with_sizes([None] * (2 if output is outputs[-1] else 1) + [width]))
        return outputs


def _as_scan(
    network: Seq2Seq, name: str, cell: Cell | Lstm, bodies: dict[str, onnx.GraphProto]
) -> Callable[[Tensor], tuple[Tensor, CellState]]:
    """Give a `forward` for the cell. Its first call traces one step of the real one, and adds that to `bodies`."""
    one_step = cell.forward

    def step(inputs: Named) -> Named:
        *state, vector = inputs.values()
        outputs, state = one_step(vector[:, None], state)
        return _flat("next", state) | {"output": outputs[:, 0]}

    def forward(inputs: Tensor) -> tuple[Tensor, CellState]:
        state = [inputs.new_zeros(inputs.size(0), cell.width) for _ in range(cell.vectors)]
        if name not in bodies:
            bodies[name] = _trace(network, step, _flat("state", state) | {"step": inputs[:, 0]}).graph
        *state, outputs = _Scan.apply(name, inputs.transpose(0, 1), *state)
        return outputs.transpose(0, 1), state

    return forward


def _fill_scan(node: onnx.NodeProto, bodies: dict[str, onnx.GraphProto]) -> None:
    layer = node.attribute.pop().s.decode()
    body = onnx.compose.add_prefix_graph(bodies[layer], f"{layer}:")
    own = {each.name for each in body.input} | {name for inner in body.node for name in inner.output}
    for inner in body.node:  # The rest are weights, which the outer graph holds.
        inner.input[:] = [name if name in own else name.removeprefix(f"{layer}:") for name in inner.input]
    node.domain = ""
    node.attribute.extend([onnx.helper.make_attribute("body", body), onnx.helper.make_attribute("num_scan_inputs", 1)])


def _flat(group: str, value: Any) -> Named:
    """Name the tensors of a memory or a state. Those of no width carry nothing, and are left out."""

    def leaves(value: Any) -> list[Tensor]:
        return [value] if isinstance(value, Tensor) else [leaf for part in value for leaf in leaves(part)]

    return {f"{group}.{number}": leaf for number, leaf in enumerate(each for each in leaves(value) if each.numel())}


def _nested(group: str, inputs: Named, like: Any) -> Any:
    """Undo `_flat`."""
    tensors = [tensor for name, tensor in inputs.items() if name.startswith(group)]
    remaining = iter(tensors)

    def fill(value: Any) -> Any:
        if isinstance(value, Tensor):
            return next(remaining) if value.numel() else torch.zeros(tensors[0].size(0), *value.shape[1:])
        parts = list(map(fill, value))
        return parts if isinstance(value, list) else type(value)(*parts)

    return fill(like)


def _example(network: Seq2Seq, lengths: Sequence[int]) -> SourceBatch:
    random = np.random.default_rng(0)
    if network.arrays:
        return pad_sources([random.normal(size=(each, network.source_projection.in_features)) for each in lengths])
    return pad_sources([random.integers(1, len(network.source_embeddings), each).tolist() for each in lengths])


def _on_cpu(network: Seq2Seq) -> Seq2Seq:
    return network if network.output_bias.is_cpu else copy.deepcopy(network).cpu()
