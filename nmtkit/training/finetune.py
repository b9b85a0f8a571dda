"""Fine-tuning: starting from a trained model's settings and weights."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from torch import Tensor

from nmtkit.backends.checkpoint import empty_network, load_member
from nmtkit.backends.graphs import load_graphs
from nmtkit.config.loading import read_config
from nmtkit.decoding.shortlist import Shortlist
from nmtkit.errors import NmtkitError
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.storage.model import CONFIG, PARENT, ModelFolder
from nmtkit.storage.prepared import PreparedData
from nmtkit.text.processor import Task, TextProcessor
from nmtkit.text.vocabulary import EOS


class Parent:
    def __init__(self, path: Path, processor: TextProcessor) -> None:
        """Refuse a parent whose token ids would not mean the same as those of `processor`."""
        self.folder = folder = ModelFolder.open(path)
        self.members = folder.reached_members()
        for member in self.members:
            folder.check_has_weights(member)
        self.processor = processor
        self.only_encoder = gives_only_its_encoder(folder.processor, processor)
        reading = [
            (each.settings.reverse_source, each.settings.source_features) for each in (folder.processor, processor)
        ]
        other_order = "reverse_source settings" if reading[0] != reading[1] else None
        # A left-to-right model is a good start for a right-to-left one.
        if difference := other_order if self.only_encoder else folder.processor.difference(processor, "reverse_target"):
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

    @property
    def shortlist(self) -> Shortlist | None:
        graphs = load_graphs(self.folder, self.members[0])
        return graphs.shortlist if graphs else None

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
        """Give the weights that replace a member's `own`.

        With more members than the parent has, several start alike.
        """
        weights = load_member(self.folder, self.members[(member - 1) % len(self.members)]).state_dict()
        if not self.only_encoder:
            return weights
        # The vocabularies differ. A token that both have keeps its embedding, and a new one gets one of like size.
        old = self.folder.processor.source.vocabulary
        table = weights["source_embeddings"]
        shared = [
            (index, old.ids[token]) for token, index in self.processor.source.vocabulary.ids.items() if token in old.ids
        ]
        rows, old_rows = map(list, zip((EOS, EOS), *shared, strict=True))
        embeddings = own["source_embeddings"].cpu() * table.std() / own["source_embeddings"].std().cpu()
        embeddings[rows] = table[old_rows]
        return self._taken(weights) | {"source_embeddings": embeddings}

    def _taken(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return {
            name: weight for name, weight in weights.items() if not self.only_encoder or name.startswith("encoder.")
        }


def gives_only_its_encoder(parent: TextProcessor, data: TextProcessor) -> bool:
    """Whether only the encoder is inherited, as from an autoencoder to any other task (Dai and Le 2015)."""
    return parent.settings.task == Task.REBUILD != data.settings.task


def inherited_settings(init_from: str, data: Path, runs: Iterable[Path], keep_network: bool) -> dict[str, Any]:
    """If one of the unfinished `runs` began from `init_from`, its copy is read, since the original may have moved."""
    unfinished = (run for run in runs if (run / PARENT).exists())
    copies = (run / PARENT for run in unfinished if read_config(run / CONFIG).init_from == init_from)
    folder = ModelFolder.open(next(copies, Path(init_from)))
    settings = folder.config.flat()
    if gives_only_its_encoder(folder.processor, PreparedData.load(data).processor):
        encoder = {key: value for key, value in settings.items() if key.startswith("model.encoder")}
        return encoder | {"model.encoder_width": folder.config.model.source_width}
    network = {key: value for key, value in settings.items() if key.startswith(("model.", "ensemble")) and keep_network}
    return network | {"training.dropout_start_epochs": "auto"}
