"""Starting from a trained model's weights."""

from pathlib import Path

from torch import Tensor

from nmtkit.checkpoint import empty_network, load_member
from nmtkit.config import Config
from nmtkit.errors import NmtkitError
from nmtkit.model_folder import ModelFolder
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.text.codec import Codec


class Parent:
    def __init__(self, config: Config, codec: Codec, network: Seq2Seq) -> None:
        """Refuse a parent whose weights would not mean the same in `network`, which may be on the meta device."""
        self.folder = folder = ModelFolder.open(Path(config.init_from or ""))
        self.members = folder.reached_members()
        if difference := folder.codec.difference(codec):
            raise NmtkitError(
                f"the data was prepared with other {difference} than {folder.path} has. "
                f"Prepare it again with `nmtkit preprocess --like {folder.path}`."
            )
        theirs, ours = (
            {name: weight.shape for name, weight in each.named_parameters()}
            for each in (empty_network(folder), network)
        )
        if theirs != ours:
            raise NmtkitError(f"{folder.path} has another shape of network. Leave out the settings that change it.")

    def weights(self, member: int) -> dict[str, Tensor]:
        """With more members than the parent has, several start alike and part by their order of batches."""
        return load_member(self.folder, self.members[(member - 1) % len(self.members)]).state_dict()
