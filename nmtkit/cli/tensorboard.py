"""Training's curves, as TensorBoard's logs."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from nmtkit.errors import needing
from nmtkit.storage.model import Record


@contextmanager
def logging_curves(folder: Path | None) -> Iterator[Callable[[int, Record], None]]:
    """Give a function that writes what is new in a member's record."""
    if folder is None:
        yield lambda *_: None
        return
    with needing("tensorboard"):
        from tensorboardX import SummaryWriter
    written: dict[int, tuple[int, int]] = {}

    def write(member: int, record: Record) -> None:
        losses, validations = written.get(member, (0, 0))
        for step, loss in record.losses[losses:]:
            writer.add_scalar(f"member-{member}/training_loss", loss, step)
        for each in record.validations[validations:]:
            writer.add_scalar(f"member-{member}/validation_loss", each.loss, each.step)
            writer.add_scalar(f"member-{member}/validation_bleu", each.bleu, each.step)
        written[member] = len(record.losses), len(record.validations)

    with closing(SummaryWriter(str(folder), flush_secs=10)) as writer:
        yield write
