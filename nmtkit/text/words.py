"""From a sentence's words to the tokens that a model is shown, with its names and other placeholders among them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, groupby, pairwise

from nmtkit.text.casing import FAMILIAR, LETTERS, Recaser, in_capitals
from nmtkit.text.names import NameFinder, Position
from nmtkit.text.placeholders import CLOSE, MARKER, MARKERS, NAME, NUMBER, OPEN, WORD, Marked, Placeholder
from nmtkit.text.processor import CACHED_WORDS, TextProcessor
from nmtkit.text.scripts import CASED, UNSPACED
from nmtkit.text.sentences import is_title, lacks_vowels
from nmtkit.text.tokenizer import JOINER, Tokenizer, detokenize, with_joiners
from nmtkit.text.vocabulary import UNK

Unit = str | Placeholder  # A unit is a token before BPE, or a placeholder.

LEARNT_SYMBOL = 200  # A model is trusted not to drop a symbol after this many occurrences.

# A shouted word is shown in its usual case between these two, and what they enclose in the output gets capitals.
SHOUT_OPEN, SHOUT_CLOSE = Placeholder("open", "", ""), Placeholder("close", "", "")

# This serves a model that saw only the plain forms. Soft hyphens and zero-width spaces show nothing.
_PLAINER = str.maketrans("‘’‚´“”„«»‐‑–−", '\'\'\'\'"""""----', "\u00ad\u200b\u200e\u200f\u2060\ufeff")
_COMPOUND = re.compile(rf"[{CASED}]+(?:[-'’][{CASED}]+)*")
_INITIALS = re.compile(rf"(?<![{CASED}])(?:[A-Z]\.)+(?![{CASED}])")
_AT_MARKERS = re.compile(f"({MARKER.pattern}|(?<={MARKER.pattern})-|-(?={MARKER.pattern}))")
_UNIT = re.compile(f"{JOINER}[{CASED}]{{1,3}}|[{CASED}]{{1,2}}|[b-df-hj-np-tv-xz]{{3}}")
_SYMBOLS = "#*&@/\\_%§"
_BRACKETS = "[]{}"
_MARKERS = frozenset(MARKERS)


class WordReader:
    def __init__(self, processor: TextProcessor, recaser: Recaser, copy_names: bool) -> None:
        self._processor = processor
        self._side = processor.source
        self._recaser = recaser
        self._names = (
            NameFinder(recaser, processor.source.vocabulary, processor.target.vocabulary) if copy_names else None
        )
        self._read_word = lru_cache(CACHED_WORDS)(self._word_units)

    def read(self, marked: Marked, recase: bool, capitals: bool = False) -> tuple[list[Unit], list[int]]:
        """Give the units, and the number of each one's word, as spaces separate the words of the unmarked text."""
        words = self._side.tokenizer.words(marked.text)
        remaining = iter(marked.placeholders)
        title = recase and not capitals and self._recaser.in_title_case(words)
        units: list[Unit] = []
        word_of: list[int] = []
        extra = 0  # It counts the spaces inside placeholders so far.
        for number, word in enumerate(words):
            position = Position.INNER
            first = 0
            if not number or not word.islower():
                uncased = capitals or (title and not in_capitals(word))
                position = Position.UNCASED if uncased else self._position(words, number)
                first = 0 if number else 1 + (len(words) > 2)
            elif words[number - 1][-1] == NUMBER and not capitals:
                position = Position.AFTER_NUMBER
            read, plain = self._read_word(word, position, first, recase)
            if plain:
                units += read
                word_of += [number + extra] * len(read)
                continue
            for unit in read:
                unit = next(remaining) if unit in _MARKERS else unit
                if isinstance(unit, str) or not units or not self._merge(units, unit, word_of[-1] == number + extra):
                    units.append(unit)
                    word_of.append(number + extra)
                extra += 0 if isinstance(unit, str) else len(f"x{unit.original}x".split()) - 1
        return units, word_of

    def _position(self, words: Sequence[str], number: int) -> Position:
        word = words[number]
        before = words[number - 1] if number else "."
        if before[-1] == "." and is_title(before, self._side.tokenizer):
            return Position.AFTER_TITLE
        if before.rstrip(f"\"'’”»){CLOSE}")[-1:] not in ".!?:…«" and word[0] not in "\"'‘“„«":
            return Position.INNER
        following = LETTERS.match(words[number + 1]) if number + 1 < len(words) else None
        introduces = following and self._recaser.opens_sentences(following[0])
        return Position.INTRODUCTORY if introduces else Position.INITIAL

    def _merge(self, units: list[Unit], unit: Placeholder, same_word: bool) -> bool:
        """Neighbouring names form one placeholder, and so do `$25` and `20 kg`."""
        last = units[-1]
        if last is SHOUT_CLOSE and unit is SHOUT_OPEN:
            units[-1] = ""
            return True
        if (
            isinstance(last, str)
            or not self._processor.bpe
            or not {last.kind, unit.kind}.isdisjoint(("open", "close", "term"))
        ):
            return False
        measures = last.kind == unit.kind == "number" and unit.text.isalpha()
        if not (same_word or measures or last.kind == unit.kind == "name"):
            return False
        space = " " * (not same_word)
        kind = last.kind if last.kind == unit.kind != "number" else "code"
        original = last.original + space + unit.original
        text = last.text + space + unit.text
        units[-1] = Placeholder(kind, original, text, last.ordered or unit.ordered, (last.glued[0], unit.glued[1]))
        return True

    def _word_units(self, word: str, position: Position, first: int, recase: bool) -> tuple[Sequence[Unit], bool]:
        """Give a word's units, and whether all are plain tokens.

        `first` is 1 for a first word, or 2 if a sentence follows.
        """
        plainer = unicodedata.normalize("NFKC", word.translate(_PLAINER))
        if plainer != word and plainer.split() == [plainer] and UNK in self._side.encode_word(word):
            word = word if UNK in self._side.encode_word(MARKER.sub("", plainer) or word) else plainer
        named, names = self._with_names(word, position)
        shown = self._recased(named, position, first) if recase else named
        units: list[Unit] = []
        for token in marked_tokens(shown, self._side.tokenizer):
            if token == NAME:
                units.append(Placeholder("name", names[0], names.pop(0)))
            elif (units[-1:] == [NUMBER] if units else position == Position.AFTER_NUMBER) and self._is_unit(token):
                units.append(Placeholder("number", token.strip(JOINER), token.strip(JOINER)))
            else:
                units += [token] if token in _MARKERS else self._token_units(token)
        if position != Position.UNCASED and in_capitals(named) and not in_capitals(shown):
            lettered = [at for at, unit in enumerate(units) if isinstance(unit, str) and LETTERS.search(unit)]
            if lettered and _MARKERS.isdisjoint(units[lettered[0] : lettered[-1]]):
                units.insert(lettered[-1] + 1, SHOUT_CLOSE)
                units.insert(lettered[0], SHOUT_OPEN)
        return units, all(isinstance(unit, str) and unit not in _MARKERS for unit in units)

    def _is_unit(self, token: str) -> bool:
        """Whether what follows a number is an abbreviation that the model has not learnt, as in `5pm` or `20 kg`."""
        return bool(_UNIT.fullmatch(token)) and self._recaser.counts[token.strip(JOINER)].total < FAMILIAR

    def _with_names(self, word: str, position: Position) -> tuple[str, list[str]]:
        """Give the word with a marker for each name in it, and those names."""
        if not (finder := self._names):
            return word, []
        initials = _INITIALS.search(word)
        if initials and position != Position.UNCASED and initials[0] not in self._side.vocabulary.ids:
            letters = initials[0].split(".")[:-1]
            if len(letters) > 1 or finder.is_name(letters[0], Position.INNER):
                return word[: initials.start()] + NAME + word[initials.end() :], [initials[0]]
        spans: list[tuple[int, int]] = []
        for compound in _COMPOUND.finditer(word):
            parts = list(LETTERS.finditer(word, *compound.span()))
            later = position if position == Position.UNCASED else Position.INNER
            found = [part.span() for n, part in enumerate(parts) if finder.is_name(part[0], later if n else position)]
            whole = found and position != Position.UNCASED and all(part[0][0].isupper() for part in parts)
            spans += [compound.span()] if whole else found  # Examples are "Jean-Pierre" and "O'Brien".
            position = later
        if spans and word[spans[-1][1] :].startswith("."):  # The stop of "Jr." would be taken for the sentence's.
            start, end = spans[-1]
            if word[start:end].istitle() and (
                lacks_vowels(word[start:end]) or is_title(word[start : end + 1], self._side.tokenizer)
            ):
                spans[-1] = start, end + 1
        between = zip([0, *(end for _, end in spans)], [*(start for start, _ in spans), len(word)], strict=True)
        return NAME.join(word[start:end] for start, end in between), [word[start:end] for start, end in spans]

    def _recased(self, word: str, position: Position, first: int) -> str:
        uncased = position == Position.UNCASED
        opening = LETTERS.search(word) if first else None

        def recase(letters: re.Match[str]) -> str:
            if (
                opening
                and letters.start() == opening.start()
                and not re.search(f"[{WORD}{NAME}]", word[: opening.start()])
            ):
                return self._recaser.initial(letters[0], trusted=not uncased, capitalise=first == 2)
            if len(letters[0]) == 1 and word[letters.end() :].startswith(".") and word.count(".") > 1:
                forms = word, word.lower(), word.upper()  # Examples are "U.S." and "p.m.".
                return letters[0].lower() if min(forms, key=self._side.vocabulary.rank).islower() else letters[0]
            return self._recaser.usual(letters[0]) if uncased else self._recaser.inner(letters[0])

        return LETTERS.sub(recase, word)

    def _token_units(self, token: str) -> Iterable[Unit]:
        """A token that the model cannot read, or a symbol that it has hardly seen, becomes a placeholder."""
        side = self._side
        bare = detokenize([token])
        ids = side.encode_token(token)
        glued = (token[0] == JOINER, token[-1] == JOINER)
        symbol = len(bare) == 1 and (bare in _SYMBOLS + _BRACKETS or unicodedata.category(bare)[0] == "S")
        if symbol and self._processor.translates_words and self._recaser.counts[bare].total < LEARNT_SYMBOL:
            yield Placeholder("symbol", bare, bare, bare in _BRACKETS, glued)
        elif UNK not in ids:
            yield token
        elif not side.bpe or not any(letter in side.vocabulary.ids for letter in UNSPACED.findall(token)):
            yield Placeholder("name" if any(map(str.isalnum, bare)) else "symbol", bare, bare, glued=glued)
        else:  # The token may be a whole clause, of which only the new characters are copied.
            subwords = zip(side.segment(token), ids, strict=True)
            for unknown, run in groupby(subwords, lambda pair: pair[1] == UNK):
                pieces = [piece for piece, _ in run]
                text = detokenize(pieces)
                yield Placeholder("name", text, text) if unknown else "".join(p.removesuffix(JOINER) for p in pieces)


def marked_tokens(word: str, tokenizer: Tokenizer) -> list[str]:
    """Give a word's tokens, with each marker as one.

    Punctuation beside a marker is cut as it would be beside a word.
    """
    if not MARKER.search(word):
        return tokenizer.tokens(word)
    bounds = accumulate(map(len, tokenizer.pieces(MARKER.sub("x", word))), initial=0)
    pieces = [piece for start, end in pairwise(bounds) for piece in _AT_MARKERS.split(word[start:end]) if piece]
    tokens = list(_joined_between_markers(pieces))
    for left, right in pairwise(range(len(tokens))):
        a = pieces[left]
        b = pieces[right]
        # A tag touches what it encloses, and a placeholder knows whether it touches a letter.
        if a == OPEN or b == CLOSE or (a in _MARKERS) == (b in _MARKERS):
            continue
        if b in _MARKERS and not (b == WORD and LETTERS.match(a[-1])):
            tokens[left] += JOINER
        elif a in _MARKERS and not (a == WORD and LETTERS.match(b)):
            tokens[right] = JOINER + tokens[right]
    return tokens


def _joined_between_markers(pieces: list[str]) -> Iterator[str]:
    for is_marker, run in groupby(pieces, _MARKERS.__contains__):
        some = list(run)
        yield from some if is_marker else with_joiners(some)
