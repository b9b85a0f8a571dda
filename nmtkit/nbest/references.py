"""A list beside its references: BLEU's counts for each of its rows."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from unicodedata import normalize

import regex
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

from nmtkit.formats.lines import FilePath, TextFile, aligned_lines
from nmtkit.formats.markup import REFERENCE
from nmtkit.formats.segments import read_all
from nmtkit.nbest.bleu import WIDTH, BleuCounts, bleu_counts
from nmtkit.nbest.checks import check_coverage, check_id, check_reference, checked_groups
from nmtkit.nbest.format import Row
from nmtkit.text.scripts import UNSPACED, unspaced_language
from nmtkit.text.style import Style, unescape, unmarked, with_ascii_spaces

log = logging.getLogger(__name__)

SAMPLE_SENTENCES = 50

_FINEST_TOKEN = regex.compile(rf"(?:(?!{UNSPACED.pattern})\w)+|\S")


class References:
    def __init__(self, paths: Sequence[FilePath], encoding: str = "utf-8", checks: bool = True) -> None:
        self._files = files = read_all(paths, REFERENCE, encoding)
        self.file = files[0]
        self._checks = checks
        self.lines = list(zip(*map(unmarked, zip(*aligned_lines(*files), strict=True)), strict=True))
        self._tokens: Callable[[str], list[str]] = str.split

    def counted(self, nbest: TextFile) -> Iterator[tuple[list[Row], list[str], BleuCounts]]:
        """Give each run of rows with one id, with their hypotheses and counts."""
        groups = checked_groups(nbest, self._checks)
        sample = list(islice(groups, SAMPLE_SENTENCES))
        self._tokens = self._measure(Style.of_text([row.hypothesis for rows in sample for row in rows[:20]]))
        firsts: dict[int, str] = {}
        for rows in chain(sample, groups):
            check_id(rows[0], nbest, self.file, len(self.lines))
            hypotheses = [row.hypothesis for row in rows]
            firsts.setdefault(rows[0].sentence, hypotheses[0])
            yield rows, hypotheses, self._counts(rows[0].sentence, hypotheses)
        check_coverage(max(firsts) + 1, nbest, self.file, [first for first, *_ in self.lines])
        if self._checks:
            for file, lines in zip(self._files, zip(*self.lines, strict=True), strict=True):
                check_reference(firsts, nbest, file, lines)

    def of_blanks(self, listed: set[int]) -> BleuCounts:
        """Give [WIDTH]: the counts of the blank lines that stand for the sentences that a list skips."""
        skipped = set(range(len(self.lines))) - listed
        return sum((self._counts(sentence, [""])[0] for sentence in skipped), bleu_counts([[]], [[]]).reshape(WIDTH))

    def _counts(self, sentence: int, hypotheses: list[str]) -> BleuCounts:
        return bleu_counts(list(map(self._tokens, hypotheses)), list(map(self._tokens, self.lines[sentence])))

    def _measure(self, listed: Style) -> Callable[[str], list[str]]:
        """Choose how to tokenise a line, so that the list's way of writing is not counted against it."""
        references = [first for first, *_ in self.lines]
        given = Style.of_text(references)
        unspaced = unspaced_language(references)
        tokenized = listed.tokenized and given.tokenized
        fold = listed.case != given.case
        unescaping = listed.escaped != given.escaped or (listed.escaped and not tokenized)
        # Neither 13a nor Moses' rules cut raw text as another tokeniser did, so both sides are cut wherever one could.
        finely = listed.tokenized != given.tokenized or (unspaced and not tokenized)
        if finely:
            log.info(f"BLEU is of text cut at every mark{', and between characters' * bool(unspaced)}")
        else:
            log.info(f"BLEU is as by `nmtkit score{' --tokenized' * tokenized}{' --lowercase' * fold}`")
        tokenizer = Tokenizer13a()
        word_tokens = lru_cache(1 << 17)(_FINEST_TOKEN.findall if finely else lambda word: tokenizer(word).split())

        def tokens(line: str) -> list[str]:
            line = normalize("NFC", unescape(line) if unescaping else line)
            line = line.lower() if fold else line
            if tokenized:
                return with_ascii_spaces(line).split()
            return list(chain.from_iterable(map(word_tokens, line.replace(" @-@ ", "-").split())))

        return tokens
