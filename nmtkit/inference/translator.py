"""Text in, text out: a model as the Python API, the commands and validation use it."""

import logging
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtkit.backends.loading import load_members
from nmtkit.config.options import NbestSize, Option, SearchOptions, check_value, checked
from nmtkit.errors import NmtkitError
from nmtkit.formats.arrays import as_frames
from nmtkit.inference.alignment import Details, explain
from nmtkit.inference.engine import Engine, Item, Source
from nmtkit.inference.generator import Generator
from nmtkit.inference.inputs import Input, with_prefix
from nmtkit.inference.outputs import LineOutput, Translation, join_line, pool_samples
from nmtkit.inference.repair import repair
from nmtkit.inference.scorer import score_pairs, sentence_vectors
from nmtkit.storage.model import ModelFolder
from nmtkit.text.glossary import Glossary
from nmtkit.text.pipeline import TextPipeline
from nmtkit.text.placeholder_finder import PlaceholderFinder

log = logging.getLogger(__name__)

_search_options = checked(SearchOptions)


class _Line(NamedTuple):
    source: Source
    prefix: str
    number: int  # It counts from 0 in the file. A sample depends on it and on `draw`.
    draw: int = 0


class _Request(NamedTuple):
    lines: list[_Line]
    finder: PlaceholderFinder
    options: SearchOptions


class Translator:
    """Any number of threads, and of forked processes, may use one at once."""

    _origin: tuple[object, ...]  # These are the arguments of `from_folders`.

    def __init__(self, engine: Engine, warns: bool = True) -> None:
        self.engine = engine
        self.processor = engine.processor
        self._warns = warns

    @classmethod
    def from_folders(
        cls, paths: Sequence[str | PathLike[str]], device: str, threads: int | None, precision: str
    ) -> "Translator":
        first, *others = folders = [ModelFolder.open(Path(path)) for path in paths]
        for other in others:
            if difference := first.processor.difference(other.processor):
                raise NmtkitError(
                    f"{first.path} and {other.path} have different {difference}, so they cannot form an ensemble. "
                    "Train its members on one prepared folder."
                )
        members, workers = load_members(folders, device, threads, precision)
        for folder in folders:
            if not all(folder.record_path(member).exists() for member in folder.members):
                log.warning("%s has not finished training; using the weights that it has so far.", folder.path)
        pipeline = TextPipeline(first.processor, all(folder.numbers_placeholders for folder in folders))
        translator = cls(Engine(members, pipeline, workers))
        translator._origin = [folder.path.resolve() for folder in folders], device, threads, precision
        return translator

    def __reduce__(self) -> tuple[object, ...]:
        """Another process opens the folders again, since threads and packed weights cannot be pickled."""
        return self.from_folders, self._origin

    def translate(self, lines: Iterable[Source], **options: Any) -> list[str]:
        """Give the best translation of each line. The options are those of `nmtkit translate`, and these:

        prefixes: the start of each line's translation.
        terms: source terms, and the target terms that replace them.
        protect: regular expressions, whose matches come through unchanged.
        first_line: the number of the first of these lines in their file, on which samples depend.
        """
        request = self._request(lines, **options)
        outputs = self._translate(request, 1, scored=False)
        self._warn_of_truncation(request, outputs)
        return [output.translations[0].text for output in outputs]

    def nbest(self, lines: Iterable[Source], n: int, **options: Any) -> list[list[Translation]]:
        """Give the `n` best distinct translations of each line, best first, or `n` samples. A blank line has one."""
        return [output.translations for output in self._nbest(self._request(lines, **options), n)]

    def details(self, lines: Iterable[Source], n: int | None = None, **options: Any) -> list[Details]:
        """Give each line's translation with its token scores, attention and alternatives: the rest of an `n`-best list.

        With no `n`, the translation is that of `translate`, and a second search finds alternatives to fill the beam.
        """
        request = self._request(lines, **options)
        outputs = self._nbest(request, n)
        beam = request.options.beam
        if n is None and not request.options.sample and beam > 1:
            for (best, _), (others, _) in zip(outputs, self._translate(request, beam), strict=True):
                best += [other for other in others if other.text != best[0].text][: beam - 1]
        return explain(self.engine, [line.source for line in request.lines], outputs)

    def score(self, sources: Iterable[Source], targets: Iterable[str]) -> list[float]:
        """Give log P(target | source) for each pair. It is the natural logarithm, and includes EOS."""
        sources = self._sources(sources)
        targets = _listed(targets)
        if len(sources) != len(targets):
            raise NmtkitError(f"there are {len(sources)} sources but {len(targets)} targets. Give one for each.")
        return [log_prob for log_prob, _ in score_pairs(self.engine, sources, targets)]

    def embed(self, lines: Iterable[Source]) -> NDArray[np.float32]:
        """Give [lines, width]: the encoder's vector for each line. Those of an ensemble's members are concatenated."""
        return sentence_vectors(self.engine, self._sources(lines))

    def check_attends(self) -> None:
        if not self.engine.attends:
            raise NmtkitError(
                "this model has no attention over source words, so it aligns none. Use the default preset."
            )

    def _translate(self, request: _Request, n: int, scored: bool = True) -> list[LineOutput]:
        """Cut the lines into sentences, search for all of these together, and join each line's results."""
        options = request.options
        seed = secrets.randbits(64) if options.seed is None else options.seed
        inputs_by_line = []
        for line in request.lines:
            sentences = self.engine.read_sentences(line.source, request.finder, options.split)
            inputs = [Input(each, (seed, line.number, line.draw, place)) for place, each in enumerate(sentences)]
            inputs_by_line.append(with_prefix(self.engine, inputs, line.prefix) if line.prefix.strip() else inputs)
        inputs = list(chain.from_iterable(inputs_by_line))

        generator = Generator(self.engine, options, n, scored)
        outputs = generator.generate(inputs)
        parts = iter(repair(generator, inputs, outputs))

        return [join_line(list(chain(*islice(parts, len(each)))), generator.nbest) for each in inputs_by_line]

    def _nbest(self, request: _Request, n: int | None) -> list[LineOutput]:
        size = check_value("n", n, NbestSize) or 1
        if request.options.sample:
            draws = [line._replace(draw=draw) for line in request.lines for draw in range(size)]
            samples = self._translate(request._replace(lines=draws), 1)
            outputs = [pool_samples(samples[start : start + size]) for start in range(0, len(samples), size)]
        else:
            outputs = self._translate(request, size)
        self._warn_of_truncation(request, outputs)
        return outputs

    @checked
    def _request(
        self,
        lines: Any,
        prefixes: Any = None,
        terms: Mapping[str, str] | Glossary | None = None,
        protect: Any = None,
        first_line: Annotated[int, Option(least=0)] = 0,
        **options: Any,
    ) -> _Request:
        sources = self._sources(lines)
        prefixes = [""] * len(sources) if prefixes is None else _listed(prefixes)
        if len(prefixes) != len(sources):
            raise NmtkitError(f"there are {len(sources)} lines but {len(prefixes)} prefixes. Give one for each.")
        finder = self.engine.pipeline.finder._replace(
            protected=_patterns(protect or ()), glossary=Glossary(terms) if isinstance(terms, Mapping) else terms
        )
        numbers = range(first_line, first_line + len(sources))
        return _Request(list(map(_Line, sources, prefixes, numbers)), finder, _search_options(**options))

    def _warn_of_truncation(self, request: _Request, outputs: Sequence[LineOutput]) -> None:
        pairs = zip(request.lines, outputs, strict=True)
        cut = [str(line.number + 1) for line, output in pairs if any(part.truncated for part in output.parts)]
        if cut and self._warns:
            lines = f"line{'s' * (len(cut) > 1)} {', '.join(cut[:10])}{f' and {len(cut) - 10} more' * (len(cut) > 10)}"
            log.warning(f"Warning: {lines}: the translation reached the length limit, and was cut (see --max-length).")

    def _sources(self, lines: Iterable[Any]) -> list[Source]:
        width = self.processor.settings.source_features
        if not width:
            return list(_listed(lines))
        given = list(_iterable(lines))
        frames: dict[int, Source] = {}
        for number, item in enumerate(given):  # An array that is given many times stays one object.
            if id(item) not in frames:
                frames[id(item)] = as_frames(item, width, f"item {number} of the list")
        return [frames[id(item)] for item in given]


def _patterns(expressions: Iterable[str | re.Pattern[str]]) -> list[re.Pattern[str]]:
    try:
        return [re.compile(each) for each in ([expressions] if isinstance(expressions, str) else expressions)]
    except re.error as error:
        raise NmtkitError(f"--protect {error.pattern!r} is not a regular expression: {error}. Mend it.") from None
    except TypeError:
        raise NmtkitError("protect takes a list of regular expressions.") from None


def _iterable(lines: Iterable[Item]) -> Iterable[Item]:
    if isinstance(lines, str):
        raise NmtkitError("expected a list of lines, not one string. Put it in a list.")
    if not isinstance(lines, Iterable):
        raise NmtkitError(f"expected a list of lines, not {type(lines).__name__}.")
    return lines


def _listed(lines: Iterable[str]) -> list[str]:
    listed = list(_iterable(lines))
    for number, line in enumerate(listed):
        if not isinstance(line, str):
            raise NmtkitError(f"item {number} of the list is {type(line).__name__}, not text. Give a string for each.")
    return listed
