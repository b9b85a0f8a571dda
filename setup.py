import re
from pathlib import Path

from setuptools import find_packages, setup

here = Path(__file__).parent
LIGHT = re.findall(r"^\w.+", (here / "requirements-light.txt").read_text("utf-8"), re.MULTILINE)
PLOTS, TENSORBOARD = ["matplotlib>=3.8"], ["tensorboardX>=2.6"]
IMAGES, AUDIO = ["pillow>=10", "transformers>=5.18"], ["kaldi-native-fbank>=1.21", "soundfile>=0.12", "soxr>=0.3"]

setup(
    name="nmtkit",
    version=re.findall(r'__version__ = "(.+)"', (here / "nmtkit" / "__init__.py").read_text("utf-8"))[0],
    description="Neural machine translation with LSTM ensembles, for the command line and an ordinary CPU",
    long_description=(here / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11",
    packages=find_packages(include=["nmtkit", "nmtkit.*"]),
    package_data={"nmtkit": ["presets/*.yaml", "py.typed"]},
    entry_points={"console_scripts": ["nmtkit = nmtkit.cli.main:main"]},
    install_requires=[
        *LIGHT,
        "filelock>=3.14",
        "onnx>=1.18",
        "psutil>=6",
        "regex>=2025.10.22",
        "sacrebleu>=2.4,<3",
        "torch>=2.11",
        "tqdm>=4.66.3",
    ],
    extras_require={
        "audio": AUDIO,
        "images": IMAGES,
        "plots": PLOTS,
        "tensorboard": TENSORBOARD,
        "test": [
            *AUDIO,
            *IMAGES,
            *PLOTS,
            *TENSORBOARD,
            "hypothesis",
            "import-linter",
            "mypy",
            "pytest",
            "pytest-xdist",
            "ruff",
            "setuptools>=70.1",
            "types-psutil",
            "types-PyYAML",
            "types-tqdm",
        ],
    },
)
