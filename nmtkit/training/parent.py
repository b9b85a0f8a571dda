"""Starting from a trained model's weights."""

from pathlib import Path

from torch import Tensor

from nmtkit.backends.checkpoint import empty_network, load_member
from nmtkit.errors import NmtkitError
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.storage.model import ModelFolder
from nmtkit.text.processor import Codec
from nmtkit.text.vocabulary import END
from nmtkit.training.inheriting import gives_only_its_encoder


class Parent:
    def __init__(self, path: Path, codec: Codec) -> None:
        """Refuse a parent whose token ids would not mean the same as those of `codec`."""
        self.folder = folder = ModelFolder.open(path)
        self.members = folder.reached_members()
        self.codec, self.only_encoder = codec, gives_only_its_encoder(folder.codec, codec)
        reading = [(each.settings.reverse_source, each.settings.source_features) for each in (folder.codec, codec)]
        other_order = "reverse_source settings" if reading[0] != reading[1] else None
        # A left-to-right model is a good start for a right-to-left one.
        if difference := other_order if self.only_encoder else folder.codec.difference(codec, "reverse_target"):
            raise NmtkitError(
                f"the data was prepared with other {difference} than {folder.path} has. "
                f"Prepare it again with `nmtkit preprocess --like {folder.path}`."
            )

    @property
    def epochs(self) -> float:
        """The passes over their data that the parent and its own parents have made."""
        record = self.folder.record(self.members[0])
        own = record.validations[-1].epoch if record and record.validations else 0
        return round(self.folder.config.training.dropout_start_epochs + own, 2)

    def check_fits(self, network: Seq2Seq) -> None:
        """`network` may be on the meta device."""
        folder = self.folder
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
