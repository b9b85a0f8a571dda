"""Graphs against the modules that they were traced from."""

import numpy as np
import pytest
import torch
from helpers.networks import CONFIGS, SOURCES, TARGETS, VOCABULARY, network, scores, settings

from nmtkit.backends.checkpoint import as_arrays
from nmtkit.backends.export import CannotExport, Exporter
from nmtkit.backends.onnx_predictor import OnnxPredictor
from nmtkit.backends.quantization import Int8Linear, quantize
from nmtkit.backends.torch_predictor import TorchPredictor
from nmtkit.decoding.beam_search import BeamConfig, beam_search
from nmtkit.decoding.constrained import TokenMask
from nmtkit.decoding.forced import forced_decode
from nmtkit.decoding.predictor import Grid, pad_sources, pad_tokens
from nmtkit.decoding.shortlist import Shortlist
from nmtkit.models.attention import ATTENTIONS, Attention
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.text.vocabulary import BOS, PAD

# Source token s calls for the target tokens 6 + s % 6, and 11 if it is 10.
SHORTLIST = Shortlist(6, np.array([[6 + token % 6, 11 * (token == 10)] for token in range(VOCABULARY)]))


def exported(model, shortlist=None):
    """Give predictors in fp32 and int8. The graphs are traced with other weights than they then get."""
    graphs = Exporter(network(settings(**model.config.model_dump(exclude_none=True)), seed=1), shortlist).graphs(model)
    return OnnxPredictor(graphs, as_arrays(model.state_dict())), OnnxPredictor(graphs)


def search(predictor, sources=SOURCES, shortlist=None):
    source = pad_sources(sources)
    rare = shortlist and shortlist.select(source.inputs)
    return beam_search(predictor, source, [6] * len(sources), BeamConfig(3, 2), [TokenMask([PAD, BOS])], rare)


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_the_back_ends_agree_and_search_scores_are_forced_scores(config):
    model = network(config)
    fp32, int8 = exported(model)
    on_torch = TorchPredictor(model)
    pairs = pad_sources(SOURCES), pad_tokens(TARGETS), np.arange(3)
    ours, theirs = (forced_decode(each, *pairs, with_attention=True) for each in (fp32, on_torch))
    np.testing.assert_allclose(ours.log_probs, theirs.log_probs, atol=1e-4)
    assert (ours.attention is None) == (theirs.attention is None) == (not config.model.aligns)
    if config.model.aligns:
        np.testing.assert_allclose(ours.attention, theirs.attention, atol=1e-4)
    np.testing.assert_allclose(fp32.sentence_vectors(pairs[0]), on_torch.sentence_vectors(pairs[0]), atol=1e-4)
    assert [found[0].tokens for found in search(fp32)] == [found[0].tokens for found in search(on_torch)]

    assert 0 < np.abs(forced_decode(int8, *pairs).log_probs - theirs.log_probs).max() < 0.1
    for predictor in fp32, int8:
        best = [found[0] for found in search(predictor)]
        alone = [scores(predictor, [source], [each.tokens]).item() for source, each in zip(SOURCES, best, strict=True)]
        assert [each.log_prob for each in best] == pytest.approx(alone, abs=1e-4)


@pytest.mark.parametrize("shortlist", [None, SHORTLIST], ids=["whole", "shortlist"])
def test_greedy_search_finds_the_same_without_its_softmax(shortlist):
    _, int8 = exported(network(), shortlist)
    source = pad_sources(SOURCES)
    rare = shortlist and shortlist.select(source.inputs)
    scored, bare = (
        [best for best, *_ in beam_search(int8, source, [6] * 3, BeamConfig(1, needs_scores=needed), (), rare)]
        for needed in (True, False)
    )
    assert [each.tokens for each in bare] == [each.tokens for each in scored]
    assert all(one.log_prob != other.log_prob for one, other in zip(bare, scored, strict=True))


def test_the_graphs_of_a_model_of_arrays_take_frames_of_any_length():
    torch.manual_seed(0)
    model = Seq2Seq(settings("listen-attend-spell").model, 5, VOCABULARY, arrays=True)
    model.initialize()
    predictor = OnnxPredictor(Exporter(model).graphs(model), as_arrays(model.state_dict()))
    for length in 1, 2, 7, 30:
        frames = [np.random.default_rng(0).normal(size=(each, 5)) for each in (length, 1, length)]
        torch.testing.assert_close(scores(predictor, frames), scores(model, frames), atol=1e-4, rtol=0)


def test_a_shortlist_renormalises_its_sentences_own_tokens_and_bans_the_rest():
    _, int8 = exported(network(), SHORTLIST)
    source = pad_sources(SOURCES)
    sentences = np.array([0, 1, 1, 2])
    full, short = (
        int8.decode_step(
            np.array([BOS, 4, 9, 5]), *int8.encode(source, rare), sentences, Grid.of(sentences, 3)
        ).log_probs
        for rare in (None, SHORTLIST.select(source.inputs, [[], [], [8]]))
    )
    tokens = np.arange(VOCABULARY)
    # EOS calls for 9. Padding calls for nothing that its sentence lacks.
    for row, rare in enumerate([range(6, 12), [9, 10, 11], [9, 10, 11], [7, 8, 9, 11]]):
        expected = np.where((tokens < 6) | np.isin(tokens, rare), full.values[row], -np.inf)
        expected -= np.logaddexp.reduce(expected)
        np.testing.assert_allclose(short.get(np.full(VOCABULARY, row), tokens), expected, atol=1e-5)
    short.ban((1, 9))
    rows, found, _ = short.above(np.full(4, -np.inf))
    assert found[rows == 1].tolist() == [0, 2, 3, 4, 5, 10, 11]

    for together, alone in zip(search(int8, SOURCES, SHORTLIST), SOURCES, strict=True):
        (found,) = search(int8, [alone], SHORTLIST)
        assert (together[0].tokens, together[0].log_prob) == (
            found[0].tokens,
            pytest.approx(found[0].log_prob, abs=1e-4),
        )


@pytest.mark.parametrize("rows", [1, 13, 64])
def test_an_int8_product_is_near_for_rows_of_any_size(rows):
    torch.manual_seed(0)
    weight, bias = torch.randn(50, 192) * torch.logspace(-2, 1, 50)[:, None], torch.randn(50)
    inputs = torch.randn(rows, 192) * torch.logspace(-2, 2, rows)[:, None]
    product = Int8Linear(weight, bias)
    typical = inputs.norm(dim=1)[:, None] * weight.norm(dim=1) / 192**0.5
    assert ((product(inputs) - (inputs @ weight.T + bias)).abs() / typical).max() < 0.08
    assert product(torch.zeros(1, 192))[0].equal(bias)


def test_a_fixed_scale_is_near_within_its_limit_and_cuts_off_what_is_past_it():
    torch.manual_seed(0)
    weight, bias, inputs = torch.randn(50, 192), torch.randn(50), 2 * torch.randn(13, 192)
    errors = Int8Linear(weight, bias, torch.tensor(3.0))(inputs) - (inputs.clamp(-3, 3) @ weight.T + bias)
    assert errors.abs().max() < 0.08 * 2 * 192**0.5


def test_fixed_scales_follow_the_weights_and_not_the_trace():
    model = network()
    model.decoder.final_norm.weight.mul_(30)
    model.target_embeddings.div_(30)
    torch.testing.assert_close(scores(exported(model)[1]), scores(model), atol=0.1, rtol=0)


def test_the_largest_integers_do_not_saturate_in_onnx_runtime():
    model = network(settings(width=256, tie_output=False))
    model.decoder.final_norm.weight.zero_()
    model.decoder.final_norm.bias.fill_(1)
    model.output_embeddings.copy_(torch.linspace(-0.02, 0.02, VOCABULARY)[:, None].expand(-1, 256))
    expected = quantize(model).log_probs(torch.ones(1, 256))[0, 4:7].tolist()
    forced = forced_decode(exported(model)[1], pad_sources([[4]]), pad_tokens([[4, 5, 6]]), np.arange(1))
    assert forced.log_probs[0, :3].tolist() == pytest.approx(expected, abs=1e-3)


def test_a_layer_that_tracing_would_get_wrong_is_found_out(monkeypatch):
    class ByLength(Attention):
        def match(self, queries, keys):
            return queries @ keys.mT * (50 if keys.size(2) > 8 else 0)

    monkeypatch.setitem(ATTENTIONS, "by_length", ByLength)
    with pytest.raises(CannotExport, match="other results"):
        Exporter(network(settings(attention="by_length")))
