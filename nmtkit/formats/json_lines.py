"""JSON Lines: flat objects, or those with Hugging Face's `translation` object."""

import json
import re
from collections.abc import Iterator

from nmtkit.errors import NmtkitError
from nmtkit.files import TextFile
from nmtkit.formats.records import Record

FIRST_LINE = re.compile(r'\s*(?:\[\s*$|\[?\s*\{\s*(?:"|$))')  # also of an array, to be refused by name
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_json_lines(file: TextFile, lines: Iterator[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield Record(number, _fields(line))
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", error)
                raise NmtkitError(f"{file}, line {number}: {reason}. Put one JSON object on each line.") from None


def _fields(line: str) -> dict[str, str]:
    if line.lstrip().startswith("["):
        raise ValueError("it is a JSON array")
    found = json.loads(line, parse_int=str, parse_float=str, strict=False)
    if not isinstance(found, dict):
        raise ValueError("it is not an object")
    nested = next((value for key, value in found.items() if key.strip().lower() == "translation"), None)
    values = nested if isinstance(nested, dict) else found
    texts = {key: value or "" for key, value in values.items() if isinstance(value, str | None)}
    if "\\u" in line and any(_SURROGATE.search(text) or "\0" in text for text in texts.values()):
        raise ValueError("an escape in it is not a character of text")
    return {key.strip().lower(): text for key, text in texts.items()}
