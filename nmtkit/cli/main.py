"""The `nmtkit` command, and how every subcommand ends."""

import atexit
import ctypes
import gc
import os
import platform
import signal
import sys
from difflib import get_close_matches
from typing import NoReturn

import click

from nmtkit import __version__
from nmtkit.cli.chat import chat
from nmtkit.cli.embed import embed
from nmtkit.cli.export import export
from nmtkit.cli.features import features
from nmtkit.cli.info import info
from nmtkit.cli.plot import plot
from nmtkit.cli.preprocess import preprocess
from nmtkit.cli.presets import presets
from nmtkit.cli.rerank import rerank
from nmtkit.cli.rescore import rescore
from nmtkit.cli.score import score
from nmtkit.cli.train import train
from nmtkit.cli.translate import translate
from nmtkit.cli.tune import tune
from nmtkit.errors import NmtkitError, UsageError, as_nmtkit_errors

EXAMPLE = """\b
Example:
  nmtkit preprocess --train train.en train.fr --valid val.en val.fr
  nmtkit train --ensemble 2 --time 10m
  nmtkit translate < test.en | nmtkit score --ref test.fr
"""


_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # These come from glibc's malloc.h.
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # They are listed in the order of the job.

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self.commands and not args[0].startswith("-") and not ctx.resilient_parsing:
            nearest = get_close_matches(args[0], self.commands, n=1, cutoff=0)[0]
            raise click.UsageError(f"No such command {args[0]!r}. The nearest is {nearest!r}.", ctx)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            with as_nmtkit_errors():
                return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(str(error)) from None
        except NmtkitError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:  # The reader has had enough, as with `| head -1`.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(0)
        except KeyboardInterrupt:
            _end_now(signal.SIGINT)
        except Terminated:
            _end_now(signal.SIGTERM)


class Terminated(BaseException):
    """SIGTERM raises this, so that unfinished folders are cleared away."""


def _terminate(_number: int, _frame: object) -> NoReturn:
    raise Terminated


def _end_now(number: int) -> NoReturn:
    """Python's own exit would wait for the workers' batches."""
    sys.stderr.flush()
    os._exit(128 + number)


@click.group(
    cls=Commands,
    commands=[
        preprocess,
        train,
        translate,
        rescore,
        tune,
        rerank,
        score,
        plot,
        export,
        info,
        presets,
        embed,
        features,
        chat,
    ],
    epilog=EXAMPLE,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
)
@click.version_option(__version__, prog_name="nmtkit")
def main() -> None:
    """Neural machine translation with LSTM ensembles. The commands exchange files."""
    tune_process()
    signal.signal(signal.SIGTERM, _terminate)


def tune_process() -> None:
    # Importing torch makes half a million lasting objects, which Python would search for cycles again and again.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # Have glibc reuse freed tensors' memory. Handing it back at every step, to fault it in again, is slow.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, 1 << 30)
        mallopt(_MMAP_THRESHOLD, 32 << 20)  # This is the most that it allows.
        mallopt(_ARENA_MAX, 1)  # A thread's own arena is unmapped whatever the thresholds say.
