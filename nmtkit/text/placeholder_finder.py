"""Finding placeholders by their form alone: markup, fields, addresses, names of files and code, and numbers."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from nmtkit.text.glossary import Glossary
from nmtkit.text.placeholders import LINK, MARKER, NUMERAL, WORD_CHARACTER, Kind, Marked, Placeholder, blanked
from nmtkit.text.scripts import CASED, UNSPACED

# Every repetition below is bounded or begins at the start of a word, so that a search takes linear time.
# The largest patterns are slow to compile and most lines need none, so `re` compiles them when they are first used.
_LETTER = f"[{CASED}]"
_START = f"(?<!{WORD_CHARACTER})"
_URL_CHARACTER = rf"(?:(?!{UNSPACED.pattern})[^\s<>\"«»“”`()\[\]])"
_ADDRESS = rf"""
    (?i:(?<![a-z])[a-z][a-z0-9+]{{1,15}}://|{_START}(?:www\.|mailto:))
        (?:{_URL_CHARACTER}|\({_URL_CHARACTER}{{0,200}}\)|\[{_URL_CHARACTER}{{0,200}}\])+(?<![.,;:!?'’*~…])
    | {_START}{WORD_CHARACTER}[{CASED}0-9_.+-]{{0,63}}
        @{WORD_CHARACTER}[{CASED}0-9_-]{{0,62}}(?:\.[{CASED}0-9-]{{1,63}})+
"""
_ATTRIBUTES = r"""(?:\s+[\w:.@-]+(?:\s*=\s*(?:"[^"]{0,2000}"|'[^']{0,2000}'|[^\s"'<>=]+))?){0,50}+"""
_MARKUP = rf"""(?x)
    (?P<verbatim>
        (?<!`)(?P<ticks>`{{1,3}})(?!`)(?:(?!['’]\s)[^`]){{1,1000}}+(?P=ticks)(?![`%]|{WORD_CHARACTER})
        | <!--.{{0,2000}}?--> | <[?!][A-Za-z][^<>]{{0,500}}>
        | (?i:<(?P<element>code|kbd|samp|script|style)\b[^<>]{{0,500}}>.{{0,2000}}?</(?P=element)>)
        | {_ADDRESS} | {MARKER.pattern}+ )
    | (?P<tag> </?(?P<name>[A-Za-z][\w:.-]{{0,60}}|\d{{1,2}}){_ATTRIBUTES}\s*/?> )
    | (?P<link_open> !?\[(?=(?:[^\[\]]|\[[^\[\]]{{0,200}}\]){{1,500}}+\]\() )
    | (?P<link_close> \]\((?:[^\s()]|\([^\s()]{{0,200}}\)){{1,2000}}+(?:\s"[^"]{{0,200}}")?\) )
    | (?P<code>
        %% | %[A-Z][A-Z_]{{2,40}}% | [$\#%]?\{{\{{[^{{}}]{{0,200}}\}}\}} | \{{%[^{{}}]{{0,200}}%\}}
        | &(?:[A-Za-z][A-Za-z0-9]{{1,30}}|\#[0-9]{{1,7}}|\#[xX][0-9A-Fa-f]{{1,6}});
        | \$[A-Za-z_]\w{{0,60}} )
    | (?P<field>
        (?<![0-9])%(?P<key>[0-9]{{1,2}}\$|\([\w.]{{1,60}}\))?[-+\#0]{{0,3}}(?:[0-9]{{1,4}}|\*(?:[0-9]\$)?)?
            (?:\.(?:[0-9]{{1,4}}|\*(?:[0-9]\$)?))?(?:(?i:hh|ll|[hlqjzt])(?=[diouxXfegDUFEG]))?(?:[A-Za-z@]|<PRI\w+>)
            (?:[A-Za-z]{{1,2}}(?![A-Za-z]))?
        | (?P<numbered>%[0-9]{{1,2}})
        | [$\#%]?\{{(?P<index>[^{{}}\s:!]{{1,60}})?(?:[:!,][^{{}}]{{0,60}})?\}} )
    """
_EMPHASIS = re.compile(r"(?<![*\\])\*{1,3}(?!\*)|(?<![_\\])_{1,3}(?!_)|(?<!~)~~(?!~)")
# It does not match those of `:)` and `f()`.
_BRACKET = re.compile(r'["“”„«»]|(?<![:;])(?<![:;]-)\((?!\))|(?<![:;(])(?<![:;]-)\)')
_NAME_PART = rf"[{CASED}0-9_*+-]"
_WORDLIKE = rf"""(?x)
    (?P<symbol> [\u2190-\u21ff\u2300-\u23ff\u2500-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]
            [\u2190-\u21ff\u2300-\u23ff\u2500-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff\U000e0020-\U000e007f\u200d\ufe0f]*
        | (?<!\S)(?:[:;]['-]?[()DPp/]+|<3|\^_?\^|:[a-z_+]{{2,30}}:)(?![^\s.,!?]) | [^\w\s\0]{{9,}} )
    | (?P<code>
        {_START}[A-Za-z]:\\[^\s"'<>|\0]*(?<![.,;:!?)])
        | (?<![^\s"'(\[=:«“‘\0])(?:~|\.{{1,2}})?(?:/\.?{_NAME_PART}+(?:\.{_NAME_PART}+)*)+/?
        | (?<![^\s"'(\[|«“‘\0])(?:--|-(?![A-ZÀ-Þ][a-zß-ÿ'’])|[@\#.])[{CASED}_]{_NAME_PART}*(?:\.{_NAME_PART}+)*
        | (?<!{_NAME_PART})(?<!{_NAME_PART}[./])(?P<compound>{_NAME_PART}++(?:(?:[./\\]|::|->){_NAME_PART}++)*+)
            (?P<call>\(\))?
        | \\[nrtNRT] )
    """
_NUMBERS = re.compile(NUMERAL)
_PLAIN = rf"(?x){_ADDRESS} | {MARKER.pattern}+"
# Most lines have none of these, and are not searched further.
_SUSPECT = re.compile(
    r"[\d%{<&*_~`$@#\\/\[|\u2190-\u2bff\ufdd0-\ufdd5\U0001f000-\U0001faff]|[.:;(^][^\s.,!?\"]|(?<!\w)-[\w-]"
    r"|[^\w\s]{9}|\b\w{60}|\+\+"
)
# A file name, a snake_case name, or letters and digits that are not a number with a unit or an ending.
_IDENTIFIER = re.compile(
    rf"{WORD_CHARACTER}_|_{WORD_CHARACTER}|::|->|(?<!\\)\\[^nrt]|{_LETTER}\d|[A-Z]{{2}}-\d|[A-Z]\+\+|{_LETTER}{{60}}"
    rf"|(?:[{CASED}0-9_*+-]{{3}}|\*)\.{_LETTER}|{_LETTER}\.{_LETTER}{{2}}|\d\.(?:[a-z]{{2}}|[A-Z]{{2}})"
)
# Two sentences with no space between them, or a menu item with its mnemonic.
_WORDS_AFTER_ALL = re.compile(r"[a-zß-ÿ]+\.[A-ZÀ-Þ][a-zß-ÿ]*|_[A-ZÀ-Þ][a-zß-ÿ]+|[A-ZÀ-Þ][a-zß-ÿ]*_[a-zß-ÿ]+")
_BRACKETED_WORDS = re.compile(r"<[^\s=]+ [^=]+>")  # It matches text such as "<no file given>".
_SPELLING_ENTITY = re.compile(
    rf"(?<={_LETTER})(?P<apostrophe>&(?:apos|rsquo|#0*39|#x27|#8217);)(?={_LETTER})"
    r"|&(?:[A-Za-z](?:acute|grave|circ|uml|tilde|cedil|ring|slash|caron)|(?:sz|oe|ae|OE|AE)lig);"
)
_BLOCK_ELEMENTS = re.compile(
    "blockquote|body|br|button|caption|d[dlt]|div|h[1-6]|head|hr|html|li|ol|option|p|section|"
    "table|tbody|t[dhr]|thead|title|ul"
)
_TOUCHES = re.compile(_LETTER)
_JOINING: tuple[Kind, ...] = "verbatim", "field", "code", "number", "symbol"  # Of two that join, the first decides.


class _Span(NamedTuple):
    start: int
    end: int
    kind: Kind
    ordered: bool = False
    text: str | None = None


class PlaceholderFinder(NamedTuple):
    """`protected` patterns come first, then markup, glossary terms, names of files and code, and numbers."""

    protected: Sequence[re.Pattern[str]] = ()
    glossary: Glossary | None = None
    any_case: bool = False  # This applies to glossary terms.
    markup: bool = True  # Without it, only addresses and numbers are found by form.
    brackets: str = ""  # These opening quotes and brackets are carried through like tags.
    entities: bool = True  # In Moses' escaped text they are only punctuation.

    def __call__(self, line: str) -> Marked:
        suspect = _SUSPECT.search(line) or (self.brackets and _BRACKET.search(line))
        if not (suspect or self.protected or self.glossary):
            return Marked(line)
        if self.markup and self.entities and "&" in line and not self.protected:
            line = _SPELLING_ENTITY.sub(_spelt_out, line)
        passes = [self._protected, self._markup, self._terms, self._wordlike, _numbers] if suspect else []
        spans = list[_Span]()
        rest = line
        for find in passes or [self._protected, self._terms]:
            if found := list(find(rest)):
                spans = spans + found
                rest = _without(rest, found)
        return Marked.of(line, [(*span[:2], _placeholder(line, span)) for span in _joined(line, sorted(spans))])

    def _protected(self, line: str) -> Iterator[_Span]:
        matches = sorted((m.start(), -m.end()) for pattern in self.protected for m in pattern.finditer(line) if m[0])
        done = 0
        for start, negated_end in matches:
            if -negated_end > done:
                yield _Span(max(start, done), done := -negated_end, "verbatim")

    def _terms(self, line: str) -> Iterator[_Span]:
        for start, end, target in self.glossary.find(line, self.any_case) if self.glossary else ():
            yield _Span(start, end, "term", text=target)

    def _markup(self, line: str) -> list[_Span]:
        if not self.markup:
            return [_Span(*match.span(), "verbatim") for match in re.finditer(_PLAIN, line)]
        spans = []
        tags = []
        for match in re.finditer(_MARKUP, line):
            text = match[0]
            form = match.lastgroup
            if form == "tag" and _BLOCK_ELEMENTS.fullmatch(match["name"].lower()):
                spans.append(_Span(*match.span(), "break"))
            elif form == "tag" and text.endswith("/>"):
                spans.append(_Span(*match.span(), "verbatim"))
            elif form == "tag":
                tags.append(_Tag(*match.span(), match["name"].lower(), opens=text[1] != "/", closes=text[1] == "/"))
            elif form in ("link_open", "link_close"):
                tags.append(_Tag(*match.span(), "[]", opens=form == "link_open", closes=form == "link_close"))
            elif form == "field":
                spans.append(_Span(*match.span(), "field", not (match["key"] or match["numbered"] or match["index"])))
            elif text[0] == "&":
                spans += [_Span(*match.span(), "symbol")] * self.entities
            else:
                spans.append(_Span(*match.span(), "code" if form == "code" else "verbatim"))
        if line.lstrip().startswith("|") and line.rstrip().endswith("|"):  # The line is a row of a Markdown table.
            bars = re.finditer(r"(?<!\\)\|", _without(line, [*spans, *tags]))
            spans += [_Span(*bar.span(), "break") for bar in bars]
        if _EMPHASIS.search(line):
            tags += _emphasis_marks(line, _without(line, [*spans, *tags]))
        if self.brackets and _BRACKET.search(line):
            tags += _bracket_marks(line, _without(line, [*spans, *tags]), self.brackets)
        return [*spans, *_paired(line, sorted(tags))]

    def _wordlike(self, line: str) -> Iterator[_Span]:
        for match in re.finditer(_WORDLIKE, line) if self.markup else ():
            compound = None if match["call"] else match["compound"]
            if compound is None:
                yield _Span(*match.span(), "symbol" if match["symbol"] else "code")
            elif not compound.isalpha() or len(compound) >= 60:
                if _IDENTIFIER.search(compound) and not _WORDS_AFTER_ALL.fullmatch(compound):
                    yield _Span(*match.span(), "code")
                else:
                    escapes = re.compile(r"\\[nrt]").finditer(line, *match.span())
                    yield from (_Span(*escape.span(), "code") for escape in escapes)


def _numbers(line: str) -> Iterator[_Span]:
    return (_Span(*match.span(), "number") for match in _NUMBERS.finditer(line))


def _spelt_out(entity: re.Match[str]) -> str:
    """An entity that spells part of a word, as in `caf&eacute;` or `don&#39;t`, is text."""
    return html.unescape(entity[0])


class _Tag(NamedTuple):
    start: int
    end: int
    name: str
    opens: bool
    closes: bool


def _emphasis_marks(line: str, rest: str) -> Iterator[_Tag]:
    """As in Markdown, a mark opens before text and closes after it. Inside a word it does neither."""
    for mark in _EMPHASIS.finditer(rest):
        before = line[mark.start() - 1 : mark.start()] or " "
        after = line[mark.end() : mark.end() + 1] or " "
        opens = not after.isspace() and not re.match(WORD_CHARACTER, before)
        closes = not before.isspace() and not re.match(WORD_CHARACTER, after)
        yield _Tag(*mark.span(), mark[0], opens, closes)


def _bracket_marks(line: str, rest: str, brackets: str) -> Iterator[_Tag]:
    """Some quotes open in one language and close in another, so their neighbours tell which they do."""
    for mark in _BRACKET.finditer(rest):
        before = line[mark.start() - 1 : mark.start()] or " "
        after = line[mark.end() : mark.end() + 1] or " "
        if (name := "(" if mark[0] in "()" else '"') not in brackets:
            continue
        if mark[0] in "()":
            opens = mark[0] == "("
            closes = mark[0] == ")"
        else:
            opens = mark[0] in "«„" or (not after.isspace() and not re.match(WORD_CHARACTER, before))
            closes = mark[0] in "»”" or (not before.isspace() and not re.match(WORD_CHARACTER, after))
        yield _Tag(*mark.span(), name, opens, closes)


def _paired(line: str, tags: Sequence[_Tag]) -> Iterator[_Span]:
    """Find the pairs that nest.

    An XML tag with no partner is carried like a word, and a Markdown mark with none is text.
    """
    stack: list[_Tag] = []
    alone: list[_Tag] = []
    for tag in tags:
        near = range(len(stack) - 1, max(-1, len(stack) - 100), -1)
        depth = next((depth for depth in near if stack[depth].name == tag.name), None) if tag.closes else None
        if depth is not None:
            yield from (_Span(*stack[depth][:2], "open"), _Span(*tag[:2], "close"))
            alone += stack[depth + 1 :]
            del stack[depth:]
        else:
            (stack if tag.opens else alone).append(tag)
    for start, end, name, *_ in alone + stack:
        if name in '"(':
            yield _Span(start, end, "symbol")
        elif name[0] not in "*_~" and not _BRACKETED_WORDS.fullmatch(line, start, end):
            yield _Span(start, end, "verbatim")


def _without(line: str, spans: Iterable[_Span | _Tag]) -> str:
    return blanked(line, (span[:2] for span in spans))


def _joined(line: str, spans: list[_Span]) -> list[_Span]:
    """Placeholders such as `%s/%s`, `10-15` and `<b>%d</b>` go as one, since nothing in them is to be translated."""
    joined: list[_Span] = []
    for span in spans:
        if joined and span.start < joined[-1].end:  # A later pass has matched across an earlier one's span.
            if span.end <= joined[-1].end:
                continue
            span = span._replace(start=joined[-1].end, text=None, kind="verbatim")
        if span.kind == "close" and (pair := _wordless_pair(line, [*joined[-2:], span])):
            del joined[1 - len(pair) :]
            span = _Span(pair[0].start, span.end, "verbatim", any(each.ordered for each in pair))
        kinds = [each.kind for each in (*joined[-1:], span) if each.kind in _JOINING]
        if len(kinds) == 2 and LINK.fullmatch(line, joined[-1].end, span.start):
            last = joined.pop()
            span = _Span(last.start, span.end, min(kinds, key=_JOINING.index), last.ordered or span.ordered)
        joined.append(span)
    return joined


def _wordless_pair(line: str, spans: list[_Span]) -> list[_Span]:
    """Give the last of the spans, if they are a pair of tags with nothing or one placeholder inside."""
    pair = spans[-3:] if spans[-2].kind in _JOINING else spans[-2:]
    wordless = pair[0].kind == "open" and not any(line[a.end : b.start].strip() for a, b in pairwise(pair))
    return pair if wordless else []


def _placeholder(line: str, span: _Span) -> Placeholder:
    start, end, kind, ordered, text = span
    touches = str.strip if kind in ("open", "close") else _TOUCHES.match
    glued = bool(touches(line[start - 1 : start])), bool(touches(line[end : end + 1]))
    return Placeholder(kind, line[start:end], text or line[start:end], ordered, glued)
