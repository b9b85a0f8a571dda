"""Starting from a trained model's weights."""

from pathlib import Path

from torch import Tensor

from nmtkit.checkpoint import empty_network, load_member
from nmtkit.config import Config
from nmtkit.errors import NmtkitError
from nmtkit.model_folder import ModelFolder
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.text.codec import Codec
from nmtkit.text.vocabulary import END
from nmtkit.training.inheriting import gives_only_its_encoder


class Parent:
    def __init__(self, config: Config, codec: Codec, network: Seq2Seq) -> None:
        """Refuse a parent whose weights would not mean the same in `network`, which may be on the meta device."""
        self.folder = folder = ModelFolder.open(Path(config.init_from or ""))
        self.members = folder.reached_members()
        self.codec, self.only_encoder = codec, gives_only_its_encoder(folder.codec, codec)
        reading = [(each.settings.reverse_source, each.settings.source_features) for each in (folder.codec, codec)]
        other_order = "reverse_source settings" if reading[0] != reading[1] else None
        if difference := other_order if self.only_encoder else folder.codec.difference(codec):
            raise NmtkitError(
                f"the data was prepared with other {difference} than {folder.path} has. "
                f"Prepare it again with `nmtkit preprocess --like {folder.path}`."
            )
        theirs, ours = (
            {name: weight.shape for name, weight in self._taken(each.state_dict()).items()}
            for each in (empty_network(folder), network)
        )
        if theirs != ours:
            raise NmtkitError(f"{folder.path} has another shape of network. Leave out the settings that change it.")

    def weights(self, member: int, own: dict[str, Tensor]) -> dict[str, Tensor]:
        """To replace a member's `own`. With more members than the parent has, several start alike."""
        weights = load_member(self.folder, self.members[(member - 1) % len(self.members)]).state_dict()
        if not self.only_encoder:
            return weights
        # The vocabularies differ. A token that both have keeps its embedding, and a new one gets one of like size.
        old, table = self.folder.codec.source.vocabulary, weights["source_embeddings"]
        shared = [
            (index, old.ids[token]) for token, index in self.codec.source.vocabulary.ids.items() if token in old.ids
        ]
        rows, old_rows = map(list, zip((END, END), *shared, strict=True))
        embeddings = own["source_embeddings"].cpu() * table.std() / own["source_embeddings"].std().cpu()
        embeddings[rows] = table[old_rows]
        return self._taken(weights) | {"source_embeddings": embeddings}

    def _taken(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return {
            name: weight for name, weight in weights.items() if not self.only_encoder or name.startswith("encoder.")
        }
