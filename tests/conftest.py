"""One prepared folder and one small ensemble, which most tests share."""

import os

import pytest
from filelock import FileLock
from helpers import EXACT, SMALL, run, sample, sample_files, traces, write
from hypothesis import settings

import nmtkit

settings.register_profile("quick", max_examples=100, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
os.environ.pop("NMTKIT_MODEL", None)
os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] = "1024"  # Making its kernels anew is a quarter of a tiny step.


def pytest_collection_modifyitems(items):
    """One process then trains the shared model, while the other has tests that need not wait for it."""
    needy = {item.path for item in items if "model" in item.fixturenames}
    items.sort(key=lambda item: item.path not in needy)


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """A folder that all of pytest's processes share."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def _traces_folder(root):
    (root / "traces").mkdir(exist_ok=True)
    os.environ[traces.FOLDER] = str(root / "traces")


@pytest.fixture(scope="session")
def made_once(root):
    """Run a command that writes a folder, once for all of pytest's processes."""

    def make(name, *arguments):
        with FileLock(root / f"{name}.lock"):
            if not (root / name).exists():
                run(*arguments, "--out", root / name)
        return root / name

    return make


@pytest.fixture(scope="session")
def prepared(made_once, tmp_path_factory):
    # Validating an untrained model is most of a tiny run, so there are few lines to validate.
    folder = tmp_path_factory.mktemp("valid")
    valid = (write(folder / name, sample(name, 30)) for name in ("valid.en", "valid.fr"))
    files = "--train", *sample_files("train"), "--valid", *valid
    # Few merges, so that many words have several subwords.
    return made_once("prepared", "preprocess", *files, "--bpe-merges", 400)


@pytest.fixture(scope="session")
def little_files(tmp_path_factory):
    """Augmenting and validating are most of a run that need not learn anything."""
    folder = tmp_path_factory.mktemp("little")
    train, valid = (
        [write(folder / f"{split}.{language}", sample(f"{split}.{language}", size)) for language in ("en", "fr")]
        for split, size in (("train", 300), ("valid", 3))
    )
    return "--train", *train, "--valid", *valid


@pytest.fixture(scope="session")
def little(made_once, little_files):
    return made_once("little", "preprocess", *little_files, "--bpe-merges", 400)


@pytest.fixture(scope="session")
def model(made_once, prepared):
    # Dropout follows from the number of threads, so tests would otherwise meet another model on another machine.
    budget = "--ensemble", 2, "--steps", 300, "--threads", 2
    return made_once("model", "train", "--data", prepared, *budget, *SMALL, *EXACT)


@pytest.fixture(scope="session")
def translator(model):
    return nmtkit.load(model, precision="fp32", device="cpu")


@pytest.fixture(scope="session")
def tiny_cnn(tmp_path_factory):
    """A ResNet with random weights, stored as those on the hub are."""
    import torch
    from transformers import ResNetConfig, ResNetForImageClassification

    folder = tmp_path_factory.mktemp("cnn")
    torch.manual_seed(0)
    ResNetForImageClassification(ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])).save_pretrained(
        folder
    )
    write(folder / "preprocessor_config.json", ['{"image_processor_type": "ConvNextImageProcessor", "size": 32}'])
    return folder
