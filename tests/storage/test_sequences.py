import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nmtkit.storage.sequences import Sequences


@given(st.lists(st.lists(st.integers(0, 2)), min_size=1), st.lists(st.lists(st.integers(0, 9)), min_size=3, max_size=3))
def test_flat_sequences_behave_as_lists(rows, table):
    def listed(sequences):
        return [sequences[row] for row in range(len(sequences))]

    flat = Sequences.of(rows)
    assert listed(flat.reversed()) == [row[::-1] for row in rows]
    assert listed(flat.take(np.arange(len(rows))[::-2])) == rows[::-2]
    assert listed(flat.expand(Sequences.of(table))) == [[new for old in row for new in table[old]] for row in rows]
