"""The settings that a run takes from the model that it starts from. It needs no torch."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nmtkit.config.loading import read_config
from nmtkit.storage.model import CONFIG, PARENT, ModelFolder
from nmtkit.storage.prepared import PreparedData
from nmtkit.text.processor import Codec


def gives_only_its_encoder(parent: Codec, data: Codec) -> bool:
    """As an autoencoder does to a model for any other task (Dai and Le 2015)."""
    return parent.settings.task == "rebuild" != data.settings.task


def inherited_settings(init_from: str, data: Path, runs: Iterable[Path], keep_network: bool) -> dict[str, Any]:
    """If one of the unfinished `runs` began from `init_from`, its copy is read, since the original may have moved."""
    unfinished = (run for run in runs if (run / PARENT).exists())
    copies = (run / PARENT for run in unfinished if read_config(run / CONFIG).init_from == init_from)
    folder = ModelFolder.open(next(copies, Path(init_from)))
    settings = folder.config.flat()
    if gives_only_its_encoder(folder.codec, PreparedData.load(data).codec):
        encoder = {key: value for key, value in settings.items() if key.startswith("model.encoder")}
        return encoder | {"model.encoder_width": folder.config.model.source_width}
    network = {key: value for key, value in settings.items() if key.startswith(("model.", "ensemble")) and keep_network}
    return network | {"training.dropout_start_epochs": "auto"}
