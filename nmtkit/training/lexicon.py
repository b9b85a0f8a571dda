"""A word lexicon, which links a pair's words so that augmentation can change both sides alike.

It is learnt by IBM Model 1 (Brown et al. 1993) with a prior for the diagonal, in both directions.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from nmtkit.storage.interning import Interner
from nmtkit.storage.sequences import Integers

ITERATIONS = 4
TENSION = 2.0  # This is how strongly words are expected near the diagonal.
# An entry needs this many expected links, and this fraction of its words' occurrences.
MIN_LINKS, MIN_STRENGTH = 1.2, 0.08

Links = dict[int, int]  # It maps a source position to a target position.


class Lexicon:
    def __init__(self, pairs: Sequence[tuple[Sequence[str], Sequence[str]]]) -> None:
        self._entries: dict[str, list[tuple[Hashable, float]]] = defaultdict(list)
        interners = Interner(), Interner()
        for pair in pairs:
            for interner, side in zip(interners, pair, strict=True):
                interner.add(map(str.lower, side))
        source, target = (interner.text() for interner in interners)
        # A cell is a source position and a target position of one pair. Each array below is [cells].
        rows = source.lines.lengths
        columns = target.lines.lengths
        pair_of = np.repeat(np.arange(len(pairs)), rows * columns)
        i, j = np.divmod(
            np.arange(len(pair_of)) - (np.cumsum(rows * columns) - rows * columns)[pair_of], columns[pair_of]
        )
        prior = np.exp(-TENSION * np.abs((i + 0.5) / rows[pair_of] - (j + 0.5) / columns[pair_of]))
        i = i + source.lines.offsets[pair_of]
        j = j + target.lines.offsets[pair_of]
        keys = source.lines.ids[i].astype(np.int64) * len(target.strings) + target.lines.ids[j]
        keys, entry_of = np.unique(keys, return_inverse=True)
        words, translations = np.divmod(keys, max(1, len(target.strings)))  # [entries]
        forward = _posteriors(entry_of, words, j, prior)
        backward = _posteriors(entry_of, translations, i, prior)
        links = np.bincount(entry_of, np.sqrt(forward * backward))
        occurrences = (
            source.lines.counts(len(source.strings))[words] * target.lines.counts(len(target.strings))[translations]
        )
        strengths = links / np.sqrt(occurrences)
        kept = (links >= MIN_LINKS) & (strengths >= MIN_STRENGTH)
        for word, translation, strength in zip(
            *(each[kept].tolist() for each in (words, translations, strengths)), strict=True
        ):
            if any(map(str.isalnum, source.strings[word])):  # Punctuation would begin and end phrases.
                self._entries[source.strings[word]].append((target.strings[translation], strength))

    def links(self, source: Sequence[Hashable], target: Sequence[Hashable]) -> Links:
        """Link words one to one, the strongest first.

        What is not a word, such as a placeholder, is linked to its equal.
        """
        places: dict[Hashable, list[int]] = {}
        for j, word in enumerate(target):
            places.setdefault(word.lower() if isinstance(word, str) else word, []).append(j)
        candidates = []
        rows = len(source)
        columns = len(target)
        for i, word in enumerate(source):
            entries = self._entries.get(word.lower(), ()) if isinstance(word, str) else [(word, 1.0)]
            for translation, strength in entries:
                if translation in places:
                    for j in places[translation]:
                        candidates.append((strength * (1 - abs((i + 0.5) / rows - (j + 0.5) / columns)) ** 4, i, j))
        links: Links = {}
        for _, i, j in sorted(candidates, reverse=True):
            if i not in links and j not in links.values():
                links[i] = j
        return links


def _posteriors(entry_of: Integers, given: Integers, explained: Integers, prior: np.ndarray) -> np.ndarray:
    """Give [cells]: the probability that a cell's `given` word [entries] explains the token `explained` [cells]."""
    probabilities = np.ones(len(given))
    for _ in range(ITERATIONS):
        posteriors = probabilities[entry_of] * prior
        posteriors /= np.bincount(explained, posteriors)[explained]
        counts = np.bincount(entry_of, posteriors)
        probabilities = counts / np.bincount(given, counts)[given]
    return posteriors
