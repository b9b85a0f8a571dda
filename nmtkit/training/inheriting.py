"""The settings that a run takes from the model that it starts from. It needs no torch."""

from pathlib import Path
from typing import Any

from nmtkit.corpus.prepared import PreparedData
from nmtkit.model_folder import ModelFolder
from nmtkit.text.codec import Codec


def gives_only_its_encoder(parent: Codec, data: Codec) -> bool:
    """As an autoencoder does to a model for any other task (Dai and Le 2015)."""
    return parent.settings.task == "rebuild" != data.settings.task


def inherited_settings(parent: Path, data: Path, keep_network: bool) -> dict[str, Any]:
    folder = ModelFolder.open(parent)
    settings = folder.config.flat()
    if gives_only_its_encoder(folder.codec, PreparedData.load(data).codec):
        encoder = {key: value for key, value in settings.items() if key.startswith("model.encoder")}
        return encoder | {"model.encoder_width": folder.config.model.source_width}
    return {key: value for key, value in settings.items() if key.startswith(("model.", "ensemble")) and keep_network}
