"""What holds for every preset and every combination of parts."""

import random
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers.networks import (
    CHOICES,
    CONFIGS,
    SOURCES,
    TARGETS,
    VOCABULARY,
    network,
    scores,
    settings,
    source_tensors,
    whole_sequence,
)

from nmtkit.backends.checkpoint import load_member, save_tensors
from nmtkit.backends.cudnn import fuse_cells
from nmtkit.backends.devices import Hardware
from nmtkit.backends.speedups import replicate
from nmtkit.backends.torch_predictor import TorchPredictor
from nmtkit.decoding.beam_search import BeamConfig, beam_search
from nmtkit.decoding.constrained import TokenMask
from nmtkit.decoding.ensemble import Ensemble
from nmtkit.decoding.forced import forced_decode
from nmtkit.decoding.predictor import Grid, pad_sources, pad_tokens, select_rows, shift_right
from nmtkit.models.cells import Gru, Lstm
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.storage.model import ModelFolder
from nmtkit.text.processor import TextSettings
from nmtkit.text.vocabulary import PAD
from nmtkit.training.data_parallel import Replica
from nmtkit.training.schedule import Hyperparameters
from nmtkit.training.step import TrainState, train_step

every_network = pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)

FP32 = Hardware.choose("cpu", 1, "fp32")


def test_the_sample_holds_every_choice():
    for setting, values in CHOICES.items():
        assert {getattr(config.model, setting) for config in CONFIGS.values()} >= set(values), setting


@every_network
def test_it_learns_to_tell_sources_apart(config):
    torch.manual_seed(0)
    model = Seq2Seq(config.model.model_copy(update={"init_range": None, "embedding_std": 0.5}), VOCABULARY, VOCABULARY)
    model.initialize()
    state = TrainState(model, settings().training, FP32, FP32.workers())
    batch = list(zip(SOURCES, TARGETS, strict=True))

    def has_learnt():
        table = torch.stack([scores(model, [source] * 3, TARGETS) for source in SOURCES])  # [sources, targets]
        apart = table.argmax(dim=0).tolist() == table.argmax(dim=1).tolist() == [0, 1, 2]
        return apart and table.trace() > -15  # By chance, it would be -32.

    for step in range(80):
        train_step(state, batch, Hyperparameters(2 * min(step / 10, 1.2 - step / 70)), step)
        if step % 10 == 9 and has_learnt():
            break
    assert has_learnt()


@every_network
def test_batch_mates_and_padding_change_nothing(config):
    model = network(config)
    alone = torch.cat([scores(model, [source], [target]) for source, target in zip(SOURCES, TARGETS, strict=True)])
    torch.testing.assert_close(scores(model), alone, atol=1e-4, rtol=0)


@every_network
def test_stepwise_equals_whole_sequence_and_the_state_does_not_grow(config):
    model, tokens = network(config), torch.randint(4, VOCABULARY, (6, 5))
    memory, state = model.encode(source_tensors())
    sentence_index = np.array([0, 1, 1, 1, 2, 2])
    grid = Grid(*map(torch.from_numpy, Grid.of(sentence_index, 3)))
    state = first = select_rows(state, sentence_index)
    whole = model.decode(tokens, select_rows(memory, sentence_index), state)
    for position in range(5):
        features, state, attention = model.decode(tokens[:, position, None], memory, state, grid)
        torch.testing.assert_close(features[:, 0], whole.features[:, position], atol=1e-4, rtol=0)
        if config.model.aligns:
            torch.testing.assert_close(attention[:, 0], whole.attention[:, position], atol=1e-4, rtol=0)
            assert (attention[:, 0] * source_tensors().mask[sentence_index]).sum(1).tolist() == pytest.approx([1] * 6)
    torch.testing.assert_close(state, first, atol=1e9, rtol=0)  # the shapes alone


@every_network
def test_the_decoder_is_causal(config):
    model, tokens = network(config), torch.full((3, 6), 4)
    changed = tokens.index_fill(1, torch.tensor([3]), 9)
    before, after = (whole_sequence(model, each) for each in (tokens, changed))
    assert before[:, :3].equal(after[:, :3])
    assert not before[:, 3].equal(after[:, 3])


@every_network
def test_saving_and_loading_change_nothing(config, tmp_path):
    model = network(config)
    (tmp_path / "config.yaml").write_text(config.to_yaml())
    folder = ModelFolder(tmp_path, Mock(sizes=(VOCABULARY, VOCABULARY), settings=TextSettings()))
    save_tensors(folder.weights_path(1), model.state_dict())
    torch.testing.assert_close(scores(load_member(folder, 1)), scores(model), atol=1e-5, rtol=0)


@every_network
def test_bf16_is_near_and_leaves_the_original_alone(config):
    original = network(config)
    before = scores(original)
    lower = TorchPredictor(original, torch.bfloat16)
    torch.testing.assert_close(scores(lower), before, atol=0, rtol=0.02)
    assert scores(original).equal(before)


@every_network
def test_a_replica_gives_autograds_own_gradients(config):
    model = network(config).requires_grad_()

    def loss(net):
        return whole_sequence(net, pad_tokens(TARGETS))[..., 5].sum()

    expected = torch.autograd.grad(loss(model), list(model.parameters()), materialize_grads=True)
    replica = Replica(model)
    loss(replica.begin(dropout=0, seed=0))  # This pass is abandoned, as after running out of memory.
    gradients = replica.backward(loss(replica.begin(dropout=0, seed=0)))
    torch.testing.assert_close([each.to_dense() for each in gradients.values()], list(expected), atol=1e-4, rtol=1e-4)


@every_network
def test_cells_laid_out_for_cudnn_give_the_same_outputs_and_gradients(config):
    plain, fused = (network(config).requires_grad_() for _ in range(2))
    fuse_cells(fused)
    fused = replicate(fused)
    for cell in fused.modules():
        if type(cell) in (Lstm, Gru):
            tensors = sorted([*cell.parameters(), *cell.buffers()], key=lambda each: -each.dim())
            start = tensors[0].untyped_storage().data_ptr()
            assert [each.data_ptr() for each in tensors] == [
                start + sum(t.nbytes for t in tensors[:n]) for n in range(4)
            ]
    results = []
    for model in plain, fused:
        log_probs = whole_sequence(model, pad_tokens(TARGETS))
        gradients = torch.autograd.grad(log_probs[..., 5].sum(), list(model.parameters()), materialize_grads=True)
        results.append([log_probs, scores(model), *gradients])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@every_network
def test_shared_prefixes_are_computed_once_and_score_as_whole_sequences_do(config, monkeypatch):
    model, chance = network(config), random.Random(0)
    rows = sorted((chance.randrange(3), chance.choices([4, 5], k=chance.randrange(7))) for _ in range(80))
    sentence_index = np.array([sentence for sentence, _ in rows])
    targets = pad_tokens([words for _, words in rows])
    whole = whole_sequence(model, shift_right(targets), [SOURCES[sentence] for sentence, _ in rows]).numpy()
    expected = np.take_along_axis(whole, targets[..., None], axis=2)[..., 0] * (targets != PAD)
    predictor = TorchPredictor(model)
    decode_step = Mock(wraps=predictor.decode_step)
    monkeypatch.setattr(predictor, "decode_step", decode_step)
    forced = forced_decode(predictor, pad_sources(SOURCES), targets, sentence_index)
    np.testing.assert_allclose(forced.log_probs, expected, atol=1e-4)
    nodes = {(sentence, *words[:length]) for sentence, words in rows for length in range(len(words) + 1)}
    assert sum(len(call.args[0]) for call in decode_step.call_args_list) == len(nodes)


def test_an_ensemble_of_every_architecture_averages_their_probabilities_and_searches():
    members = [network(config) for config in CONFIGS.values()]
    ensemble, source, target = Ensemble(list(map(TorchPredictor, members))), pad_sources(SOURCES), pad_tokens(TARGETS)
    mean = sum(whole_sequence(member, shift_right(target)).exp() for member in members).numpy() / len(members)
    expected = np.log(np.take_along_axis(mean, target[..., None], axis=2)[..., 0]) * (target != PAD)
    np.testing.assert_allclose(forced_decode(ensemble, source, target, np.arange(3)).log_probs, expected, atol=1e-5)
    best = [found[0] for found in beam_search(ensemble, source, [4] * 3, BeamConfig(3), [TokenMask([PAD])])]
    forced = scores(ensemble, SOURCES, [hypothesis.tokens for hypothesis in best])
    assert [hypothesis.log_prob for hypothesis in best] == pytest.approx(forced.tolist(), abs=1e-4)


@pytest.mark.parametrize("preset", ["default", "bahdanau", "convs2s"])
def test_search_traces_back_the_attention_of_forced_decoding(preset):
    predictor = TorchPredictor(network(CONFIGS[preset]))
    config = BeamConfig(4, 4, keeps_attention=True)
    found = beam_search(predictor, pad_sources(SOURCES), [7, 3, 5], config, [TokenMask([PAD])])
    for source, hypotheses in zip(SOURCES, found, strict=True):
        assert len(hypotheses) >= 4
        for each in hypotheses:
            forced = forced_decode(predictor, pad_sources([source]), pad_tokens([each.tokens]), np.arange(1), True)
            np.testing.assert_allclose(each.attention()[:, : len(source) + 1], forced.attention[0], atol=1e-5)
