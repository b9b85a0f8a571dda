import re
from pathlib import Path

from setuptools import find_packages, setup

here = Path(__file__).parent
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
        "boltons>=23",
        "click>=8.2",
        "filelock>=3.14",
        "msgspec>=0.20",
        "numpy>=1.26",
        "onnx>=1.18",
        "onnxruntime>=1.23",
        "psutil>=6",
        "pycountry>=23.12.11",
        "pydantic>=2.6,<3",
        "PyYAML>=6",
        "regex>=2025.10.22",
        "sacrebleu>=2.4,<3",
        "sacremoses>=0.2",
        "safetensors>=0.8",
        "subword-nmt>=0.3.8,<0.4",
        "torch>=2.11",
        "tqdm>=4.66.3",
        "webencodings>=0.5.1",
        "xopen>=2.0.1,<3",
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
