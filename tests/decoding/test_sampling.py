import pytest
import torch

from nmtkit.config.options import SearchOptions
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
def test_tokens_are_drawn_with_their_probabilities(options, expected):
    torch.manual_seed(0)
    log_probs = torch.tensor([0.1, 0, 0.5, 0.15, 0.25]).log().expand(50_000, -1)
    counts = draw(log_probs, lambda rows: torch.rand(len(rows)), SearchOptions(sample=True, **options)).bincount(
        minlength=5
    )
    assert (counts / 50_000).tolist() == pytest.approx([each / sum(expected) for each in expected], abs=0.007)
    assert [count == 0 for count in counts] == [each == 0 for each in expected]
