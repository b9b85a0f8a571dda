"""What holds for every preset and every combination of parts."""

import random
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from networks import CHOICES, CONFIGS, CPU, SOURCES, TARGETS, VOCABULARY, network, scores, settings

from nmtkit.backends.checkpoint import load_member, save_tensors
from nmtkit.backends.devices import Hardware, Workers
from nmtkit.backends.precision import for_inference
from nmtkit.config.loading import read_config
from nmtkit.decoding.beam_search import Search, beam_search
from nmtkit.decoding.ensemble import Ensemble
from nmtkit.decoding.forced import forced_scores
from nmtkit.decoding.predictor import padded, previous_tokens, select_rows
from nmtkit.models.linear import gradients, noting_steps
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.storage.model import ModelFolder
from nmtkit.text.processor import TextSettings
from nmtkit.text.vocabulary import PAD
from nmtkit.training.schedule import Rates
from nmtkit.training.step import Learner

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
    learner = Learner(model, settings().training, FP32, Workers(FP32))
    for step in range(80):
        learner.step(list(zip(SOURCES, TARGETS, strict=True)), Rates(2 * min(step / 10, 1.2 - step / 70)), [step])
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
    memory, state = model.start(padded(SOURCES, CPU))
    owners = torch.tensor([0, 1, 1, 1, 2, 2])
    state = first = select_rows(state, owners)
    whole = model.advance(tokens, memory, state, owners)
    for position in range(5):
        log_probs, state, attention = model.advance(tokens[:, position, None], memory, state, owners)
        torch.testing.assert_close(log_probs[:, 0], whole.log_probs[:, position], atol=1e-4, rtol=0)
        if model.aligns:
            torch.testing.assert_close(attention[:, 0], whole.attention[:, position], atol=1e-4, rtol=0)
            assert (attention[:, 0] * (padded(SOURCES, CPU)[owners] != PAD)).sum(1).tolist() == pytest.approx([1] * 6)
    torch.testing.assert_close(state, first, atol=1e9, rtol=0)  # the shapes alone


@every_network
def test_the_decoder_is_causal(config):
    model, tokens = network(config), torch.full((3, 6), 4)
    changed = tokens.index_fill(1, torch.tensor([3]), 9)
    before, after = (model.advance(each, *model.start(padded(SOURCES, CPU))).log_probs for each in (tokens, changed))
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
def test_noted_steps_give_autograds_own_gradients(config):
    model = network(config).requires_grad_()

    def loss():
        return model.advance(padded(TARGETS, CPU), *model.start(padded(SOURCES, CPU))).log_probs[..., 5].sum()

    expected = torch.autograd.grad(loss(), list(model.parameters()), materialize_grads=True)
    with noting_steps() as steps:
        noted = loss()
    torch.testing.assert_close(
        [each.to_dense() for each in gradients(noted, list(model.parameters()), steps)],
        list(expected),
        atol=1e-4,
        rtol=1e-4,
    )


@every_network
def test_shared_prefixes_are_computed_once_and_score_as_whole_sequences_do(config, monkeypatch):
    model, chance = network(config), random.Random(0)
    rows = sorted((chance.randrange(3), chance.choices([4, 5], k=chance.randrange(7))) for _ in range(80))
    owners, targets = torch.tensor([owner for owner, _ in rows]), padded([words for _, words in rows], CPU)
    whole = model.advance(previous_tokens(targets), *model.start(padded(SOURCES, CPU)[owners])).log_probs
    expected = whole.gather(2, targets[..., None])[..., 0].masked_fill(targets == PAD, 0).sum(dim=1)
    advance = Mock(wraps=model.advance)
    monkeypatch.setattr(model, "advance", advance)
    assert forced_scores(model, padded(SOURCES, CPU), targets, owners).tolist() == pytest.approx(expected, abs=1e-3)
    nodes = {(owner, *words[:length]) for owner, words in rows for length in range(len(words) + 1)}
    assert sum(len(call.args[0]) for call in advance.call_args_list) == len(nodes)


def test_an_ensemble_of_every_architecture_averages_their_probabilities_and_searches():
    members = [network(config) for config in CONFIGS.values()]
    ensemble, source, tokens = Ensemble(members), padded(SOURCES, CPU), padded(TARGETS, CPU)
    *each, together = (m.advance(tokens, *m.start(source)).log_probs.exp() for m in (*members, ensemble))
    torch.testing.assert_close(together, sum(each) / len(each))
    best = [found[0] for found in beam_search(ensemble, source, [4] * 3, Search(3, banned=[PAD]))]
    forced = scores(ensemble, SOURCES, [hypothesis.tokens for hypothesis in best])
    assert [hypothesis.log_prob for hypothesis in best] == pytest.approx(forced.tolist(), abs=1e-4)
