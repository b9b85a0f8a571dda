"""TMX, and WMT's XML and SGML. The parsers stream, and neither fetches an external entity."""

import html
import re
from collections.abc import Iterator, Sequence
from html.parser import HTMLParser
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from nmtkit.errors import NmtkitError
from nmtkit.formats.languages import base_language
from nmtkit.formats.lines import TextFile
from nmtkit.formats.records import Record, report_skipped

SOURCE, REFERENCE, SYSTEM = "src", "ref", "hyp"  # A field's name in a WMT file begins with its role.
WMT_NAME = re.compile(rf"(?:{SOURCE}|{REFERENCE}|{SYSTEM}):([^:]+)(?::.*)?")  # The field's language follows its role.

_PROLOGUE = r"\s*+(?:<\?.*?\?>\s*|<!--.*?-->\s*|<!doctype[^\[>]*(?:\[.*?\]\s*)?>\s*)*+"
_ROOT = re.compile(_PROLOGUE + r"<(?:\w+:)?(tmx|dataset|mteval|srcset|refset|tstset)[\s>]", re.IGNORECASE | re.DOTALL)
_UNFINISHED = re.compile(rf"(?=\s*<){_PROLOGUE}(?:<[?!]|\Z)", re.IGNORECASE | re.DOTALL)
_ENTITY = re.compile(r"&#?\w+;")
# TMX elements that hold the original file's codes, not text. Those that come in pairs may stand inside a word.
_PAIRED_CODES, _SINGLE_CODES = {"bpt", "ept"}, {"ph", "it", "ut"}
_BLOCK_TAG = re.compile(r"</?(?:p|br|div|li|t[dhr]|h\d)\b", re.IGNORECASE)
_GAP = re.compile(r"(?<=[^\s\0(\[“‘'’-])\0+(?=\w)")  # A NUL, which XML cannot hold, marks the place of a code.
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"


def root_of(first_lines: Sequence[str]) -> str | None:
    """Give the root element, if the file is one of ours."""
    match = _ROOT.match("\n".join(first_lines) + "\n")
    return match[1].lower() if match else None


def root_may_follow(first_lines: Sequence[str]) -> bool:
    """Whether the lines hold only declarations and comments."""
    return bool(_UNFINISHED.match("\n".join(first_lines)))


def read_markup(file: TextFile, lines: Iterator[str], root: str) -> Iterator[Record]:
    readers = {"tmx": _read_tmx, "dataset": _read_wmt_xml}
    return readers.get(root, _read_sgml)(file, lines)


def _read_tmx(file: TextFile, lines: Iterator[str]) -> Iterator[Record]:
    """A unit's fields are its languages, with that of the source first."""
    declared = ""
    for line, element in _elements(file, lines, "header", "tu"):
        if _tag(element) == "header":
            declared = element.get("srclang", "").lower().replace("*all*", "")
            continue
        texts = {
            (variant.get(_LANGUAGE) or variant.get("lang", "")).lower(): _text(segment)
            for variant in element
            for segment in variant
            if _tag(segment) == "seg"
        }
        source = declared or element.get("srclang", "").lower()
        ranks = {name: (name != source, base_language(name) != base_language(source)) for name in texts}
        yield Record(line, {name: texts[name] for name in sorted(texts, key=ranks.__getitem__)})


def _read_wmt_xml(file: TextFile, lines: Iterator[str]) -> Iterator[Record]:
    """Read it as sacreBLEU does: without test suites, and in the order of each document's ids."""
    suites = 0
    for line, document in _elements(file, lines, "doc"):
        if "testsuite" in document.attrib:
            suites += 1
            continue
        segments: dict[str, dict[str, str]] = {}
        for side in sorted(document, key=lambda side: _tag(side) != SOURCE):
            if _tag(side) in (SOURCE, REFERENCE, SYSTEM):
                name = ":".join(
                    filter(None, [_tag(side), side.get("lang"), side.get("translator"), side.get("system")])
                )
                for place, segment in enumerate(each for each in side.iter() if _tag(each) == "seg"):
                    segments.setdefault(segment.get("id", str(place)), {})[name] = _text(segment)
        ids = sorted(segments, key=int) if all(map(str.isdecimal, segments)) else segments
        yield from (Record(line, segments[each]) for each in ids)
    report_skipped(file, {"test-suite document": suites})


def _elements(file: TextFile, lines: Iterator[str], *tags: str) -> Iterator[tuple[int, Element]]:
    """Give each whole element of those tags, and then remove it from the tree."""
    parser: XMLPullParser[Element] = XMLPullParser(["start", "end"])
    open_elements = [Element("")]
    skipped = 0
    try:
        for number, line in enumerate(lines, 1):
            if number == skipped + 1 and not line.strip():  # XML allows nothing before its declaration.
                skipped += 1
                continue
            parser.feed(f"{line}\n")
            for event, element, *_ in parser.read_events():  # type: ignore[misc]
                assert isinstance(element, Element)
                if event == "start":
                    open_elements.append(element)
                elif _tag(open_elements.pop()) in tags:
                    yield number, element
                    open_elements[-1].remove(element)
        parser.close()
    except ParseError as error:
        reason = str(error).partition(": line")[0]
        raise NmtkitError(f"{file}, line {error.position[0] + skipped}: {reason}. Mend the XML.") from None


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2].lower()


def _text(segment: Element) -> str:
    for element in segment.iter():
        if (tag := _tag(element)) in _PAIRED_CODES | _SINGLE_CODES:
            element.text = "\0" if tag in _SINGLE_CODES or _BLOCK_TAG.match(element.text or "") else None
            del element[:]
    return _on_one_line(_GAP.sub(" ", "".join(segment.itertext())).replace("\0", ""))


def _on_one_line(text: str) -> str:
    return re.sub(r"\s*\n\s*", " ", text.strip()) if "\n" in text else text.strip()


def _read_sgml(file: TextFile, lines: Iterator[str]) -> Iterator[Record]:
    """One file may hold several references, one after another, so segments are gathered before they are given."""
    parser = _SgmlParser()
    for line in lines:
        parser.feed(f"{line}\n")
        if parser.unclosed:
            raise NmtkitError(f"{file}, line {parser.unclosed}: a <seg> is not closed before the next. Add its </seg>.")
    if parser.text is not None or not parser.ended:
        raise NmtkitError(f"{file}, line {parser.getpos()[0]}: it ends before its last tags. Get the whole file.")
    yield from parser.segments.values()


class _SgmlParser(HTMLParser):
    """WMT's SGML is not XML: `&` and `<` stand bare in segments, and attributes may lack quotes."""

    CDATA_CONTENT_ELEMENTS = ("seg",)  # type: ignore[misc]
    ROLES = (("srcset", SOURCE), ("refset", REFERENCE), ("tstset", SYSTEM))

    def __init__(self) -> None:
        super().__init__()
        self.segments: dict[tuple[str, int], Record] = {}
        self.text: list[str] | None = None
        self.ended = False
        self.unclosed = self._opened = 0  # Both are line numbers.
        self._role = self._set = self._name = self._document = ""
        self._counts: dict[tuple[str, str], int] = {}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        if role := dict(self.ROLES).get(tag):
            self._role = role
            self._set = given.get("refid") or given.get("sysid") or ""
            self.ended = False
            self._name = role
        elif tag == "doc":
            self._name = ":".join(filter(None, [self._role, given.get("sysid") or self._set]))
            self._document = given.get("docid") or ""
        elif tag == "seg":
            self.text = []
            self._opened = self.getpos()[0]

    def handle_data(self, data: str) -> None:
        if self.text is not None:
            self.text.append(data)

    def handle_endtag(self, tag: str) -> None:
        self.ended |= tag in dict(self.ROLES)
        if tag == "seg" and self.text is not None:
            if re.search(r"<seg[\s>]", "".join(self.text), re.IGNORECASE):
                self.unclosed = self.unclosed or self._opened
            key = self._name, self._document
            place = self._counts[key] = self._counts.get(key, 0) + 1
            record = self.segments.setdefault((self._document, place), Record(self.getpos()[0], {}))
            text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), "".join(self.text))
            record.fields[self._name] = _on_one_line(text)
            self.text = None
