import os
import shutil
import subprocess

import pytest
from helpers import COMMAND, DATA, EXACT, STORED, as_text, lines_of, refusal, run, sample, train_here, write

import nmtkit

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
    assert nmtkit.score(lines_of(done.stdout), sample("test.fr")).score > 60
    assert done.stderr == ""


def test_one_line_out_for_each_line_in(model, translator):
    odd = [
        "",
        "a\rb\x0cc\x85d\u2028e",
        " \t",
        "Привет 😀",
        "</s>",
        "<unk> ||| @@ ￭",
        "\u200b",
        "x" * 3000,
        "ж" * 100_000,
    ]
    saved = "\r\n".join([SOURCES[0], *odd, SOURCES[1]]).encode("utf-8-sig")
    first, *middle, last = lines_of(run("translate", "--model", model, *EXACT, stdin=saved).stdout)
    assert [first, last] == translator.translate(SOURCES[:2])
    assert [bool(line.strip()) for line in middle] == [bool(line.strip()) for line in odd]
    assert [line.count("<unk>") for line in middle] == [line.count("<unk>") for line in odd]


def test_a_script_without_spaces_comes_back_without_them(tmp_path):
    words = {"dog": "狗", "cat": "猫", "queen": "女王", "doctor": "医生", "student": "学生"}
    pairs = [(f"The {a} sees the {b}.", f"{words[a]}看见了{words[b]}。") for a in words for b in words]
    files = write(tmp_path / "c.en", [a for a, _ in pairs]), write(tmp_path / "c.zh", [b for _, b in pairs])
    for direction in 1, -1:
        nmtkit.prepare(files[::direction], valid=files[::direction], out=tmp_path / "prepared", force=True)
        train_here(tmp_path / "prepared", tmp_path / "model", "budget.steps=100", "model.width=32", force=True)
        source, target = (" ".join([pairs[1][0], pairs[7][0]]), pairs[1][1] + pairs[7][1])[::direction]
        assert nmtkit.load(tmp_path / "model").translate([source]) == [target]


def test_escape_codes_are_data(model):
    assert "\x1b" in run("translate", "--model", model, stdin="The \x1b[32mdog\x1b[0m runs.\n").stdout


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
    assert translator.translate([" ".join(SOURCES[:2])]) == [" ".join(translator.translate(SOURCES[:2]))]
    assert translator.translate([" ".join(SOURCES)]) == [" ".join(translator.translate(SOURCES))]
    assert len({translation.text for translation in translator.nbest([" ".join(SOURCES)], 3)[0]}) == 3


@pytest.mark.parametrize("precision", ["bf16", "auto"])
def test_lower_precision_changes_little(model, translator, precision):
    pairs, lower = (SOURCES, sample("test.fr", 40)), nmtkit.load(model, precision=precision)
    assert lower.score(*pairs) == pytest.approx(translator.score(*pairs), abs=0.25)
    assert nmtkit.score(lower.translate(SOURCES), translator.translate(SOURCES, prune=0)).score > 95


def test_repeated_folders_form_one_ensemble(model, translator, tmp_path):
    halves = [shutil.copytree(model, tmp_path / n, ignore=shutil.ignore_patterns(f"member-{n}*")) for n in "12"]
    pairs = SOURCES, sample("test.fr", 40)
    assert nmtkit.load(*halves, precision="fp32").score(*pairs) == pytest.approx(translator.score(*pairs), abs=1e-4)
    assert nmtkit.load(halves[0], precision="fp32").score(*pairs) != pytest.approx(translator.score(*pairs), abs=0.01)


def test_vocabularies_of_one_size_but_other_contents_do_not_mix(tmp_path):
    model = STORED / "format-1/plain"  # which has no checksums, and so can be edited
    other = shutil.copytree(model, tmp_path / "other")
    *rest, second_last, last = lines_of((other / "target.vocab").read_text("utf-8"))
    write(other / "target.vocab", [*rest, last, second_last])
    assert "different target vocabularies" in refusal("translate", "--model", model, "--model", other, stdin="A dog.\n")


def test_no_lines_give_no_results(translator):
    assert translator.translate([]) == translator.score([], []) == []
