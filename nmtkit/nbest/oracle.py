"""The choice of hypotheses with the best corpus BLEU: the most that any reranking of a list can reach."""

from collections import defaultdict

import numpy as np

from nmtkit.formats.lines import TextFile
from nmtkit.nbest.bleu import ORDER, Counts, bleu
from nmtkit.nbest.references import References
from nmtkit.nbest.reranking import line_for_each_id

SMOOTHING = 0.01  # so that a tiny corpus with no matching 4-gram still has a best choice


def oracle_hypotheses(nbest: TextFile, references: References) -> list[str]:
    """Each sentence in turn takes the row that helps the corpus most, until none changes.

    A sentence's own BLEU would be a poor guide: it is often zero, and smoothing it favours empty hypotheses.
    """
    texts: dict[int, list[str]] = defaultdict(list)
    counts: dict[int, Counts] = {}
    for rows, hypotheses, found in references.counted(nbest):
        sentence, kept = rows[0].sentence, _undominated(found)
        texts[sentence] += [hypotheses[row] for row in kept]
        counts[sentence] = np.concatenate([counts.get(sentence, found[:0]), found[kept]])
    choices = {sentence: int(rows[:, :ORDER].sum(axis=1).argmax()) for sentence, rows in counts.items()}
    corpus = references.of_blanks(set(counts)) + sum(counts[sentence][row] for sentence, row in choices.items())
    changed = True
    while changed:
        changed = False
        for sentence, each in counts.items():
            with_each = corpus - each[choices[sentence]] + each
            scores = bleu(with_each, SMOOTHING)
            if scores.max() > scores[choices[sentence]]:
                choices[sentence], changed = int(scores.argmax()), True
                corpus = with_each[choices[sentence]]
    return line_for_each_id({sentence: texts[sentence][row] for sentence, row in choices.items()}, nbest)


def _undominated(counts: Counts) -> list[int]:
    """The rows that no other of the same length beats on every order. Only these need be held."""
    distinct, rows = np.unique(counts, axis=0, return_index=True)
    matches, lengths = distinct[:, :ORDER], distinct[:, ORDER]
    at_least = (lengths[:, None] == lengths) & (matches[:, None] <= matches).all(axis=2)
    return sorted(rows[at_least.sum(axis=1) == 1].tolist())
