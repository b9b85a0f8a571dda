"""The generator's inputs, and how a line's prefix is shared out among its sentences."""

from collections.abc import Sequence
from typing import NamedTuple

from nmtkit.errors import NmtkitError
from nmtkit.inference.engine import Engine
from nmtkit.text.pipeline import Sentence
from nmtkit.text.sentences import SentenceSplitter
from nmtkit.text.tokenizer import JOINER
from nmtkit.text.words import Unit

MAX_PREFIX_TOKENS = 2000


class Input(NamedTuple):
    """One sentence to translate."""

    source: Sentence
    seed: tuple[int, ...] = ()
    prefix: str = ""
    given: str = ""  # This is the whole translation, where a line's prefix goes on past the sentence.
    # The rest are for a second search, and tell what went wrong in the first.
    bans_loops: bool = False
    was_truncated: bool = False
    completion_length: int = 0  # If set, it is the length limit, and EOS must wait for every placeholder.

    @property
    def fixed_text(self) -> str | None:
        """The translation, where it needs no model: layout, a sentence of placeholders, or one that is given."""
        return self.given or (None if self.prefix and self.source.length else self.source.verbatim)


def with_prefix(engine: Engine, sentences: Sequence[Input], prefix: str) -> list[Input]:
    """Give each sentence of a line its part of the line's prefix."""
    settings = engine.processor.settings
    if settings.reverse_target:
        raise NmtkitError("a right-to-left model writes the start of a translation last, so it takes no prefix.")
    inputs = list(sentences)
    rest = prefix.rstrip() if settings.keep_spaces else " ".join(prefix.split())
    splitter = SentenceSplitter(engine.processor.target.tokenizer)
    last = max((number for number, each in enumerate(inputs) if each.source.length), default=len(inputs) - 1)
    for number, each in enumerate(inputs):
        is_layout = not each.source.length
        if is_layout and number != last:  # Layout comes out anyway, so the prefix need not have it.
            rest = rest.removeprefix(" ".join(each.source.words)).lstrip()
        elif rest:
            start = rest if number == last else splitter.sentences(rest)[0]
            rest = rest.removeprefix(start).lstrip()
            if is_layout:
                layout = each.source.verbatim or ""
                each = each._replace(given=layout if layout.lstrip().startswith(start) else f"{start} {layout}")
            inputs[number] = each._replace(given=start) if rest else each._replace(prefix=start)
    return inputs


def prefix_subwords(engine: Engine, text: str, source: Sentence) -> list[Unit]:
    """Give the subwords and placeholders of a prefix."""
    subwords = engine.targets.read_prefix(text, source)
    if len(subwords) > MAX_PREFIX_TOKENS:
        raise NmtkitError(f"the prefix {text[:40]!r}... has over {MAX_PREFIX_TOKENS:,} subwords. Shorten it.")
    if text[-1] in "'’":  # The next word joins a prefix such as "l'".
        *joined, following = engine.targets.read_prefix(f"{text}a", source)
        if following == "a" and joined and isinstance(joined[-1], str) and joined[-1].endswith(JOINER):
            return joined
    return subwords
