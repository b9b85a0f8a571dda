import os
import shutil
import subprocess

import pytest
from conftest import COMMAND, DATA, EXACT, as_text, lines_of, refusal, run, sample, write

import nmtkit
from nmtkit.metrics import corpus_score

SOURCES = sample("test.en", 40)


def test_it_translates_raw_text_as_the_api_does(model, translator):
    ascii_locale = os.environ | {
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
        "NMTKIT_MODEL": str(model),
    }
    done = run("translate", DATA / "test.en", "--quiet", *EXACT, env=ascii_locale)
    assert lines_of(done.stdout) == translator.translate(sample("test.en"))
    assert corpus_score(lines_of(done.stdout), [sample("test.fr")]).score > 60
    assert done.stderr == ""


def test_one_line_out_for_each_line_in(model, translator):
    odd = ["", "a\rb\x0cc\x85d\u2028e", " \t", "Привет 😀", "</s>", "<unk> ||| @@ ￭", "\u200b", "x" * 3000]
    saved = "\r\n".join([SOURCES[0], *odd, SOURCES[1]]).encode("utf-8-sig")
    first, *middle, last = lines_of(run("translate", "--model", model, *EXACT, stdin=saved).stdout)
    assert [first, last] == translator.translate(SOURCES[:2])
    assert [bool(line.strip()) for line in middle] == [bool(line.strip()) for line in odd]
    assert "<unk>" not in "".join(middle)


def test_no_input_gives_no_output(model):
    assert run("translate", "--model", model).stdout == ""


def test_it_answers_while_the_input_is_open_and_ends_quietly_when_the_reader_leaves(model, translator):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "translate", "--model", model, *EXACT], bufsize=0, **pipes) as process:
        for source, expected in zip(SOURCES[:2], translator.translate(SOURCES[:2]), strict=True):
            process.stdin.write(f"{source}\n".encode())
            assert process.stdout.readline().decode() == f"{expected}\n"
        process.stdout.close()
        process.stdin.write(b"One more.\n")
        assert process.wait(60) == 0
        assert process.stderr.read() == b""


def test_a_translation_does_not_depend_on_its_batch_mates(translator):
    assert translator.translate(SOURCES) == [translator.translate([source])[0] for source in SOURCES]


def test_nbest_rows_are_distinct_and_carry_the_forced_score(model, translator):
    sources = [*SOURCES[:10], ""]
    output = run("translate", "--model", model, "--nbest", 12, "--beam", 2, *EXACT, stdin=as_text(sources)).stdout
    rows = [line.split(" ||| ") for line in lines_of(output)]
    assert [int(row[0]) for row in rows] == [*sorted([*range(10)] * 12), 10]
    assert len({(row[0], row[1]) for row in rows}) == len(rows)
    assert rows == sorted(rows, key=lambda row: (int(row[0]), -float(row[3])))
    assert rows[-1][1] == ""
    best = rows[:-1:12]
    assert [row[1] for row in best] == translator.translate(sources[:10], beam=12)
    forced = translator.score(sources[:10], [row[1] for row in best])
    assert [float(row[2].removeprefix("LogProb0= ")) for row in best] == pytest.approx(forced, abs=1e-3)


def test_max_length_bounds_every_translation(translator):
    assert {1 <= len(text.split()) <= 2 for text in translator.translate(SOURCES, max_length=2)} == {True}


def test_a_document_on_one_line_is_translated_sentence_by_sentence(translator):
    assert translator.translate([" ".join(SOURCES)]) == [" ".join(translator.translate(SOURCES))]
    assert len({translation.text for translation in translator.nbest([" ".join(SOURCES)], 3)[0]}) == 3


@pytest.mark.parametrize("precision", ["bf16", "auto"])
def test_lower_precision_changes_little(model, translator, precision):
    pairs, lower = (SOURCES, sample("test.fr", 40)), nmtkit.load(model, precision=precision)
    assert lower.score(*pairs) == pytest.approx(translator.score(*pairs), abs=0.25)
    assert corpus_score(lower.translate(SOURCES), [translator.translate(SOURCES, prune=0)]).score > 95


def test_repeated_folders_form_one_ensemble(model, translator, tmp_path):
    halves = [shutil.copytree(model, tmp_path / n, ignore=shutil.ignore_patterns(f"member-{n}*")) for n in "12"]
    pairs = SOURCES, sample("test.fr", 40)
    assert nmtkit.load(*halves, precision="fp32").score(*pairs) == pytest.approx(translator.score(*pairs), abs=1e-4)
    assert nmtkit.load(halves[0], precision="fp32").score(*pairs) != pytest.approx(translator.score(*pairs), abs=0.01)


def test_vocabularies_of_one_size_but_other_contents_do_not_mix(model, tmp_path):
    other = shutil.copytree(model, tmp_path / "other")
    *rest, second_last, last = lines_of((other / "target.vocab").read_text("utf-8"))
    write(other / "target.vocab", [*rest, last, second_last])
    assert "different target vocabularies" in refusal("translate", "--model", model, "--model", other, stdin="A dog.\n")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("manifest.json", None, "not a model folder"),
        ("manifest.json", b'{"kind": "prepared", "format_version": 1}', "is a prepared folder"),
        ("manifest.json", b'{"kind": "model", "format_version": 99}', "Upgrade nmtkit"),
        ("member-2.safetensors", b"cut short", "member-2.safetensors is missing or damaged"),
        ("member-2.safetensors", None, "member-2.safetensors is missing or damaged"),
        ("source.vocab", b"a\n", "damaged"),
        ("bpe.codes", None, "bpe.codes"),
        ("text.json", b"{", "text.json is missing or damaged"),
    ],
)
def test_a_damaged_model_is_named(model, tmp_path, name, content, message):
    copy = shutil.copytree(model, tmp_path / "model")
    (copy / name).unlink()
    if content:
        (copy / name).write_bytes(content)
    with pytest.raises(nmtkit.NmtkitError, match=message):
        nmtkit.load(copy)


def test_the_api_refuses_misuse(translator):
    for call in (
        lambda: translator.translate("A dog."),
        lambda: translator.translate(["A dog."], beam=0),
        lambda: translator.translate(["A dog."], length_penalty=float("nan")),
        lambda: translator.translate(["A dog."], prune=-1),
        lambda: translator.score(["A dog."], []),
    ):
        with pytest.raises(nmtkit.NmtkitError):
            call()
    assert translator.translate([]) == translator.score([], []) == []
