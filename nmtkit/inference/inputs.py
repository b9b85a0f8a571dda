"""From a line to what the search is asked for: its sentences, each with its share of any prefix."""

from collections.abc import Sequence
from typing import NamedTuple

from nmtkit.errors import NmtkitError
from nmtkit.inference.engine import Engine, Source, check_length
from nmtkit.text.pipeline import Sentence
from nmtkit.text.placeholder_finder import PlaceholderFinder
from nmtkit.text.processor import Task
from nmtkit.text.sentences import SentenceSplitter
from nmtkit.text.tokenizer import JOINER
from nmtkit.text.words import Unit

MAX_PREFIX_TOKENS = 2000


class Request(NamedTuple):
    source: Sentence
    seed: tuple[int, ...] = ()
    prefix: str = ""
    given: str = ""  # the whole translation, where a line's prefix goes on past this sentence
    bans_loops: bool = False  # in a second search, after the first has looped
    overran: bool = False  # the first reached the length limit
    room: int = 0  # tokens, if the first left out a placeholder. This search may not end before it has them all.


def read_source(engine: Engine, line: Source, finder: PlaceholderFinder, split: bool) -> list[Sentence]:
    if not isinstance(line, str) or engine.processor.settings.task == Task.GENERATE:
        return [sentence for sentence in [engine.read(line, finder)] if len(sentence.ids)]
    sentences = engine.pipeline.read_line(line, finder, split)
    for sentence in () if split else sentences:
        check_length(line, len(sentence.ids))
    return sentences


def requests_for(engine: Engine, sentences: Sequence[Sentence], prefix: str, seed: tuple[int, ...]) -> list[Request]:
    requests = [Request(sentence, (*seed, number)) for number, sentence in enumerate(sentences)]
    if not prefix.strip():
        return requests
    if engine.processor.settings.reverse_target:
        raise NmtkitError("a right-to-left model writes the start of a translation last, so it takes no prefix.")
    rest, splitter = " ".join(prefix.split()), SentenceSplitter(engine.processor.target.tokenizer)
    last = max((number for number, each in enumerate(sentences) if len(each.ids)), default=len(sentences) - 1)
    if engine.processor.settings.keep_spaces:
        rest = prefix.rstrip()
    for number, request in enumerate(requests):
        if not len(request.source.ids) and number != last:  # layout comes out anyway, so the prefix need not have it
            rest = rest.removeprefix(" ".join(request.source.words)).lstrip()
        elif rest:
            start = rest if number == last else splitter.sentences(rest)[0]
            rest = rest.removeprefix(start).lstrip()
            if not len(request.source.ids):
                layout = request.source.verbatim or ""
                request = request._replace(given=layout if layout.lstrip().startswith(start) else f"{start} {layout}")
            requests[number] = request._replace(given=start) if rest else request._replace(prefix=start)
    return requests


def prefix_subwords(engine: Engine, request: Request) -> list[Unit]:
    """The subwords and placeholders that begin the translation."""
    if not (text := request.prefix):
        return []
    if len(found := engine.targets.read_prefix(text, request.source)) > MAX_PREFIX_TOKENS:
        raise NmtkitError(f"the prefix {text[:40]!r}... has over {MAX_PREFIX_TOKENS:,} subwords. Shorten it.")
    if text[-1] in "'’":  # as in "l'", which the next word joins
        *joined, following = engine.targets.read_prefix(f"{text}a", request.source)
        if following == "a" and joined and isinstance(joined[-1], str) and joined[-1].endswith(JOINER):
            return joined
    return found
