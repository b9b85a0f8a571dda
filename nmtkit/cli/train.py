import signal
import time
from pathlib import Path
from threading import Event

import click

from nmtkit.cli.options import POSITIVE, Number, hardware_options, quiet_option, seconds
from nmtkit.cli.streams import log

EXAMPLE = """\b
Example:
  nmtkit train --ensemble 2 --time 10m
"""


@click.command(epilog=EXAMPLE)
@click.option("--data", type=Path, default="prepared", metavar="DIR", help="What `nmtkit preprocess` wrote.")
@click.option("--out", type=Path, default="model", metavar="DIR", help="Folder to write, or to resume.")
@click.option("--preset", default="default", metavar="NAME", help="default, sutskever or sutskever-small.")
@click.option("--config", "config_file", metavar="FILE.yaml", help="Settings applied over the preset.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="A setting applied last. May repeat.")
@click.option("--ensemble", type=POSITIVE, help="Members, which differ in seed.  [default: 1]")
@click.option("--time", "duration", callback=seconds, metavar="90s|10m|2h", help="Wall clock of the whole command.")
@click.option("--epochs", type=Number(min=0, min_open=True), help="Passes over the data, for each member.")
@click.option("--steps", type=POSITIVE, help="Updates, for each member.")
@click.option("--seed", type=click.IntRange(min=0), help="For weights, batch order and dropout.  [default: 1]")
@click.option("--force", is_flag=True, help="Replace an existing model folder, and start afresh.")
@hardware_options("fp32", "bf16")
@quiet_option
def train(
    data: Path,
    out: Path,
    preset: str,
    config_file: str | None,
    overrides: tuple[str, ...],
    ensemble: int | None,
    duration: float | None,
    epochs: float | None,
    steps: int | None,
    seed: int | None,
    force: bool,
    device: str,
    threads: int | None,
    precision: str,
) -> None:
    """Train a model or an ensemble.

    The learning-rate schedule is fitted to the budget: --time, --epochs or --steps, whichever ends first. With none,
    it is chosen from the corpus size. The same command run again resumes an interrupted run.
    """
    started = time.monotonic()
    from nmtkit.config import resolve_config

    flags = {
        "ensemble": ensemble,
        "seed": seed,
        "budget.seconds": duration,
        "budget.epochs": epochs,
        "budget.steps": steps,
    }
    overrides += tuple(f"{key}={value}" for key, value in flags.items() if value is not None)
    config = resolve_config(preset, config_file, overrides)

    from nmtkit.cli.progress import training_progress
    from nmtkit.hardware import Hardware
    from nmtkit.training import run

    hardware = Hardware.choose(device, threads, precision)
    with training_progress(config.ensemble) as on_step:
        try:
            records = run.train(
                data, out, config, hardware, force=force, started=started, on_step=on_step, stop=_stop_on_signals()
            )
        except KeyboardInterrupt:
            log.warning(f"Interrupted. The same command resumes from the state saved in {out}.")
            raise
    for member, record in enumerate(records, 1):
        if record.best:
            log.info(
                f"member {member}: kept step {record.best.step} of {record.steps}, validation BLEU "
                f"{record.best.bleu:.2f}; trained at {record.tokens_per_second:,.0f} target tokens/s"
            )
    log.info(f"wrote {out}; next: nmtkit translate --model {out} < FILE")


def _stop_on_signals() -> Event:
    """The first Ctrl-C or SIGTERM asks training to save and stop. A second one ends the process at once."""
    stop = Event()

    def request_stop(number: int, _frame: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, request_stop)
    return stop
