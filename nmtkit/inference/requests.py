"""From a line to what the search is asked for: its sentences, each with any prefix and terms."""

import re
from itertools import count
from typing import NamedTuple

from nmtkit.errors import NmtkitError
from nmtkit.inference.engine import Engine, Source
from nmtkit.text.copying import Sentence
from nmtkit.text.glossary import Glossary
from nmtkit.text.sentences import read_line, split_sentences
from nmtkit.text.tokenizer import JOINER, detokenize
from nmtkit.text.vocabulary import UNKNOWN

MAX_PREFIX_TOKENS = 2000
PRIVATE_USE = 0xF0000


class Request(NamedTuple):
    source: Sentence
    prefix: tuple[str, ...] = ()  # as tokens
    terms: tuple[str, ...] = ()  # that the search must produce
    seed: tuple[int, ...] = ()
    given: str = ""  # the whole translation, where a line's prefix goes on past this sentence


def requests_for(
    engine: Engine, line: Source, prefix: str, glossary: Glossary | None, seed: tuple[int, ...]
) -> list[Request]:
    if isinstance(line, str) and engine.codec.settings.task != "generate":
        sentences = list(read_line(line, engine.codec, engine.copier))
    else:
        sentences = [sentence for sentence in [engine.read(line)] if len(sentence.ids)]
    starts = (
        split_sentences(prefix, engine.codec.target.tokenizer) if prefix and len(sentences) > 1 else [prefix.rstrip()]
    )
    starts[len(sentences) - 1 :] = [" ".join(starts[len(sentences) - 1 :])]
    requests = []
    for number, sentence in enumerate(sentences):
        if any(starts[number + 1 :]):
            requests.append(Request(sentence, given=starts[number]))
            continue
        sentence, terms = _with_terms(engine, sentence, glossary) if glossary else (sentence, ())
        start = starts[number] if number < len(starts) else ""
        requests.append(Request(sentence, _prefix(engine, start, sentence) if start else (), terms, (*seed, number)))
    return requests


def _prefix(engine: Engine, text: str, source: Sentence) -> tuple[str, ...]:
    if engine.codec.settings.reverse_target:
        raise NmtkitError("a right-to-left model writes the start of a translation last, so it takes no prefix.")
    tokens = engine.copier.target_tokens(text, source)
    if len(tokens) > MAX_PREFIX_TOKENS:
        raise NmtkitError(f"the prefix {text[:40]!r}... has over {MAX_PREFIX_TOKENS:,} subwords. Shorten it.")
    if text[-1] in "'’":  # as in "l'", which the next word joins
        *joined, _ = engine.copier.target_tokens(f"{text}a", source)
        if joined and joined[-1].endswith(JOINER) and detokenize(joined) == detokenize(tokens):
            return tuple(joined)
    return tuple(tokens)


def _with_terms(engine: Engine, source: Sentence, glossary: Glossary) -> tuple[Sentence, tuple[str, ...]]:
    """The terms to search for. One that the model cannot read or spell becomes a span to copy instead."""
    text, target = " ".join(source.words), engine.codec.target
    markers = (chr(code) for code in count(PRIVATE_USE) if chr(code) not in text)
    terms, copies = [], dict[int, str]()
    for start, end, term in reversed(list(glossary.find(text, engine.codec.settings.lowercase))):
        ids = target.encode(term)
        if UNKNOWN not in ids and target.decode(ids) == term and not engine.copier.read(text[start:end]).spans:
            terms.append(term)
            continue
        first, further = next(markers), next(markers)  # one for each word, so that the words keep their numbers
        copies |= {ord(first): term, ord(further): ""}
        text = text[:start] + first + re.sub(r"\S+", further, text[start:end])[1:] + text[end:]
    if copies:
        marked = engine.copier.read(text)
        spans = {place: " ".join(span.translate(copies).split()) for place, span in marked.spans.items()}
        source = marked._replace(spans=spans, words=source.words)
    return source, tuple(dict.fromkeys(terms))
