import pytest
import torch
from helpers.networks import CONFIGS, CPU, SOURCES, TARGETS, network

from nmtkit.backends.devices import Hardware
from nmtkit.backends.precision import Int8Linear, for_inference
from nmtkit.decoding.predictor import pad_sources, pad_tokens
from nmtkit.errors import NmtkitError

needs_int8 = pytest.mark.skipif(not Hardware.choose("cpu").int8, reason="needs an x86 CPU with AVX2")


@needs_int8
@pytest.mark.parametrize("rows", [1, 13, 64])
def test_an_int8_product_is_near_for_rows_of_any_size_and_owes_nothing_to_other_rows(rows):
    torch.manual_seed(0)
    weight, bias = torch.randn(50, 192) * torch.logspace(-2, 1, 50)[:, None], torch.randn(50)
    inputs = torch.randn(rows, 192) * torch.logspace(-2, 2, rows)[:, None]
    product = Int8Linear(weight, bias)
    typical = inputs.norm(dim=1)[:, None] * weight.norm(dim=1) / 192**0.5
    assert ((product(inputs) - (inputs @ weight.T + bias)).abs() / typical).max() < 0.08
    torch.testing.assert_close(product(inputs[:1]), product(inputs)[:1])
    assert product(torch.zeros(1, 192))[0].equal(bias)


@needs_int8
def test_the_largest_integers_do_not_saturate():
    signs = torch.tensor([[1.0], [-1.0]]).expand(2, 1024)
    torch.testing.assert_close(Int8Linear(signs, torch.zeros(2))(signs), signs @ signs.T, rtol=1e-4, atol=0)


@needs_int8
@pytest.mark.parametrize("preset", ["default", "sutskever", "cho"])
def test_an_int8_network_is_near_to_its_original(preset):
    original = network(CONFIGS[preset])
    int8 = for_inference(original, Hardware.choose("cpu", precision="int8"))
    source, tokens = pad_sources(SOURCES, CPU), pad_tokens(TARGETS, CPU)
    ours, exact = (each.decode_step(tokens, *each.encode(source)).log_probs for each in (int8, original))
    assert 0 < (ours - exact).abs().max() < 0.06


@pytest.mark.parametrize(
    ("instructions", "dtype", "int8"),
    [
        (["avx2"], torch.float32, True),
        (["avx2", "avx512_bf16"], torch.bfloat16, True),
        (["neon"], torch.float32, False),
    ],
)
def test_auto_takes_only_what_the_cpu_has(monkeypatch, instructions, dtype, int8):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(instructions, True))
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    chosen = Hardware.choose("cpu")
    assert (chosen.dtype, chosen.int8) == (dtype, int8)


def test_int8_is_refused_where_it_cannot_run(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    with pytest.raises(NmtkitError, match="AVX2"):
        Hardware.choose("cpu", precision="int8")
