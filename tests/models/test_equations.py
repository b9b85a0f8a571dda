"""Each part, against its paper's equations."""

import numpy as np
import pytest
import torch
from helpers.networks import CONFIGS, SOURCES, TARGETS, network, scores, settings
from torch.nn import functional

from nmtkit.backends.speedups import apply_speedups, replicate
from nmtkit.config.loading import resolve_config
from nmtkit.decoding.predictor import Grid
from nmtkit.models.attention import ATTENTIONS
from nmtkit.models.cells import CELLS
from nmtkit.models.encoders import EncoderOutput
from nmtkit.models.kernels import Dropout
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.text.vocabulary import BOS, EOS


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


def rnn(cell, x, h):
    return (cell.from_input(x) + cell.from_hidden.weight @ h).tanh()


def gru(cell, x, h):
    (x_r, x_z, x_n), (u_r, u_z, u_n) = cell.from_input(x).chunk(3), cell.from_hidden.weight.chunk(3)
    r, z = (x_r + u_r @ h).sigmoid(), (x_z + u_z @ h).sigmoid()
    return z * h + (1 - z) * (x_n + r * (u_n @ h)).tanh()


def lstm(cell, x, h, c):
    kernel = cell.kernel
    bias = kernel.bias_ih_l0 + kernel.bias_hh_l0 if kernel.bias else 0
    i, f, g, o = (kernel.weight_ih_l0 @ x + kernel.weight_hh_l0 @ h + bias).chunk(4)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


def peephole(cell, x, h, c):
    i, f, g, o = (cell.from_input(x) + cell.from_hidden.weight @ h).chunk(4)
    c = (f + cell.keep_peephole * c).sigmoid() * c + (i + cell.write_peephole * c).sigmoid() * g.tanh()
    return (o + cell.show_peephole * c).sigmoid() * c.tanh(), c


def randomised(module):
    torch.manual_seed(0)
    for weight in module.requires_grad_(False).parameters():
        weight.uniform_(-0.5, 0.5)
    return module


@pytest.mark.parametrize("name", CELLS)
@pytest.mark.parametrize("length", [1, 4])
def test_a_cell(name, length):
    cell, equations = randomised(CELLS[name](5, 7)), {"rnn": rnn, "gru": gru, "lstm": lstm, "peephole": peephole}[name]
    inputs, first = torch.randn(2, length, 5), [torch.randn(2, 7) for _ in range(cell.vectors)]
    outputs, last = cell(inputs, first)
    for row in range(2):
        state = [vector[row] for vector in first]
        for position in range(length):
            state = equations(cell, inputs[row, position], *state)
            state = [state] if cell.vectors == 1 else list(state)
            torch.testing.assert_close(outputs[row, position], state[0])
        torch.testing.assert_close([vector[row] for vector in last], state)


def attend(name, attention, query, states):
    """The context and the weights, from one `query` [D] and `states` [S, D]."""
    if name == "multihead":
        theirs = torch.nn.MultiheadAttention(16, attention.heads, bias=False).requires_grad_(False)
        theirs.in_proj_weight.data = torch.cat([attention.query.weight, attention.key.weight, attention.value.weight])
        theirs.out_proj.weight.data = attention.output.weight
        return [each[0] for each in theirs(query[None], states, states)]
    match = {
        "dot": lambda state: query @ state,
        "general": lambda state: query @ attention.key.weight @ state,
        "additive": lambda state: attention.vector @ (attention.query(query) + attention.key(state)).tanh(),
    }[name]
    weights = torch.stack([match(state) for state in states]).softmax(0)
    return weights @ states, weights


@pytest.mark.parametrize("name", ATTENTIONS)
@pytest.mark.parametrize("sentence_index", [None, [0, 0, 2, 2, 2]])
def test_an_attention(name, sentence_index):
    attention, lengths, rows = randomised(ATTENTIONS[name](settings().model)), [5, 4, 2], sentence_index or range(3)
    states, queries = torch.randn(3, 5, 16), torch.randn(len(rows), 2, 16)
    memory = attention.project_memory(
        EncoderOutput(states, states, torch.arange(5) < torch.tensor(lengths)[:, None], [])
    )
    grid = sentence_index and Grid(*map(torch.from_numpy, Grid.of(np.array(sentence_index), 3)))
    contexts, weights = attention(queries, memory, grid)
    for row, sentence in enumerate(rows):
        context, expected = attend(name, attention, queries[row, 1], states[sentence, : lengths[sentence]])
        torch.testing.assert_close(contexts[row, 1], context)
        torch.testing.assert_close(weights[row, 1], functional.pad(expected, (0, 5 - lengths[sentence])))


def with_one(vector):
    return functional.pad(vector, (0, 1), value=1)  # a one-way encoder's bias is the weight of this input


def read_lstms(layers, vector, states, extend=lambda vector: vector):
    for depth, layer in enumerate(layers):
        vector, _ = states[depth] = lstm(layer, extend(vector), *states[depth])
    return vector


def maxout(model, *vectors):
    return torch.maximum(*model.decoder.readout(torch.cat(vectors)).chunk(2))


def sutskever(model, source, target):
    states = [(torch.zeros(16), torch.zeros(16))] * len(model.encoder.layers)
    for x in source:
        read_lstms(model.encoder.layers, x, states, with_one)
    for y in target:
        yield read_lstms(model.decoder.layers, y, states)


def cho(model, source, target):
    h = torch.zeros(16)
    for x in source:
        h = gru(model.encoder.layers[0], with_one(x), h)
    c = model.bridge.transform(h).tanh()
    h = model.bridge.first(c).tanh()
    for y in target:
        h = gru(model.decoder.layers[0], torch.cat([y, c]), h)
        yield maxout(model, h, c, y)


def bahdanau(model, source, target):
    def read(cell, inputs):
        h = torch.zeros(8)
        return torch.stack([h := gru(cell, x, h) for x in inputs])

    rightward, leftward = read(model.encoder.rightward[0], source), read(model.encoder.leftward[0], source.flip(0))
    annotations = torch.cat([rightward, leftward.flip(0)], dim=1)
    s = model.bridge.first(torch.cat([rightward[-1], leftward[-1]])).tanh()
    for y in target:
        c, _ = attend("additive", model.decoder.attention, s, annotations)
        s = gru(model.decoder.layers[0], torch.cat([y, c]), s)
        yield maxout(model, s, c, y)


def luong(model, source, target):
    states, attentional = [(torch.zeros(16), torch.zeros(16))] * len(model.encoder.layers), torch.zeros(16)
    tops = torch.stack([read_lstms(model.encoder.layers, x, states, with_one) for x in source])
    for y in target:
        h = read_lstms(model.decoder.layers, torch.cat([y, attentional]), states)
        c, _ = attend("general", model.decoder.attention, h, tops)
        attentional = (model.decoder.readout.weight @ torch.cat([h, c])).tanh()
        yield attentional


def convs2s(model, source, target):
    def weight(layer):
        return layer.length[:, None] * layer.direction / layer.direction.norm(dim=1, keepdim=True)

    def convolve(layer, inputs, margins):
        kernel = weight(layer.product).view(32, 3, 16).transpose(1, 2)
        a, b = functional.conv1d(functional.pad(inputs.T, margins), kernel, layer.product.bias).T.chunk(2, dim=1)
        return a * b.sigmoid()

    m, half, decoder = len(source), 0.5**0.5, model.decoder
    z = e = source + model.encoder.position_embeddings[:m]
    for layer in model.encoder.layers:
        z = (z + convolve(layer, z, (1, 1))) * half
    x = g = target + decoder.position_embeddings[: len(target)]
    for layer, query, context in zip(decoder.layers, decoder.queries, decoder.contexts, strict=True):
        h = convolve(layer, x, (2, 0))
        d = (h @ weight(query).T + query.bias + g) * half
        c = (d @ z.T).softmax(dim=1) @ ((z + e) * half) * m * (1 / m) ** 0.5
        x = (x + (h + c @ weight(context).T + context.bias) * half) * half
    return x


@pytest.mark.parametrize("paper", [sutskever, cho, bahdanau, luong, convs2s])
def test_a_preset_is_its_papers_network(paper):
    model, expected = network(CONFIGS[paper.__name__]), []
    for source, target in zip(SOURCES, TARGETS, strict=True):
        features = paper(model, model.source_embeddings[[*source, EOS]], model.target_embeddings[[BOS, *target]])
        log_probs = [(model.output_weight @ vector + model.output_bias).log_softmax(0) for vector in features]
        expected.append(sum(each[token].item() for each, token in zip(log_probs, [*target, EOS], strict=True)))
    assert scores(model).tolist() == pytest.approx(expected, abs=1e-4)
    assert scores(apply_speedups(replicate(model))).tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("summary", "pool"), [("mean", torch.mean), ("max", torch.amax)])
def test_a_pooled_summary_leaves_out_the_padding(summary, pool):
    states, mask = torch.randn(1, 5, 16), torch.arange(5)[None] < 3
    pooled = network().bridge.summarize(EncoderOutput(states, states, mask, []), summary)
    torch.testing.assert_close(pooled, pool(states[:, :3], 1))


def test_dropout_keeps_the_mean_and_follows_its_seed():
    ones = torch.ones(301, 333)
    dropout = Dropout()
    assert dropout(ones).equal(ones)
    dropout.rate = 0.3
    results = []
    for seed in 1, 1, 2:
        dropout.generator = torch.Generator().manual_seed(seed)
        results.append(dropout(ones))
    assert (results[0] == 0).float().mean() == pytest.approx(0.3, abs=0.005)
    assert results[0].mean() == pytest.approx(1, abs=0.01)
    assert results[0].equal(results[1])
    assert not results[0].equal(results[2])


def test_the_encoders_shortcut_adds_each_word_to_its_value_and_leaves_its_key():
    model = network(settings(encoder_shortcut=True))
    tokens = torch.tensor(SOURCES[:1])
    embedded = model.source_embeddings[tokens]
    encoded = model.encoder(embedded, tokens > 0)
    norm = model.encoder.shortcut_norm
    standardised = (embedded - embedded.mean(2, keepdim=True)) / embedded.std(2, correction=0, keepdim=True)
    torch.testing.assert_close(
        encoded.values - encoded.states, standardised * norm.weight + norm.bias, atol=1e-3, rtol=0
    )
    model.encoder.shortcut_norm = None
    assert model.encoder(embedded, tokens > 0).states.equal(encoded.states)


def test_a_decoder_without_attention_gets_no_shortcut():
    assert network(settings(encoder_shortcut=True, decoder="plain")).encoder.shortcut_norm is None
