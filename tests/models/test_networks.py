"""What holds for every preset and every combination of parts."""

import random
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from helpers.networks import CHOICES, CONFIGS, CPU, SOURCES, TARGETS, VOCABULARY, network, scores, settings

from nmtkit.backends.checkpoint import load_member, save_tensors
from nmtkit.backends.devices import Hardware, Workers
from nmtkit.backends.precision import for_inference
from nmtkit.config.loading import read_config
from nmtkit.decoding.beam_search import BeamConfig, beam_search
from nmtkit.decoding.constrained import TokenMask
from nmtkit.decoding.ensemble import Ensemble
from nmtkit.decoding.forced import forced_scores
from nmtkit.decoding.predictor import pad_sources, pad_tokens, select_rows, shift_right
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
    state = TrainState(model, settings().training, FP32, Workers(FP32))
    batch = list(zip(SOURCES, TARGETS, strict=True))
    for step in range(80):
        train_step(state, batch, Hyperparameters(2 * min(step / 10, 1.2 - step / 70)), step)
    table = torch.stack([scores(model, [source] * 3, TARGETS) for source in SOURCES])  # [sources, targets]
    assert table.argmax(dim=0).tolist() == table.argmax(dim=1).tolist() == [0, 1, 2]
    assert table.trace() > -15  # by chance, it would be -32


@every_network
def test_batch_mates_and_padding_change_nothing(config):
    model = network(config)
    alone = torch.cat([scores(model, [source], [target]) for source, target in zip(SOURCES, TARGETS, strict=True)])
    torch.testing.assert_close(scores(model), alone, atol=1e-4, rtol=0)


@every_network
def test_stepwise_equals_whole_sequence_and_the_state_does_not_grow(config):
    model, tokens = network(config), torch.randint(4, VOCABULARY, (6, 5))
    memory, state = model.encode(pad_sources(SOURCES, CPU))
    sentence_index = torch.tensor([0, 1, 1, 1, 2, 2])
    state = first = select_rows(state, sentence_index)
    whole = model.decode_step(tokens, memory, state, sentence_index)
    for position in range(5):
        log_probs, state, attention = model.decode_step(tokens[:, position, None], memory, state, sentence_index)
        torch.testing.assert_close(log_probs[:, 0], whole.log_probs[:, position], atol=1e-4, rtol=0)
        if model.aligns:
            torch.testing.assert_close(attention[:, 0], whole.attention[:, position], atol=1e-4, rtol=0)
            assert (attention[:, 0] * pad_sources(SOURCES, CPU).mask[sentence_index]).sum(1).tolist() == pytest.approx(
                [1] * 6
            )
    torch.testing.assert_close(state, first, atol=1e9, rtol=0)  # the shapes alone


@every_network
def test_the_decoder_is_causal(config):
    model, tokens = network(config), torch.full((3, 6), 4)
    changed = tokens.index_fill(1, torch.tensor([3]), 9)
    before, after = (
        model.decode_step(each, *model.encode(pad_sources(SOURCES, CPU))).log_probs for each in (tokens, changed)
    )
    assert before[:, :3].equal(after[:, :3])
    assert not before[:, 3].equal(after[:, 3])


@every_network
def test_saving_and_loading_change_nothing(config, tmp_path):
    model = network(config)
    (tmp_path / "config.yaml").write_text(config.to_yaml())
    folder = ModelFolder(
        Path(tmp_path),
        read_config(tmp_path / "config.yaml"),
        Mock(sizes=(VOCABULARY, VOCABULARY), settings=TextSettings()),
    )
    save_tensors(folder.weights_path(1), model.state_dict())
    torch.testing.assert_close(scores(for_inference(load_member(folder, 1), FP32)), scores(model), atol=1e-5, rtol=0)


@every_network
@pytest.mark.parametrize("precision", ["auto", "bf16"])
def test_lower_precision_is_near_and_leaves_the_original_alone(config, precision):
    original = network(config)
    before = scores(original)
    lower = for_inference(original, Hardware.choose("cpu", precision=precision))
    torch.testing.assert_close(scores(lower), before, atol=0, rtol=0.02)
    assert scores(original).equal(before)


@every_network
def test_a_replica_gives_autograds_own_gradients(config):
    model = network(config).requires_grad_()

    def loss(net):
        return net.decode_step(pad_tokens(TARGETS, CPU), *net.encode(pad_sources(SOURCES, CPU))).log_probs[..., 5].sum()

    expected = torch.autograd.grad(loss(model), list(model.parameters()), materialize_grads=True)
    replica = Replica(model)
    loss(replica.begin(dropout=0, seed=0))  # This pass is abandoned, as after running out of memory.
    gradients = replica.backward(loss(replica.begin(dropout=0, seed=0)))
    torch.testing.assert_close([each.to_dense() for each in gradients.values()], list(expected), atol=1e-4, rtol=1e-4)


@every_network
def test_shared_prefixes_are_computed_once_and_score_as_whole_sequences_do(config, monkeypatch):
    model, chance = network(config), random.Random(0)
    rows = sorted((chance.randrange(3), chance.choices([4, 5], k=chance.randrange(7))) for _ in range(80))
    sentence_index, targets = (
        torch.tensor([sentence for sentence, _ in rows]),
        pad_tokens([words for _, words in rows], CPU),
    )
    whole = model.decode_step(
        shift_right(targets), *model.encode(select_rows(pad_sources(SOURCES, CPU), sentence_index))
    ).log_probs
    expected = whole.gather(2, targets[..., None])[..., 0].masked_fill(targets == PAD, 0).sum(dim=1)
    decode_step = Mock(wraps=model.decode_step)
    monkeypatch.setattr(model, "decode_step", decode_step)
    assert forced_scores(model, pad_sources(SOURCES, CPU), targets, sentence_index).tolist() == pytest.approx(
        expected, abs=1e-3
    )
    nodes = {(sentence, *words[:length]) for sentence, words in rows for length in range(len(words) + 1)}
    assert sum(len(call.args[0]) for call in decode_step.call_args_list) == len(nodes)


def test_an_ensemble_of_every_architecture_averages_their_probabilities_and_searches():
    members = [network(config) for config in CONFIGS.values()]
    ensemble, source, tokens = Ensemble(members), pad_sources(SOURCES, CPU), pad_tokens(TARGETS, CPU)
    *each, together = (m.decode_step(tokens, *m.encode(source)).log_probs.exp() for m in (*members, ensemble))
    torch.testing.assert_close(together, sum(each) / len(each))
    best = [found[0] for found in beam_search(ensemble, source, [4] * 3, BeamConfig(3), [TokenMask([PAD])])]
    forced = scores(ensemble, SOURCES, [hypothesis.tokens for hypothesis in best])
    assert [hypothesis.log_prob for hypothesis in best] == pytest.approx(forced.tolist(), abs=1e-4)
