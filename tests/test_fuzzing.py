"""Whatever is done to a file, it is read or refused with a clear error."""

import random
from contextlib import suppress

import pytest
from test_formats import PAIRS, SAVED_AS, sgml

from nmtkit import NmtkitError
from nmtkit.config.loading import preset_path, resolve_config
from nmtkit.formats.bitext import open_bitext
from nmtkit.formats.lines import TextFile
from nmtkit.formats.segments import Segments
from nmtkit.nbest.rerank import best_hypotheses, sorted_lists
from nmtkit.nbest.weights import Weights

LIST = """0 ||| a b |0-1| ||| LM0= -4.2 TM0= -1 -2 pp_a~b= 1 ||| -3.1 ||| 0-0 1-1
0||| a ||| LM0= -4 TM0= 1 2 NMT0=-1 ||| -14.6
2 |||  ||| 0-0 ||| LM0= 1 TM0= 0 0 ||| 1e3
"""
WEIGHTS = "# ours\n[weight]\nLM0= 0.09\nTM0= 0.04 0.03\nTotal= 1\n[weight-l]\n0.5\n"
FRAGMENTS = [
    *"|=:#[]{}<>&*!\"',;\t\n\r -.0\0²٣\ufeff",
    "|||", "nan", "inf", "1e999", "1e308 1e308", "9" * 5000, "null",
    "<![", "</seg>",
]  # fmt: skip


def with_list(path, read):
    path.with_name("list").write_text(LIST)
    return list(read(TextFile(path.with_name("list")), Weights(TextFile(path))))


READERS = {
    "list": (LIST, lambda path: list(best_hypotheses(TextFile(path), None))),
    "sorted list": (LIST, lambda path: list(sorted_lists(TextFile(path), None))),
    "weights": (WEIGHTS, lambda path: with_list(path, best_hypotheses)),
    "yaml": (
        preset_path("luong").read_text("utf-8").partition("\nmodel")[2].join(["model", ""]),
        lambda path: resolve_config(file=path),
    ),
    "sgml": (sgml("srcset", [source for source, _ in PAIRS[:2]]), lambda path: list(Segments(TextFile(path), "src"))),
    **{
        form: (SAVED_AS[form], lambda path: list(open_bitext(TextFile(path)).pairs))
        for form in ("tsv from a spreadsheet", "semicolons", "hugging face", "tmx", "wmt xml")
    },
}


@pytest.mark.parametrize("name", READERS)
def test_a_mangled_file_gives_only_our_error(tmp_path, name):
    (original, read), chance, accepted = READERS[name], random.Random(0), 0
    for _ in range(200):
        text = original
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(text) + 1)
            text = (
                text[:start] + chance.choice(["", *FRAGMENTS]) + text[start + chance.choice([0, 0, 1, 3, 30, 9999]) :]
            )
        (tmp_path / "file").write_bytes(text.encode())
        with suppress(NmtkitError):
            read(tmp_path / "file")
            accepted += 1
    assert 0 < accepted < 200
