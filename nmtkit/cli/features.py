from pathlib import Path

import click

import nmtkit
from nmtkit.cli.options import HARDWARE, options_of, text_options
from nmtkit.cli.streams import log
from nmtkit.errors import needing

EXAMPLE = """\b
Example:
  nmtkit features --out images.npy photos.list
  ls clips/*.wav | nmtkit features --out speech.npz
"""


@click.command(epilog=EXAMPLE)
@click.argument("file", default="-", metavar="[LIST]")
@click.option("--out", type=Path, required=True, metavar="FILE", help="A .npy for pictures, an .npz for recordings.")
@click.option(
    "--network", default="microsoft/resnet-50", help="For pictures: a folder, or a name on the Hugging Face hub."
)
@click.option("--force", is_flag=True, help="Replace an existing file.")
@options_of(nmtkit.train, *HARDWARE)
@text_options
def features(
    file: str, out: Path, network: str, force: bool, device: str, threads: int | None, precision: str, encoding: str
) -> None:
    """Turn the pictures or recordings in LIST, a path on each line, into arrays that serve as sources."""
    from nmtkit.backends.host import usable_cores
    from nmtkit.cli.progress import showing_progress
    from nmtkit.formats.folders import check_apart, check_new
    from nmtkit.formats.lines import TextFile
    from nmtkit.preprocessing.file_lists import SOUND_SUFFIXES, read_paths

    check_new(out, force)
    listed = read_paths(TextFile(file, encoding))
    check_apart(out, [file, *{each.path for each in listed}])
    sounds = listed[0].path.suffix.lower() in SOUND_SUFFIXES
    if out.suffix.lower() != (suffix := ".npz" if sounds else ".npy"):
        raise click.UsageError(f"for {'recordings' if sounds else 'pictures'}, --out must end in {suffix}.")
    with showing_progress() as show:

        def progress(done: int) -> None:
            show(f"{done:,} of {len(listed):,} lines", done / len(listed))

        if sounds:
            with needing("audio"):
                from nmtkit.preprocessing.audio import write_frames
            write_frames(listed, out, threads or usable_cores(), progress)
        else:
            with needing("images"):
                from nmtkit.preprocessing.images import write_vectors
            from nmtkit.backends.devices import Hardware

            write_vectors(listed, out, network, Hardware.choose(device, threads, precision), progress)
    log.info(f"wrote {len(listed)} sources to {out}; next: nmtkit preprocess --train {out} TEXT, or translate {out}")
