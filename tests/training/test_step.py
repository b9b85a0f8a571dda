"""The mathematics of training, against torch's own."""

import copy
from collections import Counter

import numpy as np
import pytest
import torch
from helpers.networks import PAIRS, SOURCES, network, source_tensors, train_state, whole_sequence
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from nmtkit.backends.cudnn import fuse_cells
from nmtkit.config.loading import resolve_config
from nmtkit.decoding.predictor import pad_tokens, shift_right
from nmtkit.text.vocabulary import BOS, PAD
from nmtkit.training.distributed import Ranks
from nmtkit.training.loss import VOCABULARY_MULTIPLE, VocabularySampler, chunked_cross_entropy, scheduled_sampling
from nmtkit.training.optimizers import optimizers_for, orthogonalize
from nmtkit.training.schedule import Hyperparameters, dropout_rate, lr_factor, teacher_forcing_ratio
from nmtkit.training.step import train_step


@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("chunk", [1, 7, 100])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_chunked_loss_and_its_gradients_equal_torchs(smoothing, chunk, device, monkeypatch):
    monkeypatch.setitem(VOCABULARY_MULTIPLE, "cpu", VOCABULARY_MULTIPLE[device])
    torch.manual_seed(0)
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((23, 8), (11, 8), (11,))]
    targets = torch.randint(11, (23,))
    ours = chunked_cross_entropy(*inputs, targets, torch.full((11,), smoothing / 11, dtype=torch.float64), chunk)
    theirs = functional.cross_entropy(functional.linear(*inputs), targets, label_smoothing=smoothing, reduction="sum")
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(3 * ours, inputs), torch.autograd.grad(3 * theirs, inputs))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("clip", [0.5, 5])
def test_steps_on_any_workers_equal_the_papers_plain_sgd(threads, clip):
    ours = train_state("sutskever", f"training.clip_norm={clip}", threads=threads)
    theirs = copy.deepcopy(ours.network)
    optimizer = torch.optim.SGD(theirs.parameters(), lr=0.7)
    sources, targets = zip(*PAIRS, strict=True)
    target = pad_tokens(targets)
    for step in range(3):
        log_probs = whole_sequence(theirs, shift_right(target), sources)
        loss = functional.nll_loss(log_probs.mT, torch.from_numpy(target), ignore_index=PAD, reduction="sum")
        optimizer.zero_grad()
        (loss / len(PAIRS)).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), clip)
        optimizer.step()
        assert train_step(ours, PAIRS, Hyperparameters(1), step).item() == pytest.approx(loss.item(), rel=1e-5)
    torch.testing.assert_close(ours.weights, dict(theirs.state_dict()))


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_batch_can_be_learnt(optimizer, precision):
    state = train_state("default", f"training.optimizer={optimizer}", threads=2, precision=precision)
    losses = [train_step(state, PAIRS, Hyperparameters(3, 0.1), step) for step in range(40)]
    assert losses[-1] < losses[0] / 2
    assert {weight.dtype for weight in state.weights.values()} == {torch.float32}


@pytest.mark.parametrize("preset", ["default", "cho"])
def test_updates_reach_a_network_that_is_laid_out_for_cudnn(preset, monkeypatch):
    def as_on_a_gpu(network, dtype):
        fuse_cells(twin := copy.deepcopy(network))
        return twin

    plain = train_state(preset, "training.optimizer=sgd")
    monkeypatch.setattr("nmtkit.training.step.ready_to_run", as_on_a_gpu)
    fused = train_state(preset, "training.optimizer=sgd")
    for state in plain, fused:
        for step in range(3):
            train_step(state, PAIRS, Hyperparameters(10), step)
    torch.testing.assert_close(fused.network.state_dict(), plain.weights)


@pytest.mark.parametrize("size", [1, 30, 199, 500])
def test_a_sample_of_the_vocabulary_holds_the_targets_and_is_unbiased(size):
    sampler = VocabularySampler(10_000 // np.arange(1, 201) ** 2, size)
    assert sampler.probabilities.sum() == pytest.approx(min(size, 200))
    samples = [sampler.draw(np.array([7, 150]), seed) for seed in range(3000)]
    assert all({7, 150} <= set(sample.tokens) for sample in samples)
    assert np.mean([sample.tokens @ sample.importance for sample in samples]) == pytest.approx(199 * 100, rel=0.05)


def test_a_sampled_softmax_estimates_the_full_loss():
    full = train_step(train_state("default", vocabulary=2000), PAIRS, Hyperparameters(0), 0).item()
    sampled = train_state("default", vocabulary=2000, sampler=VocabularySampler(np.arange(2000), 200))
    losses = [train_step(sampled, PAIRS, Hyperparameters(0), seed).item() for seed in range(40)]
    assert len(set(losses)) == 40
    assert np.mean(losses) == pytest.approx(full, rel=0.005)


class Operations(TorchDispatchMode):
    """It counts those that would launch a kernel on a GPU, or wait for one."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        self.counts[name] += not operation.is_view and name not in ("_unsafe_view", "empty")
        return operation(*args, **kwargs or {})


def test_a_default_step_takes_few_operations_and_one_wait():
    state = train_state("default", "model.width=256")
    state.workers.map = lambda work, jobs: list(map(work, jobs))  # The count sees only its own thread.
    train_step(state, PAIRS, Hyperparameters(1, dropout=0.1), 0)
    with Operations() as operations:
        train_step(state, PAIRS, Hyperparameters(1, dropout=0.1), 1)
    assert 200 < operations.counts.total() < 400
    # That one asks whether the gradient is finite, which a GPU is not asked.
    assert sum(operations.counts[name] for name in ("_local_scalar_dense", "nonzero", "is_nonzero", "equal")) == 1


@pytest.mark.parametrize("preset", ["default", "sutskever-small", "convs2s"])
def test_ranks_send_the_decoders_gradients_before_the_encoders_backward_pass_ends(preset):
    sent, sent_by_then = [], []

    class Recording(Ranks):
        def start_all_reduce(self, tensors):
            sent.extend(tensor.numel() for tensor in tensors)
            return []

        def broadcast(self, tensors):
            pass

    state = train_state(preset, ranks=Recording(count=2))
    state.parallel.replicas[0].network.source_embeddings.register_hook(lambda _: sent_by_then.append(sum(sent)))
    train_step(state, PAIRS, Hyperparameters(1), 0)
    sizes = {name: weight.numel() for name, weight in state.weights.items()}
    assert sent_by_then[0] >= sum(size for name, size in sizes.items() if not name.startswith(("source", "encoder")))
    assert sum(sent) == sum(sizes.values()) + 2  # The others are the loss and the batch's size.


def test_a_non_finite_gradient_changes_nothing():
    state = train_state("default")
    state.weights["output_bias"][5] = torch.inf
    before = copy.deepcopy(state.state_dict())
    assert train_step(state, PAIRS, Hyperparameters(1), 0).isnan()
    torch.testing.assert_close(state.state_dict(), before)


@pytest.mark.parametrize("shape", [(96, 24), (24, 96), (32, 32)])
@pytest.mark.parametrize("size", [1e-8, 1e4])
def test_orthogonalize_keeps_the_singular_vectors_and_evens_out_the_values(shape, size):
    torch.manual_seed(0)
    left, values, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    stack = torch.stack([size * left * torch.logspace(0, -1.5, len(values)) @ right, torch.zeros(shape)])
    ((result, zero),) = orthogonalize([stack])
    in_their_basis = left.T @ result @ right.T
    torch.testing.assert_close(in_their_basis, torch.eye(len(values)), atol=0.3, rtol=0)
    torch.testing.assert_close(in_their_basis, in_their_basis.diagonal().diag(), atol=0.01, rtol=0)
    assert not zero.any()


@pytest.mark.parametrize("decades", [1, 2, 4, 30])
def test_orthogonalize_in_bf16_points_the_same_way_and_does_not_blow_up(decades):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(256, 128), full_matrices=False)
    stack = (left * torch.logspace(0, -decades, 128) @ right)[None]
    exact, rounded = (orthogonalize([stack], dtype)[0].float() for dtype in (torch.float32, torch.bfloat16))
    assert functional.cosine_similarity(exact.flatten(), rounded.flatten(), dim=0) > 0.9
    assert torch.linalg.matrix_norm(rounded, 2) < 2


def test_the_paper_halves_its_rate_every_half_epoch_after_the_fifth():
    config = resolve_config("sutskever")
    epochs = [0, 4.99, 5, 5.49, 5.5, 6, 6.5, 7, 7.49]
    rates = [config.training.learning_rate * lr_factor(config.training, 0, at / config.budget.epochs) for at in epochs]
    assert rates == pytest.approx([0.7, 0.7, 0.35, 0.35, 0.175, 0.0875, 0.04375, 0.021875, 0.021875])
    assert (config.training.batch_size, config.training.batch_unit, config.training.clip_norm) == (128, "sentences", 5)


def test_the_linear_schedule_warms_up_holds_and_falls_to_zero():
    config = resolve_config(overrides=["training.warmup_steps=9", "training.decay_from=0.4"]).training
    points = [(0, 0), (4, 0.04), (9, 0.09), (40, 0.4), (70, 0.7), (100, 1)]
    assert [lr_factor(config, *point) for point in points] == pytest.approx([0.1, 0.5, 1, 1, 0.5, 0])


@pytest.mark.parametrize(("ramp", "rates"), [(4, [0, 0.1, 0.2]), (0, [0.2, 0.2, 0.2])])
def test_dropout_can_come_in_gradually(ramp, rates):
    config = resolve_config(overrides=["training.dropout=0.2", f"training.dropout_ramp_epochs={ramp}"]).training
    assert [dropout_rate(config, epochs) for epochs in (0, 2, 9)] == pytest.approx(rates)


@pytest.mark.parametrize(
    ("name", "theirs", "constants"),
    [
        ("adam", torch.optim.Adam, {"betas": (0.9, 0.98)}),
        ("adamw", torch.optim.AdamW, {"betas": (0.9, 0.98)}),
        ("adadelta", torch.optim.Adadelta, {"rho": 0.95, "eps": 1e-6}),
    ],
)
def test_an_update_rule_equals_torchs_optimiser(name, theirs, constants):
    overrides = [f"training.optimizer={name}", "training.learning_rate=0.5", "training.weight_decay=0.1"]
    torch.manual_seed(0)
    weights = {"wide": torch.randn(3, 4), "tall": torch.randn(5, 2)}
    twins = copy.deepcopy(weights)
    (ours,) = optimizers_for(weights, resolve_config(overrides=overrides).training)
    optimizer = theirs(twins.values(), lr=0.5, weight_decay=0.1, **constants)
    for _ in range(5):
        for twin in twins.values():
            twin.grad = torch.randn(twin.shape)
        ours.update(ours.join({name: twin.grad for name, twin in twins.items()}), 1)
        optimizer.step()
    torch.testing.assert_close(weights, twins)


def test_muon_updates_a_group_as_it_does_each_matrix_alone():
    torch.manual_seed(0)
    config = resolve_config().training
    weights = {name: torch.randn(shape) for name, shape in zip("abcd", [(8, 4), (4, 6), (8, 4), (4, 4)], strict=True)}
    twins = copy.deepcopy(weights)
    optimizers = [*optimizers_for(weights, config), *optimizers_for(twins, config, workers=4)]
    assert len(optimizers) == 5
    for _ in range(3):
        gradients = {name: torch.randn(weight.shape) for name, weight in weights.items()}
        for optimizer in optimizers:
            optimizer.update(optimizer.join(gradients).clone(), 100)
    torch.testing.assert_close(weights, twins, atol=1e-3, rtol=0)


@pytest.mark.parametrize("shape", [(512, 128), (128, 512), (512, 129)])
def test_muon_moves_each_half_of_a_wide_matrix_along_its_gradients_singular_vectors(shape):
    torch.manual_seed(0)
    weight, gradient = torch.zeros(shape), torch.randn(shape)
    config = resolve_config(overrides=["training.muon_learning_rate=1"]).training
    (muon,) = optimizers_for({"matrix": weight}, config)
    muon.update(gradient.clone(), 1)
    step, gradient = (each if shape[0] > shape[1] else each.T for each in (-weight / (0.2 * 512**0.5), gradient))
    for half in slice(None, 64), slice(64, None):
        left, _, right = torch.linalg.svd(gradient[:, half], full_matrices=False)
        assert functional.cosine_similarity(step[:, half].flatten(), (left @ right).flatten(), dim=0) > 0.97
        assert step[:, half].norm() == pytest.approx(8, rel=0.25)


def test_muon_moves_every_neuron_as_far_but_leaves_one_with_no_gradient():
    torch.manual_seed(0)
    weight, gradient = torch.zeros(64, 16), torch.randn(64, 16) * torch.linspace(0, 1, 64)[:, None]
    (muon,) = optimizers_for({"matrix": weight}, resolve_config(overrides=["training.muon_learning_rate=1"]).training)
    muon.update(gradient, 1)
    torch.testing.assert_close(weight.square().mean(dim=1).sqrt(), 0.2 * (torch.arange(64) > 0))


def test_averaged_weights_are_the_mean_since_averaging_started():
    state, history = train_state("default", "training.average_from=0.5"), []
    for step in range(6):
        train_step(state, PAIRS, Hyperparameters(1, averaging=step >= 3), step)
        history.append(state.weights["output_bias"].clone())
        torch.testing.assert_close(state.result.output_bias, torch.stack(history[min(step, 3) :]).mean(dim=0))


@pytest.mark.parametrize(
    ("kind", "chances"),
    [
        ("always", [1, 1, 1]),
        ("never", [0, 0, 0]),
        ("linear", [1, 0.6, 0.2]),
        ("exponential", [1, 0.2**0.5, 0.2]),
        ("inverse_sigmoid", [100 / 101, 100 / 120, 0.2]),
    ],
)
def test_teacher_forcing_decays_to_its_final_chance(kind, chances):
    overrides = [f"training.teacher_forcing={kind}", "training.final_teacher_forcing=0.2"]
    config = resolve_config(overrides=overrides).training
    assert [teacher_forcing_ratio(config, progress) for progress in (0, 0.5, 1)] == pytest.approx(chances)


@pytest.mark.parametrize("ratio", [0, 0.7])
def test_scheduled_sampling_draws_each_token_from_the_network_given_the_mixed_prefix(ratio):
    model, source = network(), source_tensors(SOURCES[:1] * 20_000)
    true = torch.tensor([[BOS, 4, 5]]).expand(len(source.mask), -1)
    mixed = scheduled_sampling(model, true, *model.encode(source), ratio, seed=1)
    own = whole_sequence(model, mixed[:, :-1], SOURCES[:1] * 20_000).exp()  # [B, 2, V]
    expected = ratio * functional.one_hot(true[:, 1:], 12) + (1 - ratio) * own
    assert (mixed[:, 0] == BOS).all()
    torch.testing.assert_close(
        functional.one_hot(mixed[:, 1:], 12).float().mean(0), expected.mean(0), atol=0.01, rtol=0
    )


def test_free_running_changes_the_loss():
    losses = [
        train_step(train_state("default"), PAIRS, Hyperparameters(1, teacher_forcing=ratio), 0) for ratio in (1, 0, 0)
    ]
    assert losses[0] != losses[1] == losses[2]
