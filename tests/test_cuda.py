import pytest
import torch
from conftest import SMALL, run, sample

import nmtkit

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

PAIRS = sample("test.en"), sample("test.fr")


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_gpu_scores_as_a_cpu_does(model, translator, precision):
    on_gpu = nmtkit.load(model, device="cuda", precision=precision)
    assert on_gpu.score(*PAIRS) == pytest.approx(translator.score(*PAIRS), abs=0.25)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_model_trained_on_a_gpu_translates_on_either_device(prepared, tmp_path, precision):
    run("train", "--data", prepared, "--steps", 300, *SMALL, "--device", "cuda", "--precision", precision, cwd=tmp_path)
    for device in "cpu", "cuda":
        assert nmtkit.score(nmtkit.load(tmp_path / "model", device=device).translate(PAIRS[0]), PAIRS[1]).score > 50
