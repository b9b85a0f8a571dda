"""Cutting a line into the sentences that a model translates one by one."""

import re
from collections.abc import Iterator

from nmtkit.text.codec import Codec
from nmtkit.text.copying import Copier, Sentence
from nmtkit.text.tokenizer import Tokenizer

_CLOSERS = r"(?:[\"'’”»)\]」』）]| »)*+"
# Scripts without spaces have marks of their own, after which a sentence ends whatever follows.
_END = re.compile(rf"(?P<unspaced>[。！？])[。！？]*+{_CLOSERS} ?|(?<![.!?…؟।])[.!?…؟।]++{_CLOSERS} ")
_FIRST_CHARACTER = re.compile(r"(?:[\"'‘“«¿¡(\[–—-] ?){0,3}(\w)")
_LOOK_BACK = 30  # characters, for an abbreviation


def split_sentences(line: str, tokenizer: Tokenizer, capitals: bool = True) -> list[str]:
    """With `capitals`, a small letter never begins a sentence."""
    line = " ".join(line.split())
    sentences, start = [], 0
    for end in _END.finditer(line):
        if end.end() < len(line) and (end["unspaced"] or _ends_a_sentence(line, end, start, tokenizer, capitals)):
            sentences.append(line[start : end.end()].rstrip())
            start = end.end()
    return [*sentences, line[start:]] if line else []


def _ends_a_sentence(line: str, end: re.Match[str], start: int, tokenizer: Tokenizer, capitals: bool) -> bool:
    following = _FIRST_CHARACTER.match(line, end.end())
    if not following or (capitals and following[1].islower()):
        return False
    before = line[max(start, end.start() - _LOOK_BACK) : end.start()]
    if not any(map(str.isalpha, before)):  # as in a numbered list
        return False
    word = before.rpartition(" ")[2]
    if end[0] != ". " or not word:
        return True
    # Moses leaves the full stop on an abbreviation. "No. 5" and "3. Mai" need their neighbours to tell.
    abbreviation = tokenizer.tokens(f"{word}.")[-1][-2:-1].isalnum()
    return not (abbreviation or following[1].isdigit() or (word.isdigit() and len(word) <= 2))


def read_line(line: str, codec: Codec, copier: Copier) -> Iterator[Sentence]:
    """A line's sentences. One that is longer than any in training is cut further, between words where it can be."""
    settings, limit = codec.settings, codec.settings.max_length
    capitals = settings.source_style.case == "natural"
    whole = not settings.split_sentences and len(codec.source.encode(line)) <= limit
    texts = [line] if whole else split_sentences(line, codec.source.tokenizer, capitals)
    for ids, spans, words, word_of in map(copier.read, texts):
        start = 0
        while start < len(ids):
            stop = min(start + limit, len(ids))
            if stop < len(ids):
                stop = next((cut for cut in range(stop, start, -1) if word_of[cut] != word_of[cut - 1]), stop)
            first, after = word_of[start], word_of[stop] if stop < len(ids) else len(words)
            yield Sentence(
                ids[start:stop],
                {place - start: spans[place] for place in range(start, stop) if place in spans} if spans else {},
                words[first : max(after, word_of[stop - 1] + 1)],
                [word - first for word in word_of[start:stop]],
            )
            start = stop
