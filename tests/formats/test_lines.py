import bz2
import gzip
import lzma
import os
import threading
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmtkit import NmtkitError
from nmtkit.formats import lines as files
from nmtkit.formats.lines import TextFile, aligned_lines

LINES = ["café", "", "a\rb\x0cc\x85d\u2028e\u2029f\x0bg\x1ch", "last"]

CLEAN = "\n".join(LINES) + "\n"

SAVED_AS = {
    "plain": CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "no last newline": CLEAN[:-1].encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("block", [1, 7, 65536])
def test_only_lf_ends_a_line_however_the_file_was_saved(tmp_path, monkeypatch, form, block):
    monkeypatch.setattr(files, "BLOCK_BYTES", block)
    (tmp_path / "text").write_bytes(SAVED_AS[form])
    assert list(TextFile(tmp_path / "text")) == LINES


@pytest.mark.parametrize("form", ["plain", "gzip"])
def test_a_named_pipe_is_read_once(tmp_path, form):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[SAVED_AS[form]], daemon=True).start()
    assert list(TextFile(tmp_path / "pipe")) == LINES


def test_another_encoding_can_be_named(tmp_path):
    (tmp_path / "text").write_bytes("été\n".encode("latin-1"))
    assert list(TextFile(tmp_path / "text", "latin-1")) == ["été"]


@pytest.mark.parametrize("fault", [b"caf\xe9", "text".encode("utf-16-le")])
@pytest.mark.parametrize("good_lines", [0, 2, 30_000])
def test_bytes_that_are_not_text_are_placed(tmp_path, fault, good_lines):
    (tmp_path / "text").write_bytes(b"fine\n" * good_lines + fault + b"\nmore\n")
    with pytest.raises(NmtkitError, match=f"text, line {good_lines + 1}: .*--encoding"):
        list(TextFile(tmp_path / "text"))


@pytest.mark.parametrize("form", ["gzip", "bzip2", "xz"])
def test_a_cut_archive_is_an_error(tmp_path, form):
    (tmp_path / "text").write_bytes(SAVED_AS[form][:-12])
    with pytest.raises(NmtkitError, match="damaged"):
        list(TextFile(tmp_path / "text"))


@given(st.integers(0, 40_000), st.integers(1, 30_000))
def test_windows_lose_no_line(tmp_path_factory, count, size):
    path = tmp_path_factory.getbasetemp() / "numbers"
    numbers = [str(number) for number in range(count)]
    path.write_text("\n".join(numbers))
    assert [line for window in TextFile(path).windows(size) for line in window] == numbers


@pytest.mark.parametrize("counts", [(3, 5), (5, 3)])
def test_unequal_files_give_both_counts(tmp_path, counts):
    for name, count in zip("ab", counts, strict=True):
        (tmp_path / name).write_text("line\n" * count)
    with pytest.raises(NmtkitError, match="a has {} lines but .*b has {} lines".format(*counts)):
        list(aligned_lines(TextFile(tmp_path / "a"), TextFile(tmp_path / "b")))


def test_blank_lines_at_the_end_are_no_difference_in_length():
    assert list(aligned_lines(["a", ""], ["b", "", " ", ""])) == [("a", "b"), ("", "")]


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_CHARACTERS", 100_000)
    (tmp_path / "text").write_text("short\n" + "x" * 300_000)
    with pytest.raises(NmtkitError, match="line 2: over 100,000 characters"):
        list(TextFile(tmp_path / "text"))


@pytest.mark.parametrize("last", ["", "\r", "\n", "\r\n"])
@pytest.mark.parametrize(("block", "longest"), [(1, 1000), (65536, 1000), (50, 20)])
def test_bare_crs_end_lines_where_nothing_else_does(tmp_path, monkeypatch, last, block, longest):
    monkeypatch.setattr(files, "BLOCK_BYTES", block)
    monkeypatch.setattr(files, "MAX_LINE_CHARACTERS", longest)
    lines = ["un", "", "café"] * 50
    (tmp_path / "text").write_bytes(("\r".join(lines) + last).encode())
    assert list(TextFile(tmp_path / "text")) == lines
    (tmp_path / "text").write_bytes(b"un\rdeux\ntrois\n")
    assert list(TextFile(tmp_path / "text")) == ["un\rdeux", "trois"]


@pytest.mark.parametrize(("member", "message"), [("[Content_Types].xml", "is an xlsx"), ("a.tsv", "is a zip archive")])
def test_an_archive_is_named_as_what_it_is(tmp_path, member, message):
    with zipfile.ZipFile(tmp_path / "text", "w") as archive:
        archive.writestr(member, "a\tb\n")
    with pytest.raises(NmtkitError, match=message):
        list(TextFile(tmp_path / "text"))


@pytest.mark.parametrize(
    ("declared", "real", "word"),
    [
        ("ISO-8859-1", "latin-1", "été"),
        ("Shift_JIS", "shift_jis", "犬"),
        ("UTF-16", "utf-8", "été"),
        ("UTF-16", "utf-16-be", "été"),
    ],
)
def test_an_xml_declaration_names_the_encoding(tmp_path, monkeypatch, declared, real, word):
    monkeypatch.setattr(files, "BLOCK_BYTES", 5)
    lines = [f"<?xml version='1.0' encoding='{declared}'?>", f"<seg>{word}</seg>"]
    (tmp_path / "text").write_bytes("\n".join(lines).encode(real))
    assert list(TextFile(tmp_path / "text")) == lines
