import random
from unittest.mock import Mock

import pytest
import torch

from nmtkit.config import resolve_config
from nmtkit.decoding.ensemble import Ensemble
from nmtkit.decoding.forced import forced_scores
from nmtkit.interface import padded, previous_tokens, select_rows
from nmtkit.models.attention import Attention
from nmtkit.models.dropout import dropout, dropping
from nmtkit.models.encoders import Encoded
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.text.vocabulary import END, PAD, START

CPU = torch.device("cpu")
SOURCES = [[4, 5, 6, 7, 8, 9], [10], [7, 7, 5]]
TARGETS = [[4, 5], [6, 7, 8, 9, 4], [11, 4, 4]]
PARTS = [(encoder, decoder) for encoder in ("forward", "bidirectional") for decoder in ("plain", "attentive")]


def network(encoder="bidirectional", decoder="attentive", seed=0):
    settings = {
        "encoder": encoder,
        "decoder": decoder,
        "width": 16,
        "encoder_layers": 2,
        "decoder_layers": 2,
        "init_range": 0.5,
    }
    torch.manual_seed(seed)
    made = Seq2Seq(resolve_config(overrides=[f"model.{key}={value}" for key, value in settings.items()]).model, 12, 12)
    made.initialize()
    return made.requires_grad_(False)


def scores(model, sources, targets):
    return forced_scores(model, padded(sources, CPU), padded(targets, CPU), torch.arange(len(sources)))


def test_the_paper_has_384m_parameters_of_which_64m_are_recurrent():
    with torch.device("meta"):
        paper = Seq2Seq(resolve_config("sutskever").model, 160_000, 80_000)
    sizes = {name: weight.numel() for name, weight in paper.named_parameters()}
    assert sum(sizes.values()) // 10**6 == 384
    layer, second_bias = 8 * 1000**2 + 4 * 1000, 4 * 1000
    assert sum(size for name, size in sizes.items() if ".kernel." in name) == 8 * layer + 4 * second_bias


def test_the_paper_starts_uniform_within_008():
    paper = Seq2Seq(resolve_config("sutskever", overrides=["model.width=100"]).model, 300, 300)
    paper.initialize()
    for weight in paper.parameters():
        assert -0.08 <= weight.min() < -0.07
        assert 0.07 < weight.max() <= 0.08


def test_the_plain_network_follows_the_lstm_equations():
    model = network("forward", "plain")

    def read(layers, vector, states):
        for depth, layer in enumerate(layers):
            kernel, (hidden, cell) = layer.kernel, states[depth]
            bias = kernel.bias_ih_l0 + kernel.bias_hh_l0 if kernel.bias else kernel.weight_ih_l0[:, 16]
            i, f, g, o = (kernel.weight_ih_l0[:, :16] @ vector + kernel.weight_hh_l0 @ hidden + bias).chunk(4)
            cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
            vector = o.sigmoid() * cell.tanh()
            states[depth] = vector, cell
        return vector

    expected = []
    for source, target in zip(SOURCES, TARGETS, strict=True):
        states, total = [(torch.zeros(16), torch.zeros(16))] * 2, 0.0
        for token in [*source, END]:
            read(model.encoder.layers, model.source_embeddings[token], states)
        for before, token in zip([START, *target], [*target, END], strict=True):
            top = read(model.decoder.layers, model.target_embeddings[before], states)
            total += (model.output_weight @ top + model.output_bias).log_softmax(0)[token].item()
        expected.append(total)
    assert scores(model, SOURCES, TARGETS).tolist() == pytest.approx(expected, abs=1e-4)


def test_attention_equals_torchs_own():
    torch.manual_seed(0)
    ours, theirs = Attention(16, 4), torch.nn.MultiheadAttention(16, 4, bias=False, batch_first=True)
    torch.nn.init.normal_(ours.output.weight)
    theirs.in_proj_weight.data = torch.cat([ours.query.weight, ours.key.weight, ours.value.weight])
    theirs.out_proj.weight.data = ours.output.weight
    source, mask = torch.randn(3, 5, 16), torch.arange(5) < torch.tensor([[5], [4], [2]])
    states, owners = torch.randn(6, 4, 16), torch.tensor([0, 0, 2, 2, 2, 2])
    expected, _ = theirs(states, source[owners], source[owners], key_padding_mask=~mask[owners])
    torch.testing.assert_close(ours(states, ours.remember(Encoded(source, mask, [])), owners), expected)
    torch.testing.assert_close(ours(states, ours.remember(Encoded(source[owners], mask[owners], [])), None), expected)


@pytest.mark.parametrize("parts", PARTS)
def test_batch_mates_and_padding_change_nothing(parts):
    model = network(*parts)
    alone = torch.cat([scores(model, [source], [target]) for source, target in zip(SOURCES, TARGETS, strict=True)])
    torch.testing.assert_close(scores(model, SOURCES, TARGETS), alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("parts", PARTS)
def test_stepwise_equals_whole_sequence(parts):
    model, tokens = network(*parts), torch.randint(4, 12, (6, 5))
    memory, state = model.start(padded(SOURCES, CPU))
    owners = torch.tensor([0, 1, 1, 1, 2, 2])
    state = select_rows(state, owners)
    whole = model.advance(tokens, memory, state, owners).log_probs
    for position in range(5):
        log_probs, state = model.advance(tokens[:, position, None], memory, state, owners)
        torch.testing.assert_close(log_probs[:, 0], whole[:, position])


def test_an_ensemble_averages_the_probabilities_of_unlike_members():
    members = network("forward", "plain"), network(seed=1)
    source, tokens = padded(SOURCES, CPU), padded(TARGETS, CPU)
    first, second, both = (m.advance(tokens, *m.start(source)).log_probs for m in (*members, Ensemble(members)))
    torch.testing.assert_close(both.exp(), (first.exp() + second.exp()) / 2)


@pytest.mark.parametrize("parts", PARTS)
def test_shared_prefixes_are_computed_once_and_score_as_whole_sequences_do(parts, monkeypatch):
    model, chance = network(*parts), random.Random(0)
    rows = sorted((chance.randrange(3), chance.choices([4, 5], k=chance.randrange(7))) for _ in range(80))
    owners, targets = torch.tensor([owner for owner, _ in rows]), padded([words for _, words in rows], CPU)
    whole = model.advance(previous_tokens(targets), *model.start(padded(SOURCES, CPU)[owners])).log_probs
    expected = whole.gather(2, targets[..., None])[..., 0].masked_fill(targets == PAD, 0).sum(dim=1)
    advance = Mock(wraps=model.advance)
    monkeypatch.setattr(model, "advance", advance)
    assert forced_scores(model, padded(SOURCES, CPU), targets, owners).tolist() == pytest.approx(expected, abs=1e-4)
    nodes = {(owner, *words[:length]) for owner, words in rows for length in range(len(words) + 1)}
    assert sum(len(call.args[0]) for call in advance.call_args_list) == len(nodes)


def test_dropout_keeps_the_mean_and_follows_its_seed():
    ones = torch.ones(301, 333)
    results = []
    for seed in 1, 1, 2:
        with dropping(0.3, seed, CPU):
            results.append(dropout(ones))
    assert (results[0] == 0).float().mean() == pytest.approx(0.3, abs=0.005)
    assert results[0].mean() == pytest.approx(1, abs=0.01)
    assert results[0].equal(results[1])
    assert not results[0].equal(results[2])
    assert dropout(ones).equal(ones)
