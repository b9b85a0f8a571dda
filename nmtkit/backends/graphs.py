"""A member as ONNX Runtime needs it, and its file.

A graph holds no weights and names no file. It has an empty placeholder for each weight, which is supplied by name.
"""

import json
from dataclasses import dataclass

import numpy as np

from nmtkit.decoding.shortlist import Shortlist
from nmtkit.formats.folders import reading
from nmtkit.storage.model import ModelFolder
from nmtkit.storage.tensors import CHECKSUM, Arrays, load_arrays, read_metadata, save_arrays


@dataclass(frozen=True)
class Graph:
    proto: bytes
    weights: list[str]


@dataclass(frozen=True)
class Graphs:
    graphs: dict[str, Graph]  # A key is a precision and a function, as in `int8.encode`.
    int8_weights: Arrays  # The fp32 graphs take the member's own weights.
    shortlist: Shortlist | None
    width: int
    aligns: bool

    def save(self, folder: ModelFolder, member: int) -> None:
        arrays = {f"weight/{name}": weight for name, weight in self.int8_weights.items()}
        arrays |= {f"graph/{name}": np.frombuffer(graph.proto, np.uint8) for name, graph in self.graphs.items()}
        if self.shortlist:
            arrays["lexicon"] = self.shortlist.lexicon.astype(np.min_scalar_type(self.shortlist.lexicon.max()))
        facts = {
            "graphs": {name: graph.weights for name, graph in self.graphs.items()},
            "common_tokens": self.shortlist and self.shortlist.common,
            "width": self.width,
            "aligns": self.aligns,
        }
        metadata = {"facts": json.dumps(facts), "weights_crc32": _weights_checksum(folder, member)}
        save_arrays(folder.graphs_path(member), arrays, metadata)


def load_graphs(folder: ModelFolder, member: int) -> Graphs | None:
    """Give None if the member has no graphs, or if they were made from other weights than it has now."""
    path = folder.graphs_path(member)
    if not path.exists():
        return None
    arrays, metadata = load_arrays(path)
    with reading(path, AttributeError):
        if not folder.only_has_graphs(member) and _weights_checksum(folder, member) != metadata["weights_crc32"]:
            return None
        facts = json.loads(metadata["facts"])
        graphs = {name: Graph(arrays[f"graph/{name}"].tobytes(), names) for name, names in facts["graphs"].items()}
        # ONNX gives a tensor's file under this key, and protobuf has no way to spell it otherwise.
        if any(b"location" in graph.proto for graph in graphs.values()):
            raise ValueError("a graph names an external file")
        int8 = {name.removeprefix("weight/"): array for name, array in arrays.items() if name.startswith("weight/")}
        shortlist = Shortlist(int(facts["common_tokens"]), arrays["lexicon"]) if facts["common_tokens"] else None
        if shortlist and not _fits(shortlist, *folder.processor.sizes):
            raise ValueError("its shortlist is for other vocabularies")
        return Graphs(graphs, int8, shortlist, int(facts["width"]), bool(facts["aligns"]))


def _weights_checksum(folder: ModelFolder, member: int) -> str:
    path = folder.weights_path(member)
    return read_metadata(path).get(CHECKSUM, "none") if path.exists() else ""


def _fits(shortlist: Shortlist, source_size: int, target_size: int) -> bool:
    common, lexicon = shortlist
    is_table = lexicon.dtype.kind == "u" and lexicon.ndim == 2 and len(lexicon) == source_size
    return is_table and common > 0 and max(common, lexicon.max()) < target_size
