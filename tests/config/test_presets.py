import re

import pytest
from helpers import (
    DATA,
    lines_of,
    refusal,
    run,
    sample,
    train_here,
    write,
)

import nmtkit
from nmtkit.config.loading import preset_names, preset_path, resolve_config
from nmtkit.config.settings import Budget
from nmtkit.models.attention import ATTENTIONS
from nmtkit.models.cells import CELLS


def test_presets_are_listed_and_printed():
    listed = [line.split(maxsplit=1) for line in lines_of(run("presets").stdout)]
    assert [name for name, _ in listed] == preset_names()
    assert "Luong" in dict(listed)["luong"]
    assert run("presets", "cho").stdout == preset_path("cho").read_text("utf-8")
    assert "The nearest is 'luong'" in refusal("presets", "loung")


@pytest.mark.parametrize("preset", preset_names())
def test_a_copy_of_a_preset_inherits_nothing_from_the_default(preset):
    assert resolve_config("default", str(preset_path(preset))).flat() == resolve_config(preset).flat()


@pytest.mark.parametrize("preset", preset_names())
def test_a_stored_configuration_reproduces_the_run_over_any_preset(tmp_path, preset):
    config = resolve_config("sutskever-small", overrides=["seed=7"])
    stored = resolve_config(preset, str(write(tmp_path / "config.yaml", [config.to_yaml()])))
    assert stored.flat() == config.flat()


@pytest.mark.parametrize(
    ("preset", "setting", "reason"),
    [
        ("default", "input_feeding=true", "need decoder=plain"),
        ("default", "attention=none", "built around attention"),
        ("default", "decoder_layers=1", "2 or more"),
        ("default", "decoder_norm=false", "fixed residuals"),
        ("default", "encoder_width=33", "even width"),
        ("default", "decoder_cell=mamba", "Choose from rnn, gru, lstm, peephole"),
        ("default", "attention=hard", "Choose from none, dot"),
        ("cho", "summary_to=none", "never sees the source"),
        ("cho", "attend_from=previous", "needs an attention"),
        ("luong", "readout=none", "only through a readout"),
        ("convs2s", "summary_to=both", "no first state"),
        ("convs2s", "encoder_norm=true", "no layer norm"),
    ],
)
def test_what_cannot_work_is_refused_before_training(prepared, tmp_path, preset, setting, reason):
    with pytest.raises(nmtkit.NmtkitError, match=reason):
        train_here(prepared, tmp_path / "model", f"model.{setting}", preset=preset)
    assert not list(tmp_path.iterdir())


def test_the_manuals_new_cell_and_attention_train_and_translate(prepared, tmp_path, monkeypatch):
    page = (DATA.parent / "docs/models.md").read_text("utf-8")
    for table, name in (CELLS, "minimal"), (ATTENTIONS, "cosine"):
        monkeypatch.setitem(table, name, None)  # so that the new rows go again
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, {})
    settings = re.findall(r"--set (model\.\w+=(?:minimal|cosine))", page)
    (record,) = train_here(prepared, tmp_path / "model", *settings, "budget.steps=40", "training.validations=2")
    assert len(settings) == 2
    assert record.validations[1].loss < record.validations[0].loss
    pairs = sample("valid.en", 30), sample("valid.fr", 30)
    int8, exact = (nmtkit.load(tmp_path / "model", precision=each).score(*pairs) for each in ("auto", "fp32"))
    assert int8 == pytest.approx(exact, rel=0.02)
    translations = nmtkit.load(tmp_path / "model", precision="fp32").translate(pairs[0])
    assert nmtkit.score(translations, pairs[1]).score == pytest.approx(record.best.bleu, abs=0.01)


def test_settings_apply_in_order(tmp_path):
    file = write(tmp_path / "mine.yaml", ["model: {width: 64, heads: 2}", "training:", "budget: {steps: 5}"])
    config = resolve_config("sutskever", str(file), ["model.width=32", "training.learning_rate=1e-3"])
    assert (config.model.width, config.model.heads, config.model.encoder_layers) == (32, 2, 4)
    assert config.training.learning_rate == 0.001
    assert config.budget == Budget(steps=5)
