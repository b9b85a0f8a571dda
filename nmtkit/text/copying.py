"""What a model cannot spell goes round it (Luong et al. 2015, "Addressing the Rare Word Problem").

Each such span of the source is read as one unknown token. Each unknown token that the model writes becomes a span.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtkit.text.codec import CACHED_WORDS, Codec
from nmtkit.text.languages import UNSPACED
from nmtkit.text.tokenizer import JOINER, detokenize, escape
from nmtkit.text.vocabulary import UNKNOWN, Vocabulary

Unit = int | str  # a token's id, or the text of a span

# For a model that saw only the plain forms. Soft hyphens and zero-width spaces show nothing.
_PLAINER = str.maketrans("‘’‚´“”„«»‐‑–—−", '\'\'\'\'"""""-----', "\u00ad\u200b\u200e\u200f\u2060\ufeff")
_ADDRESS = re.compile(
    r"""([("“«\[<]?)((?:https?://|www\.|[\w.+-]{1,64}@)\w[!-~]*[\w/])([)"”»\]>]?[.,;:!?]?)""", re.ASCII
)
_CLOSING = re.compile(rf"{JOINER}?\W+")


class Sentence(NamedTuple):
    """A source sentence, in reading order."""

    ids: list[int]  # or, for a model of arrays, their frames [S, F]
    spans: dict[int, str]  # by their places in `ids`
    words: list[str]  # as the user wrote them, between spaces
    word_of: list[int]  # for each id; a span of several words belongs to its first

    def is_all_spans(self, vocabulary: Vocabulary) -> bool:
        """Whether there is nothing for a model to translate, but for punctuation."""
        known = (vocabulary.tokens[index] for index in self.ids if index != UNKNOWN)
        return bool(self.spans) and not any(map(str.isalpha, "".join(known)))


class Copier:
    def __init__(self, codec: Codec) -> None:
        self.codec = codec
        self._units = lru_cache(CACHED_WORDS)(self._word_units)

    def read(self, text: str) -> Sentence:
        words, ids, word_of = self.codec.source.tokenizer.words(text), list[int](), list[int]()
        spans: dict[int, list[str]] = {}
        for number, word in enumerate(words):
            for place, unit in enumerate(self._units(word)):
                if isinstance(unit, str) and len(ids) - 1 in spans and self.codec.bpe:  # neighbours form one span
                    spans[len(ids) - 1].append(unit if place else f" {unit}")
                    continue
                if isinstance(unit, str):
                    spans[len(ids)] = [unit]
                ids.append(UNKNOWN if isinstance(unit, str) else unit)
                word_of.append(number)
        return Sentence(ids, {place: "".join(pieces) for place, pieces in spans.items()}, words, word_of)

    def target_ids(self, text: str, source: Sentence) -> list[int]:
        """A given translation as the model would write it: with an unknown token for each span that it copies."""
        side = self.codec.target
        return side.vocabulary.lookup(self.target_tokens(text, source)) if source.spans else side.encode(text)

    def target_tokens(self, text: str, source: Sentence) -> list[str]:
        """The same as text, with each span whole."""
        side, text = self.codec.target, " ".join(self.codec.target.tokenizer.words(text))
        # A name stands in for each span, so that the punctuation beside it is cut as it would be.
        stand_in, copies = "X" + "q" * (3 + max(map(len, re.findall("q+", text)), default=0)), list[str]()
        if self.codec.bpe and (spans := [span for span in source.spans.values() if span in text]):
            pattern = rf"(?<![\w-])(?:{'|'.join(map(re.escape, sorted(spans, key=len, reverse=True)))})(?![\w-])"
            copies, text = re.findall(pattern, text)[::-1], re.sub(pattern, stand_in, text)
        tokens = []
        for token in (token for word in text.split() for token in side.tokenizer.tokens(word)):
            copied = stand_in in token
            tokens += [re.sub(stand_in, lambda _: escape(copies.pop()), token)] if copied else side.segment(token)
        return tokens

    def write(
        self, ids: Sequence[int], source: Sentence, attention: NDArray[np.floating] | None, given: Sequence[str] = ()
    ) -> list[str]:
        """The tokens of a translation `ids` [T], with every span in it. `attention` [T, S] is in reading order too.

        The first tokens may be `given`, as the user wrote them.
        """
        tokens = [*given, *(self.codec.target.vocabulary.tokens[index] for index in ids[len(given) :])]
        unused = [place for place, span in source.spans.items() if not given or span not in detokenize(given)]
        for place in (place for place in range(len(given), len(ids)) if ids[place] == UNKNOWN):
            if unused:
                taken = unused.pop(0 if attention is None else int(attention[place, unused].argmax()))
                tokens[place] = escape(source.spans[taken])
            elif attention is not None:  # a whole-word model lacks the word, and the source's is better than none
                tokens[place] = escape(source.words[source.word_of[int(attention[place].argmax())]])
        for left_out in unused if self.codec.settings.task != "generate" else ():
            insert(tokens, source.spans[left_out], None if attention is None else attention[:, left_out], len(given))
        return tokens

    def _word_units(self, word: str) -> list[Unit]:
        side = self.codec.source
        if address := _ADDRESS.fullmatch(word):
            before, whole, after = address.groups()
            # The punctuation around it is cut as it would be around any word.
            tokens = side.tokenizer.tokens(f"{before}word{after}")
            return [unit for token in tokens for unit in ([whole] if token == "word" else self._token_units(token))]
        if UNKNOWN in side.encode_word(word):
            plainer = unicodedata.normalize("NFKC", word.translate(_PLAINER))
            if plainer.split() == [plainer] and UNKNOWN not in side.encode_word(plainer):
                word = plainer
        return [unit for token in side.tokenizer.tokens(word) for unit in self._token_units(token)]

    def _token_units(self, token: str) -> Iterable[Unit]:
        side, seen = self.codec.source, self.codec.seen
        ids = side.encode_token(token)
        if UNKNOWN not in ids and not (seen and seen.is_new_name(token)):
            yield from ids
        elif not side.bpe or not any(letter in side.vocabulary.ids for letter in UNSPACED.findall(token)):
            yield detokenize([token])
        else:  # the token may be a whole clause, of which only the new characters are copied
            subwords = zip(side.segment(token), ids, strict=True)
            for unknown, run in groupby(subwords, lambda pair: pair[1] == UNKNOWN):
                pieces, known = zip(*run, strict=True)
                yield from [detokenize(pieces)] if unknown else known


def insert(tokens: list[str], text: str, attention: NDArray[np.floating] | None = None, fixed: int = 0) -> None:
    """Put in what the model left out: after the word that looked at it most, and after the first `fixed` tokens."""
    last = len(tokens) - 1
    while last and _CLOSING.fullmatch(tokens[last]):
        last -= 1
    ends = [place for place, (a, b) in enumerate(pairwise(tokens[: last + 1])) if JOINER not in (a[-1], b[0])]
    looked = last if attention is None else int(attention.argmax())
    tokens[max(fixed - 1, next((end for end in ends if end >= looked), last))] += f" {escape(text)}"
