"""A figure in which users' text is only text, in whatever script."""

import io
import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure

from nmtkit.formats.folders import write_atomically

log = logging.getLogger(__name__)

MAIN_FONT = "DejaVu Sans"
LABEL_CHARACTERS = 60


@contextmanager
def drawing(out: Path, size: tuple[float, float], texts: Iterable[str] = ()) -> Iterator[Figure]:
    """`size` is in inches, and `texts` are the users' that the figure will show."""
    fonts, missing = _fonts_for(set("".join(map(label, texts))))
    if missing and out.suffix.lower() != ".svg":
        log.warning(
            f"Warning: no installed font has {' '.join(sorted(missing)[:5])}. Install the Noto fonts, or write an "
            ".svg, whose viewer uses its own."
        )
    style = {"font.family": fonts, "text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}
    with rc_context(style | {"pdf.fonttype": 42}), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=size, layout="constrained")
        image = io.BytesIO()
        yield figure
        figure.savefig(image, format=out.suffix[1:].lower(), dpi=120, bbox_inches="tight")
    write_atomically(out, image.getvalue())


def label(text: str) -> str:
    """Shorten a label, and replace the control characters that would break an SVG."""
    shown = "".join("\ufffd" if character < " " else character for character in " ".join(text.split()))
    half = LABEL_CHARACTERS // 2
    return shown if len(shown) <= LABEL_CHARACTERS else f"{shown[:half]}…{shown[-half:]}"


def _fonts_for(characters: set[str]) -> tuple[list[str], set[str]]:
    """Give the fonts to try in turn, and the characters that none has."""

    def lacking(path: str) -> set[str]:
        font = font_manager.get_font(path)
        return {character for character in characters if not font.get_char_index(ord(character))}

    fonts = [MAIN_FONT]
    characters = lacking(font_manager.findfont(MAIN_FONT))
    # matplotlib's own list is made once, and so lacks the fonts installed since.
    for path in (
        sorted(font_manager.findSystemFonts(), key=lambda path: ("Regular" not in path, path)) if characters else []
    ):
        try:
            if (left := lacking(path)) != characters:
                font_manager.fontManager.addfont(path)
                fonts.append(font_manager.get_font(path).family_name)
                characters = left
        except (RuntimeError, OSError):  # It is a bitmap or colour font.
            continue
    return fonts, characters
