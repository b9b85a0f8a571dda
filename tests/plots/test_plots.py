from xml.etree import ElementTree

import pytest
from helpers import (
    DATA,
    EXACT,
    STORED,
    as_text,
    lines_of,
    refusal,
    run,
    sample,
    write,
)

SOURCES, TARGETS = sample("test.en"), sample("test.fr")

AWKWARD = r"The $dog$ finds \alpha <b> & 北京 _x"


def svg_texts(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_pictures_show_users_text_as_it_is_and_in_reading_order(model, translator, tmp_path):
    out, lines = tmp_path / "picture.svg", [AWKWARD, SOURCES[0]]
    run("plot", "attention", "--model", model, "--out", out, *EXACT, stdin=as_text(lines))
    pairs = zip(lines, translator.translate(lines), strict=True)
    assert svg_texts(out) == [word for pair in pairs for text in pair for word in text.split()]
    run("plot", "states", "--model", model, "--out", out, "--force", stdin=as_text(lines))
    assert AWKWARD in svg_texts(out)
    plain = STORED / "format-1/plain"
    assert "no attention" in refusal("plot", "attention", "--model", plain, "--out", out, "--force", stdin="A dog.")


@pytest.mark.parametrize(("suffix", "magic"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_curves_are_drawn(model, tmp_path, suffix, magic):
    run("plot", "curves", "--model", model, "--model", STORED / "format-1/plain", "--out", tmp_path / f"a.{suffix}")
    assert (tmp_path / f"a.{suffix}").read_bytes().startswith(magic)


@pytest.mark.parametrize("command", [["attention"], ["states"], ["curves"], ["lengths", "--source", "a", "--ref", "b"]])
def test_a_picture_replaces_no_file_unasked(tmp_path, command):
    mine = write(tmp_path / "mine.svg", ["mine"])
    assert "--force" in refusal("plot", *command, "--out", mine)
    assert mine.read_text() == "mine\n"


def test_bleu_by_length_is_that_of_each_group(tmp_path):
    lines = [target if len(source.split()) < 8 else "x" for source, target in zip(SOURCES, TARGETS, strict=True)]
    system, files = write(tmp_path / "_$a$", lines), ("--source", DATA / "test.en", "--ref", DATA / "test.fr")
    _, *rows = lines_of(run("plot", "lengths", *files, "--out", "a.svg", system.name, cwd=tmp_path).stdout)
    rows = [row.split("\t") for row in rows]
    assert (sum(int(row[1]) for row in rows), rows[0][2], rows[-1][2]) == (150, "100.00", "0.00")
    assert "_$a$" in svg_texts(tmp_path / "a.svg")
