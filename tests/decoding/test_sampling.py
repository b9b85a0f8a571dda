import numpy as np
import pytest
import torch

from nmtkit.backends.torch_predictor import TorchLogProbs
from nmtkit.config.options import SearchOptions
from nmtkit.decoding.log_probs import LogProbs
from nmtkit.decoding.sampling import sample_tokens as draw


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.1, 0, 0.5, 0.15, 0.25]),
        ({"temperature": 0.5}, [0.01, 0, 0.25, 0.0225, 0.0625]),
        ({"top_k": 3}, [0, 0, 0.5, 0.15, 0.25]),
        ({"top_p": 0.6}, [0, 0, 0.5, 0, 0.25]),
        ({"top_k": 2, "top_p": 0.6}, [0, 0, 1, 0, 0]),
    ],
)
@pytest.mark.parametrize("kind", [lambda values: LogProbs(values.numpy()), TorchLogProbs], ids=["numpy", "torch"])
def test_tokens_are_drawn_with_their_probabilities(kind, options, expected):
    random = np.random.default_rng(0)
    log_probs = kind(torch.tensor([0.1, 0, 0.5, 0.15, 0.25]).log().expand(50_000, -1))
    tokens = draw(log_probs, lambda rows: random.random(len(rows), np.float32), SearchOptions(sample=True, **options))
    counts = np.bincount(tokens, minlength=5)
    assert (counts / 50_000).tolist() == pytest.approx([each / sum(expected) for each in expected], abs=0.007)
    assert [count == 0 for count in counts] == [each == 0 for each in expected]
