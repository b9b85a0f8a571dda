import signal
import time
from datetime import timedelta
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

import click

from nmtkit import api
from nmtkit.backends.host import is_follower
from nmtkit.cli.options import HARDWARE, complete_preset, options_of, quiet_option, seconds
from nmtkit.cli.ranks import gpus_to_share, leading_ranks
from nmtkit.cli.streams import log

if TYPE_CHECKING:
    from nmtkit.training.trainer import Status

EXAMPLE = """\b
Example:
  nmtkit train --ensemble 2 --time 10m
  nmtkit train --data domain --init-from model --out tuned --time 2m
"""


@click.command(epilog=EXAMPLE)
@options_of(api.train, "data", "out")
@options_of(api.train, "preset", shell_complete=complete_preset)
@options_of(api.train, "config")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="A setting applied last. May repeat.")
@options_of(api.train, "init_from", "ensemble")
@click.option("--time", "seconds", callback=seconds, metavar="90s|10m|2h", help="Wall clock of the whole command.")
@options_of(api.train, "epochs", "steps", "seed", "force")
@click.option("--tensorboard", type=Path, metavar="DIR", help="Also write the curves there, for TensorBoard.")
@click.option(
    "--ranks", type=click.IntRange(min=1), help="Processes that share each batch.  [default: one for each GPU]"
)
@options_of(api.train, *HARDWARE)
@quiet_option
def train(out: str, overrides: tuple[str, ...], tensorboard: Path | None, ranks: int | None, **options: Any) -> None:
    """Train a model or an ensemble.

    The learning-rate schedule is fitted to the budget: --time, --epochs or --steps, whichever ends first. With none,
    it is chosen from the corpus size. The same command run again resumes an interrupted run.
    """
    started = time.monotonic()
    from nmtkit.cli.progress import logging_curves, showing_progress
    from nmtkit.config.loading import parse_overrides

    if tensorboard and tensorboard.resolve().is_relative_to(Path(out).resolve()):
        raise click.UsageError("--tensorboard must lie outside the model folder.")
    settings = parse_overrides(overrides)
    stop = Event()
    if is_follower():  # Rank 0 does all the reporting and saving.
        _stop_on_signals(stop)
        api.train(out=out, stop=stop, **options)
        return
    ranks = ranks or gpus_to_share(options["device"])
    with (
        leading_ranks(ranks, options["device"]),
        showing_progress() as show,
        logging_curves(tensorboard) as write_curves,
    ):

        def on_step(status: "Status") -> None:
            member = status.member
            record = status.record
            if not stop.is_set():  # Only from the first step on is there anything to save.
                _stop_on_signals(stop)
            write_curves(member, record)
            show(
                f"member {member}/{status.members}, epoch {status.epoch:.2f}, loss {status.loss:.2f}, "
                f"{record.tokens_per_second:,.0f} tokens/s, {timedelta(seconds=round(status.seconds_left))} left",
                (member - 1 + min(1.0, record.progress)) / status.members,
            )

        try:
            records = api.train(out=out, settings=settings, on_step=on_step, stop=stop, started=started, **options)
        except KeyboardInterrupt:
            log.warning("Interrupted. The same command resumes from the saved state.")
            raise
        for member, record in enumerate(records, 1):
            write_curves(member, record)
    for member, record in enumerate(records, 1):
        if record.best:
            log.info(
                f"member {member}: kept step {record.best.step} of {record.steps}, validation BLEU "
                f"{record.best.bleu:.2f}{record.best.coverage}; "
                f"trained at {record.tokens_per_second:,.0f} target tokens/s"
            )
    log.info(f"wrote {out}; next: nmtkit translate --model {out} < FILE")


def _stop_on_signals(stop: Event) -> None:
    """The first Ctrl-C or SIGTERM asks training to save and stop. A second one ends the process at once."""

    def request_stop(number: int, _frame: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, request_stop)
