"""Options that are declared once, as annotations, and serve both the Python API and the command line.

`checked` validates a call against them, and `nmtkit.cli.options` makes click options from them.
"""

import codecs
import inspect
import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, wraps
from types import UnionType
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from nmtkit.errors import UsageError, check_known
from nmtkit.formats.lines import FilePath

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Option:
    """What an option's type and default do not say."""

    help: str = ""
    metavar: str | None = None
    least: float | None = None
    most: float | None = None
    above: float | None = None
    parse: Callable[[Any], Any] | None = None  # It gives the value to use, or raises ValueError with the reason.

    def check(self, value: Any) -> Any:
        for number in value if isinstance(value, tuple) else [value]:
            if isinstance(number, float) and math.isnan(number):
                raise ValueError("it is not a number")
            if self.least is not None and number < self.least:
                raise ValueError(f"it must be {self.least} or more")
            if self.most is not None and number > self.most:
                raise ValueError(f"it must be {self.most} or less")
            if self.above is not None and number <= self.above:
                raise ValueError(f"it must be above {self.above}")
        return self.parse(value) if self.parse else value


def checked(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make a function or a dataclass check its arguments against their annotations, and convert them."""
    signature = inspect.signature(function)
    parameters = signature.parameters
    takes_any_keyword = any(each.kind == each.VAR_KEYWORD for each in parameters.values())

    @wraps(function, updated=())
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        check_known([] if takes_any_keyword else kwargs, list(parameters), "option")
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise UsageError(f"{function.__name__}: {error}.") from None
        for name, value in bound.arguments.items():
            parameter = parameters[name]
            if parameter.kind == parameter.VAR_POSITIONAL:
                bound.arguments[name] = [check_value(name, each, parameter.annotation) for each in value]
            elif parameter.kind != parameter.VAR_KEYWORD and value is not parameter.default:
                bound.arguments[name] = check_value(name, value, parameter.annotation)
        return function(*bound.args, **bound.kwargs)

    return call


def check_value(name: str, value: Any, annotation: Any) -> Any:
    if isinstance(annotation, str) or annotation in (Any, inspect.Parameter.empty):  # A quoted type is not imported.
        return value
    converted = value if _has_type(value, annotation) else _convert(name, value, annotation)
    try:
        return None if converted is None else (option_of(annotation) or Option()).check(converted)
    except ValueError as error:
        raise UsageError(f"{name} cannot be {reprlib.repr(value)}: {error}.") from None


def _has_type(value: Any, kind: Any) -> bool:
    """Most values need no conversion, and then a short job need not wait for pydantic's import."""
    origin = get_origin(kind)
    if origin in (Annotated, Union, UnionType):
        return any(_has_type(value, each) for each in get_args(kind))
    if origin is Literal:
        return type(value) is str and value in get_args(kind)
    return type(value) is kind or (origin is Callable and callable(value))


def _convert(name: str, value: Any, annotation: Any) -> Any:
    from pydantic import ValidationError

    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError as error:
        reason = " or ".join(dict.fromkeys(each["msg"].removeprefix("Input should be ") for each in error.errors()[:2]))
        raise UsageError(f"{name} cannot be {reprlib.repr(value)}. Expected: {reason}.") from None


def option_of(annotation: Any) -> Option | None:
    return next(iter(getattr(annotation, "__metadata__", ())), None)


@cache
def _adapter(annotation: Any) -> Any:
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))


def _known_encoding(name: str) -> str:
    try:
        "text".encode(name)
    except LookupError:
        raise ValueError("it is an unknown encoding. Examples: latin-1, cp1252, utf-16-le") from None
    return codecs.lookup(name).name


Encoding = Annotated[str, Option("The encoding of input with no byte-order mark.", parse=_known_encoding)]
Device = Annotated[str, Option("Auto takes a GPU if there is one.", "auto|cpu|cuda[:N]")]
Threads = Annotated[int | None, Option("Cores to use in total.  [default: all]", least=1)]
_PRECISION = Option("Auto takes the fastest that the hardware has.")
Precision = Annotated[Literal["auto", "fp32", "bf16", "int8"], _PRECISION]
FloatPrecision = Annotated[Literal["auto", "fp32", "bf16"], _PRECISION]
ReplaceFile = Annotated[bool, Option("Replace an existing file.")]
Checks = Annotated[bool, Option("Stop if the list seems not to belong with the other inputs.")]
Language = Annotated[str | None, Option("Target language, which says how to find words.  [default: from the script]")]
SamplingSeed = Annotated[int | None, Option("A seed, which makes sampling repeatable.", least=0)]


@dataclass(frozen=True, kw_only=True)
class PreprocessOptions:
    langs: Annotated[
        tuple[str, str] | None, Option("Language codes.  [default: as the files show them]", "SRC TGT")
    ] = None
    context: Annotated[int, Option("Predict each line of a text from the N before it.", "N", least=0, most=1000)] = 0
    task: Annotated[
        Literal["translate", "generate"] | None,
        Option("With generate, as for summaries, a source is read whole and its target may have any length."),
    ] = None
    like: Annotated[
        FilePath | None, Option("Reuse this model's or prepared folder's vocabularies and settings.", "DIR")
    ] = None
    bpe_merges: Annotated[
        int | None, Option("BPE merges to learn; 0 keeps whole words.  [default: from the corpus size]", least=0)
    ] = None
    vocab_size: Annotated[
        tuple[int, int], Option("With --bpe-merges 0, the most words on each side.", "SRC TGT", least=5)
    ] = 160_000, 80_000
    reverse_source: Annotated[bool, Option("Reverse the source. Later commands follow this by themselves.")] = True
    reverse_target: Annotated[bool, Option("Train a right-to-left model. Its output is in normal order.")] = False
    tokenized: Annotated[bool, Option("The text is already tokenised, and stays so.")] = False
    lowercase: Annotated[bool, Option("Fold case.")] = False
    copy_names: Annotated[
        bool | None,
        Option(
            "Carry names that the model has not learnt through unchanged.  "
            "[default: unless the text transliterates them]"
        ),
    ] = None
    characters: Annotated[bool, Option("Spell the target letter by letter.")] = False
    keep_spaces: Annotated[bool, Option("Keep indentation, tabs and runs of spaces, as for verse or code.")] = False
    max_length: Annotated[
        int | None, Option("Drop pairs with more subwords on a side.  [default: 200, or 2000 to generate]", least=1)
    ] = None
    max_ratio: Annotated[float, Option("Drop pairs whose lengths differ by a greater factor.", least=1)] = 3.0
    keep_duplicates: Annotated[bool, Option("Keep a pair as often as it occurs.")] = False
    seed: Annotated[int, Option("The seed of the held-out sample.", least=0)] = 1

    @classmethod
    def from_keywords(cls, **keywords: Any) -> "PreprocessOptions":
        """Refuse an option that would have no effect."""
        options = checked(cls)(**keywords)
        usual = cls()
        given = {name for name in keywords if (value := getattr(options, name)) or value != getattr(usual, name)}
        free = {"like", "langs", "reverse_target", "max_length", "max_ratio", "keep_duplicates", "seed"}
        if options.like and (fixed := given - free):
            raise UsageError(f"--like fixes how text is read, so leave out --{min(fixed).replace('_', '-')}.")
        if "vocab_size" in given and options.bpe_merges != 0:
            raise UsageError("--vocab-size caps whole words, so it needs --bpe-merges 0.")
        return options


MAX_BEAM = 10_000
NbestSize = Annotated[
    int | None,
    Option("Print this many distinct translations of each line, in Moses' format.", least=1, most=MAX_BEAM),
]


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    beam: Annotated[int, Option("The beam size; 1 is greedy search.", least=1, most=MAX_BEAM)] = 5
    length_penalty: Annotated[float, Option("Rank by log-probability / length^A.", "A", least=0, most=10)] = 1.0
    length_form: Annotated[
        Literal["plain", "gnmt"], Option("With gnmt, (5 + length) / 6 takes the length's place.")
    ] = "plain"
    coverage_penalty: Annotated[
        float, Option("Penalise source tokens that got too little attention, as GNMT does.", "B", least=0, most=10)
    ] = 0.0
    max_length: Annotated[
        int | None, Option("Most subwords in a sentence.  [default: twice the source's, plus 10]", least=1)
    ] = None
    batch_size: Annotated[
        int | None, Option("Most sentences in a batch.  [default: from the beam and the device]", least=1)
    ] = None
    prune: Annotated[
        float | None,
        Option(
            "Drop hypotheses this far behind in log-probability; 0 drops none.  [default: from the beam]", "M", least=0
        ),
    ] = None
    shortlist: Annotated[
        bool, Option("In int8, search only the common tokens and those that the source calls for.")
    ] = True
    sample: Annotated[bool, Option("Draw each token by its probability. With --nbest N, draw N times.")] = False
    temperature: Annotated[
        float, Option("The temperature of sampling; lower is more cautious.", least=0.001, most=1000)
    ] = 1.0
    top_k: Annotated[int | None, Option("Sample from the K likeliest tokens.", "K", least=1)] = None
    top_p: Annotated[float, Option("Sample from the fewest tokens that hold P.", "P", above=0, most=1)] = 1.0
    seed: SamplingSeed = None
    split: Annotated[bool, Option("Cut each line into sentences, and translate them one by one.")] = True

    def __post_init__(self) -> None:
        if not self.sample and (self.temperature, self.top_k, self.top_p) != (1, None, 1):
            raise UsageError("temperature, top_k and top_p are for sampling. Add --sample, or sample=True.")
