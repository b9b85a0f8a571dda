"""The `nmtkit` command, and how every subcommand ends."""

import os
import signal
import sys

import click

from nmtkit import __version__
from nmtkit.cli.preprocess import preprocess
from nmtkit.cli.process import tune_process
from nmtkit.cli.rerank import rerank
from nmtkit.cli.rescore import rescore
from nmtkit.cli.score import score
from nmtkit.cli.train import train
from nmtkit.cli.translate import translate
from nmtkit.cli.tune import tune
from nmtkit.errors import NmtkitError

EXAMPLE = """\b
Example:
  nmtkit preprocess --train train.en train.fr --valid val.en val.fr
  nmtkit train --ensemble 2 --time 10m
  nmtkit translate < test.en | nmtkit score --ref test.fr
"""


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of the job

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except NmtkitError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:  # the reader has had enough, as with `| head -1`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(0)
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(
                f"{place}{error.strerror or error}. Check the path and the free space."
            ) from None
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)


@click.group(
    cls=Commands,
    commands=[preprocess, train, translate, rescore, tune, rerank, score],
    epilog=EXAMPLE,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
)
@click.version_option(__version__, prog_name="nmtkit")
def main() -> None:
    """Neural machine translation with LSTM ensembles. The commands exchange files."""
    tune_process()
