import json

import safetensors.numpy
import yaml
from helpers import (
    STORED,
    run,
)

from nmtkit.formats.folders import FORMAT_VERSION


def test_info_describes_models_and_data(model, prepared):
    facts = json.loads(run("info", model, "--json").stdout)
    assert facts == yaml.safe_load(run("info", model).stdout)
    assert (facts["languages"], facts["format_version"]) == ({"source": "en", "target": "fr"}, FORMAT_VERSION)
    weights, record = (
        safetensors.numpy.load_file(model / "member-2.safetensors"),
        json.loads((model / "member-2.json").read_text()),
    )
    assert facts["members"][1]["parameters"] == sum(weight.size for weight in weights.values())
    assert facts["members"][1]["validation_bleu"] == round(max(each["bleu"] for each in record["validations"]), 2)
    assert json.loads(run("info", prepared, "--json").stdout)["pairs"] == 3000
    old = json.loads(run("info", STORED / "format-1/unfinished", "--json").stdout)
    assert (old["format_version"], old["members"][0]["finished"], old["members"][0]["steps"]) == (1, False, 20)
