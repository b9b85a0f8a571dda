import random
from itertools import islice

import pytest

from nmtkit.config.loading import preset_names, resolve_config
from nmtkit.config.settings import AugmentationConfig
from nmtkit.storage.prepared import PreparedData
from nmtkit.training.augmentation import Augmenter
from nmtkit.training.batches import EpochBatches
from nmtkit.training.distributed import Ranks
from nmtkit.training.lexicon import Lexicon


def test_the_lexicon_recovers_a_dictionary_from_shuffled_pairs():
    chance = random.Random(0)
    sources = [[f"w{n}" for n in chance.sample(range(40), 6)] for _ in range(400)]
    pairs = [(source, [f"m{word}" for word in chance.sample(source, 6)]) for source in sources]
    lexicon = Lexicon(pairs)
    for source, target in pairs[:50]:
        assert lexicon.links(source, target) == {i: target.index(f"m{word}") for i, word in enumerate(source)}


def test_augmentation_follows_from_the_seed_and_the_step(prepared):
    data, config = PreparedData.load(prepared), resolve_config().augmentation
    batches = EpochBatches(data.source.lengths, data.target.lengths, 100, "tokens", [1])
    assert batches.per_epoch > 256  # so that an epoch has several pools

    def from_step(step, count, seed=1):
        return list(islice(Augmenter(data, config).batches(batches, step, "tokens", [seed], Ranks()), count))

    whole = from_step(0, batches.per_epoch + 5)
    for step in 3, batches.per_epoch - 2:
        assert from_step(step, 7) == whole[step : step + 7]
    augmenter = Augmenter(data, config)
    with augmenter.in_background(2):
        assert list(islice(augmenter.batches(batches, 0, "tokens", [1], Ranks()), len(whole))) == whole
    assert from_step(0, 7, seed=2) != whole[:7]
    stored = {(tuple(data.source[row]), tuple(data.target[row])) for row in range(len(data.source))}
    kept = stored & {(tuple(source), tuple(target)) for batch in whole[:-5] for source, target in batch}
    assert 0.85 < len(kept) / len(stored) < 0.97


@pytest.mark.parametrize("preset", sorted(set(preset_names()) - {"default"}))
def test_the_papers_presets_have_no_augmentation(preset):
    assert resolve_config(preset).augmentation == AugmentationConfig()
