"""Which back end a folder runs on, `nmtkit export`, and the light install."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import packages_distributions, requires

import onnx
import pytest
from helpers import DATA, STORED, as_text, contents, refusal, run, sample, train_here, write
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import nmtkit
from nmtkit.backends.graphs import load_graphs
from nmtkit.models.attention import ATTENTIONS, Attention
from nmtkit.storage.model import ModelFolder

SOURCES, TARGETS = sample("test.en", 40), sample("test.fr", 40)
CPU = "--device", "cpu"

LIGHT_NMTKIT = """
import json, sys
sys.modules.update(dict.fromkeys(json.loads(sys.argv.pop(1))))
from nmtkit.cli.main import main
main()
"""


@pytest.fixture(scope="module")
def light():
    """Run nmtkit where only the packages of the light install can be imported."""
    wanted = list(map(Requirement, re.findall(r"^\w.+", (DATA.parent / "requirements-light.txt").read_text(), re.M)))
    installed = {"nmtkit"}
    for each in wanted:
        if not each.marker or each.marker.evaluate({"extra": ""}):
            installed.add(canonicalize_name(each.name))
            wanted += map(Requirement, requires(each.name) or [])
    absent = [
        module
        for module, owners in packages_distributions().items()
        if installed.isdisjoint(map(canonicalize_name, owners))
    ]
    assert {"torch", "onnx"} <= set(absent)

    def run_light(*arguments, stdin="", status=0, also_without=()):
        command = [sys.executable, "-c", LIGHT_NMTKIT, json.dumps([*absent, *also_without]), *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8")
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
        return done

    return run_light


@pytest.fixture(scope="module")
def small(made_once, model):
    return made_once("small", "export", "--model", model)


def test_the_light_install_translates_rescores_embeds_and_chats(light, model, small, tmp_path):
    source, terms = write(tmp_path / "source", SOURCES), write(tmp_path / "terms.tsv", ["en\tfr", "dog\ttoutou"])
    for folder, options in (small, ["--terms", terms, "--nbest", 3]), (model, ["--precision", "fp32", "--json"]):
        command = "translate", source, "--model", folder, *options
        assert light(*command).stdout == run(*command, *CPU).stdout
    rows = run("translate", source, "--model", model, "--nbest", 3, *CPU).stdout
    command = "rescore", "--source", source, "--model", small
    assert light(*command, stdin=rows).stdout == run(*command, stdin=rows).stdout
    light("embed", source, "--model", small, "--out", tmp_path / "vectors.npy")
    assert (tmp_path / "vectors.npy").exists()
    assert light("chat", "--model", small, stdin=as_text(SOURCES[:2])).stdout.count("\n") == 2


def test_plain_lines_import_none_of_the_slow_libraries(light, model):
    lines = f"{SOURCES[0]}\nThe 3 dogs of Zbigniew cost $25.\n"
    done = light("translate", "--model", model, stdin=lines, also_without=["sacremoses", "pydantic"])
    assert done.stdout == run("translate", "--model", model, *CPU, stdin=lines).stdout


def test_the_light_install_says_what_it_cannot_do(light, prepared, tmp_path):
    assert "nmtkit export --model" in light("translate", "--model", STORED / "format-2/convs2s", status=1).stderr
    assert "light install lacks" in light("train", "--data", prepared, "--out", tmp_path / "model", status=1).stderr


def test_an_exported_folder_is_smaller_translates_alike_and_is_not_written_to(model, small):
    before = contents(small)
    assert sum(map(len, before.values())) < 0.6 * sum(map(len, contents(model).values()))
    assert nmtkit.load(small).nbest(SOURCES, 2) == nmtkit.load(model, device="cpu").nbest(SOURCES, 2)
    assert [member["graphs"] for member in json.loads(run("info", small, "--json").stdout)["members"]] == [True, True]
    assert contents(small) == before


def test_what_needs_the_fp32_weights_says_so(model, small, prepared, tmp_path):
    assert "exported from" in refusal("translate", "--model", small, "--precision", "fp32")
    assert "exported from" in refusal("train", "--data", prepared, "--init-from", small, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
    assert "holds an exported model" in refusal("train", "--data", prepared, "--out", small)
    assert "is an input" in refusal("export", "--model", model, "--out", model, "--force")
    assert "already exists" in refusal("export", "--model", model, "--out", small)


@pytest.mark.parametrize("name", ["format-1/plain", "format-2/bahdanau", "format-2/unfinished"])
def test_a_released_format_runs_on_torch_and_exports(tmp_path, name):
    assert "runs on torch" in run("translate", "--model", STORED / name, *CPU).stderr
    nmtkit.export(STORED / name, tmp_path / "small")
    exported = nmtkit.load(tmp_path / "small").score(SOURCES, TARGETS)
    assert exported == pytest.approx(nmtkit.load(STORED / name, precision="fp32").score(SOURCES, TARGETS), rel=0.01)
    assert exported == nmtkit.load(STORED / name, precision="int8").score(SOURCES, TARGETS)


def test_graphs_of_other_weights_are_passed_over(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    shutil.copy(copy / "member-1.safetensors", copy / "member-2.safetensors")
    assert "runs on torch" in run("translate", "--model", copy, *CPU).stderr


def _reads_a_file(graph, secret):
    tensor = onnx.TensorProto(name="secret", data_type=2, dims=[4], data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=secret.name)
    body = next(each.g for node in graph.node for each in node.attribute if each.HasField("g"))
    body.initializer.append(tensor)


def _has_a_custom_operator(graph, _):
    graph.node[-1].domain = "ai.onnx.contrib"
    graph.node[-1].op_type = "PyOp"


@pytest.mark.parametrize(
    ("change", "message"), [(_reads_a_file, "names an external file"), (_has_a_custom_operator, "cannot be run")]
)
def test_a_strangers_graph_reads_no_file_and_runs_no_code(small, tmp_path, change, message):
    folder = ModelFolder.open(shutil.copytree(small, tmp_path / "model"))
    graphs = load_graphs(folder, 1)
    proto = onnx.load_from_string(graphs.graphs["int8.encode"].proto)
    change(proto.graph, write(tmp_path / "secret", ["private"]))
    graphs.graphs["int8.encode"] = replace(graphs.graphs["int8.encode"], proto=proto.SerializeToString())
    graphs.save(folder, 1)
    assert message in refusal("translate", stdin="A dog.\n", cwd=tmp_path)


def test_a_network_that_cannot_be_exported_trains_and_translates_on_torch(little, tmp_path, monkeypatch, caplog):
    class ByLength(Attention):
        def match(self, queries, keys):
            return (queries @ keys.mT).softmax(dim=3).cummax(dim=3).values

    monkeypatch.setitem(ATTENTIONS, "odd", ByLength)
    train_here(little, tmp_path / "model", "model.attention=odd", "budget.steps=2")
    assert "cannot be exported" in caplog.text
    assert len(nmtkit.load(tmp_path / "model", device="cpu").translate(SOURCES[:3])) == 3
    with pytest.raises(nmtkit.NmtkitError, match="runs on torch alone"):
        nmtkit.export(tmp_path / "model", tmp_path / "small")


@pytest.mark.parametrize("options", [["--max-length", 4], ["--nbest", 3, "--sample", "--seed", 1]])
def test_processes_give_what_one_thread_does(model, options):
    lines = as_text(sample("train.en", 500))
    one, three = (run("translate", "--model", model, *CPU, *options, "--threads", n, stdin=lines) for n in (1, 3))
    texts = [[row.split(" ||| ")[:2] for row in done.stdout.splitlines()] for done in (one, three)]
    assert texts[0] == texts[1]
    assert one.stderr.count("was cut") == ("--max-length" in options) <= three.stderr.count("was cut")
