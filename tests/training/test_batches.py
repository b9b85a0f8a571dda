import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmtkit.training import batches
from nmtkit.training.batches import EpochBatches


@pytest.mark.parametrize(("size", "unit"), [(1000, "tokens"), (128, "sentences")])
def test_an_epoch_has_every_pair_once_in_batches_of_like_length(size, unit):
    chance = np.random.default_rng(0)
    target = chance.integers(5, 40, 5000)
    batches = EpochBatches(target + chance.integers(-3, 4, 5000), target, size, unit, [1])
    stream = batches.from_step(0)
    first, second = ([next(stream).tolist() for _ in range(batches.per_epoch)] for _ in range(2))
    for epoch in first, second:
        assert sorted(row for batch in epoch for row in batch) == list(range(5000))
        padded = [len(batch) * (target[batch].max() + 1) for batch in epoch]
        assert max(padded if unit == "tokens" else map(len, epoch)) <= size
        assert sum(padded) < 1.05 * (target + 1).sum()
    assert first != second
    assert next(batches.from_step(batches.per_epoch + 3)).tolist() == second[3]


@given(st.lists(st.integers(0, 30), min_size=1, max_size=200), st.integers(1, 100), st.integers(1, 200))
def test_an_epoch_of_shards_has_every_pair_once_and_resumes_anywhere(lengths, size, shard):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "SHARD_PAIRS", shard)
        made = batches.EpochBatches(np.array(lengths), np.array(lengths), size, "tokens", [1])
    stream = made.from_step(0)
    taken = [next(stream).tolist() for _ in range(2 * made.per_epoch)]
    assert sorted(row for batch in taken[made.per_epoch :] for row in batch) == list(range(len(lengths)))
    assert next(made.from_step(len(taken) * 2 // 3)).tolist() == taken[len(taken) * 2 // 3]
