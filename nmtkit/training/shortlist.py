"""Learning a lexical shortlist from how often a rare target token and a source token occur in the same pair."""

import math

import numpy as np

from nmtkit.decoding.shortlist import Shortlist, padded_rows
from nmtkit.storage.prepared import PreparedData
from nmtkit.storage.sequences import Integers, Sequences
from nmtkit.text.processor import TextProcessor
from nmtkit.text.vocabulary import PAD

COMMON_CHOICES = 2048, 4096, 8192  # Fewer cost up to 0.3 BLEU, and save little more.
MIN_SAVING = 4  # The vocabulary must be this many times as large as its common part.
MIN_COVERAGE = 0.943  # A shortlist must hold this fraction of the tokens of held-out references.
HELD_OUT = 1000
FUNCTION_WORDS = 40  # The commonest source tokens call for no rare token.
ENTRIES = 10  # With 24, search takes an eighth longer for the same BLEU.
MIN_PROBABILITY = 0.02
# A cell is one source token with one rare target token of the same pair.
MAX_CELLS, CHUNK_CELLS, CELLS_PER_SECOND = 40_000_000, 4_000_000, 10_000_000


def learn_shortlist(data: PreparedData, seconds: float = math.inf) -> Shortlist | None:
    """Take the fewest common tokens that cover held-out pairs. Give None if that would save little."""
    source_size, size = data.processor.sizes
    choices = [common for common in COMMON_CHOICES if MIN_SAVING * common <= size]
    if not choices or data.processor.settings.source_features or len(data.source) < 2 * HELD_OUT:
        return None
    rows = np.random.default_rng(0).choice(len(data.source), min(len(data.source), MAX_CELLS // 20), replace=False)
    held_out, rows = rows[:HELD_OUT], rows[HELD_OUT:]
    sources, targets, probabilities = _cooccurrences(data, rows, min(MAX_CELLS, seconds * CELLS_PER_SECOND))
    order = np.lexsort((-probabilities, sources))
    copies = _copies(data.processor)
    for common in choices:
        kept = order[targets[order] >= common]
        lexicon = np.hstack([padded_rows(sources[kept], targets[kept], source_size)[:, :ENTRIES], copies])
        shortlist = Shortlist(common, lexicon)
        if _coverage(shortlist, data.source.take(held_out), data.target.take(held_out)) >= MIN_COVERAGE:
            return shortlist
    return None


def inherit_shortlist(own: Shortlist | None, parent: Shortlist | None) -> Shortlist | None:
    """A fine-tuned model still knows the words of its parent's data, so it may not lose the parent's entries."""
    if not (own and parent):
        return None
    return Shortlist(max(own.common, parent.common), np.hstack([parent.lexicon, own.lexicon]))


def _cooccurrences(data: PreparedData, rows: Integers, max_cells: float) -> tuple[Integers, Integers, np.ndarray]:
    """Give source tokens, rare target tokens, and the probability that a pair with the first has the second."""
    source_size, size = data.processor.sizes
    rows = rows[(data.source.lengths[rows] * data.target.lengths[rows] < CHUNK_CELLS)]
    most_cells = np.cumsum(data.source.lengths[rows] * data.target.lengths[rows])
    occurrences = np.zeros(source_size)
    keys = [np.zeros(0, np.min_scalar_type(source_size * size))]
    for chunk in np.split(rows, np.flatnonzero(np.diff(most_cells // CHUNK_CELLS)) + 1):
        source = _from_id(data.source.take(chunk), FUNCTION_WORDS)
        partners = _from_id(data.target.take(chunk), COMMON_CHOICES[0]).take(_row_numbers(source))
        occurrences += source.counts(source_size)
        keys.append(
            (np.repeat(source.ids.astype(np.int64) * size, partners.lengths) + partners.ids).astype(keys[0].dtype)
        )
        if sum(map(len, keys)) >= max_cells:
            break
    distinct, counts = np.unique(np.concatenate(keys), return_counts=True)
    sources, targets = np.divmod(distinct, size)
    probabilities = (counts - 0.9) / occurrences[sources]  # A single meeting is mostly chance.
    likely = probabilities >= MIN_PROBABILITY
    return sources[likely].astype(np.int64), targets[likely], probabilities[likely]


def _from_id(sequences: Sequences, least: int) -> Sequences:
    kept = sequences.ids >= least
    return Sequences(sequences.ids[kept], np.concatenate([[0], kept.cumsum()])[sequences.offsets])


def _row_numbers(sequences: Sequences) -> Integers:
    return np.repeat(np.arange(len(sequences)), sequences.lengths)


def _copies(processor: TextProcessor) -> Integers:
    """Give [source vocabulary, 1]: the target token that is spelt the same, as in a name that training never saw."""
    ids = processor.target.vocabulary.ids
    return np.array([[ids.get(token, PAD)] for token in processor.source.vocabulary.tokens])


def _coverage(shortlist: Shortlist, source: Sequences, target: Sequences) -> float:
    size = 1 + max(int(shortlist.lexicon.max()), int(target.ids.max()))
    listed = _row_numbers(source)[:, None] * size + shortlist.lexicon[source.ids]
    return float(np.mean((target.ids < shortlist.common) | np.isin(_row_numbers(target) * size + target.ids, listed)))
