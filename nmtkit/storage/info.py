"""What a model or prepared folder holds, as plain data."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from nmtkit.formats.folders import kind_of, reading
from nmtkit.storage.model import MODEL, ModelFolder
from nmtkit.storage.prepared import PREPARED, PreparedData
from nmtkit.text.processor import TextProcessor


def describe(path: Path) -> dict[str, Any]:
    kind = PREPARED if kind_of(path) == PREPARED.name else MODEL
    processor, particulars = _prepared(PreparedData.load(path)) if kind is PREPARED else _model(ModelFolder.open(path))
    text = asdict(processor.settings) | {"task": processor.settings.task.value}
    return {
        "kind": kind.name,
        "format_version": kind.version_of(path),
        "languages": {side: text.pop(f"{side}_language") for side in ("source", "target")},
        "vocabulary": dict(zip(("source", "target"), processor.sizes, strict=True)),
        "bpe_merges": len(processor.bpe.merges) if processor.bpe else 0,
        "bytes": sum(file.stat().st_size for file in path.rglob("*") if file.is_file()),
        **particulars,
        "text": text,
    }


def _prepared(data: PreparedData) -> tuple[TextProcessor, dict[str, Any]]:
    return data.processor, {
        "pairs": len(data.source),
        "tokens": {"source": len(data.source.ids), "target": len(data.target.ids)},
        "validation_pairs": len(data.validation),
        "warnings": data.warnings,
    }


def _model(folder: ModelFolder) -> tuple[TextProcessor, dict[str, Any]]:
    members = [_member(folder, member) for member in folder.members]
    return folder.processor, {
        "training_seconds": round(sum(member.get("seconds", 0) for member in members), 1),
        "members": members,
        "settings": folder.config.model_dump(),
    }


def _member(folder: ModelFolder, member: int) -> dict[str, Any]:
    facts: dict[str, Any] = {"finished": folder.record_path(member).exists()}
    facts["graphs"] = folder.graphs_path(member).exists()
    if (facts["finished"] and not facts["graphs"]) or folder.weights_path(member).exists():
        with reading(folder.weights_path(member), SafetensorError) as path, safe_open(path, "np") as file:
            facts["parameters"] = sum(math.prod(file.get_slice(name).get_shape()) for name in file.offset_keys())
    if record := folder.record(member):
        facts |= {"steps": record.steps, "target_tokens": record.target_tokens, "seconds": round(record.seconds, 1)}
        if best := record.best:
            facts |= {"validation_bleu": round(best.bleu, 2), "validation_loss": round(best.loss, 3)}
            facts["validation_lines"] = best.lines
            if best.total_lines:
                facts |= {
                    "validation_total_lines": best.total_lines,
                    "validation_partial": best.lines < best.total_lines,
                }
    return facts
