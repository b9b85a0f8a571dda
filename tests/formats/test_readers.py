"""Both sides in one file, as people really save it. All the text here is synthetic."""

import csv
import gzip
import io
import json
import random
from contextlib import suppress
from xml.sax.saxutils import escape

import pytest
from helpers import as_text, contents, lines_of, refusal, run, sample, write
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.dataset.wmt_xml import WMTXMLDataset

from nmtkit import NmtkitError
from nmtkit.config.loading import preset_path, resolve_config
from nmtkit.formats.bitext import open_bitext, read_terms
from nmtkit.formats.lines import TextFile
from nmtkit.formats.segments import Segments
from nmtkit.nbest.rerank import best_hypotheses, sorted_lists
from nmtkit.nbest.weights import Weights

PAIRS = [
    *zip(sample("train.en", 12), sample("train.fr", 12), strict=True),
    ('"Look," she said.', "Elle a dit : « Regarde ; vite. »"),
    ('"Stop!"', '"Arrête !"'),
    ("R&D <b> is 5 < 6, isn't it?", "NA"),
]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def tsv(rows):
    return as_text(map("\t".join, rows))


def tmx(pairs, first="EN-GB", second="fr"):
    units = (
        f'<tu><prop type="x">p</prop><tuv xml:lang="{second}"><seg>{escape(b)}</seg></tuv>\n'
        f'<tuv xml:lang="{first}"><seg><bpt i="1">&lt;i&gt;</bpt><hi>{escape(a)}</hi></seg></tuv></tu>'
        for a, b in pairs
    )
    prolog = '<?xml version="1.0"?>\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">'
    return f'{prolog}\n<tmx><header srclang="{first}"/><body>{as_text(units)}</body></tmx>'


def segments(lines, wrap=escape):
    return as_text(f'<seg id="{number}"> {wrap(line)} </seg>' for number, line in enumerate(lines, 1))


def wmt_xml(pairs, systems=()):
    sources, targets = zip(*pairs, strict=True)
    outputs = "".join(f'<hyp system="{name}" lang="fr"><p>{segments(lines)}</p></hyp>' for name, lines in systems)
    sides = f'<src lang="en"><p>{segments(sources)}</p></src><ref lang="fr" translator="A">{segments(targets)}</ref>'
    return f'<dataset id="t"><collection><doc id="d">{sides}{outputs}</doc></collection></dataset>'


def sgml(root, *texts):
    documents = (f'<DOC sysid=r{n} docid="d"><p>\n{segments(lines, str)}</p></DOC>' for n, lines in enumerate(texts))
    return f'<{root} setid="t" srclang="any">\n{as_text(documents)}</{root}>\n'


SWAPPED = [pair[::-1] for pair in PAIRS]

SAVED_AS = {
    "tsv": tsv(PAIRS),
    "tsv with attribution": tsv([*pair, f"CC-BY 2.0 (France) #{number}"] for number, pair in enumerate(PAIRS)),
    "tsv with ids": tsv([str(n), a, str(9 * n), b] for n, (a, b) in enumerate(PAIRS)),
    "tsv with language columns": tsv(["eng", "fra", *pair] for pair in PAIRS),
    "tsv from a spreadsheet": table([("English", "French"), *PAIRS], delimiter="\t"),
    "tsv with a title and empty rows": "My corpus\n\n" + tsv([("EN", "FR"), *PAIRS[:5], ("", ""), *PAIRS[5:]]) + "\n",
    "joined files": tsv([("en", "fr"), *PAIRS[:5]]) + "\ufeff" + tsv([("en", "fr"), *PAIRS[5:]]),
    "csv": table(PAIRS),
    "csv with roles": table([("id", "Target text", "Source text"), *((n, *pair) for n, pair in enumerate(SWAPPED))]),
    "csv with a title": table([("Corpus, March", ""), ("en", "fr"), *PAIRS]),
    "joined in the other order": tsv([("en", "fr"), *PAIRS[:5], ("French", "English"), *SWAPPED[5:]]),
    "a header in French": tsv([("Texte cible", "Texte source"), *SWAPPED]),
    "pasted with byte-order marks": tsv([(PAIRS[0][0], f"\ufeff{PAIRS[0][1]}"), *PAIRS[1:]]),
    "csv all in quotes": table(PAIRS, quoting=csv.QUOTE_ALL),
    "csv with a spare column": table([*pair, ""] for pair in PAIRS),
    "semicolons": "sep=;\n" + table([("en", "fr"), *PAIRS], delimiter=";"),
    "bars": as_text(map(" ||| ".join, PAIRS)),
    "json lines": as_text(json.dumps({"id": n, "src": a, "tgt": b}) for n, (a, b) in enumerate(PAIRS)),
    "hugging face": as_text(json.dumps({"id": "x", "translation": {"en": a, "fr": b}}) for a, b in PAIRS),
    "tmx": tmx(PAIRS),
    "wmt xml": wmt_xml(PAIRS, [("mine", ["x"] * len(PAIRS))]),
}


def read(tmp_path, text, name="corpus", encoding="utf-8", **options):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return list(open_bitext(TextFile(tmp_path / name), **options).pairs)


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-16"), ("\r", "utf-8")])
def test_every_form_gives_the_same_pairs(tmp_path, form, ending, encoding):
    assert read(tmp_path, SAVED_AS[form].replace("\n", ending), encoding=encoding) == PAIRS


@pytest.mark.parametrize("form", ["tsv from a spreadsheet", "semicolons", "hugging face", "tmx", "wmt xml"])
def test_languages_or_columns_choose_the_direction(tmp_path, form):
    assert read(tmp_path, SAVED_AS[form], languages=["fr", "en"]) == SWAPPED
    assert read(tmp_path, SAVED_AS[form], columns=["FR", "en"]) == SWAPPED
    assert read(tmp_path, SAVED_AS[form], columns=["2", "1"]) == SWAPPED


def test_quotes_far_into_a_tsv_are_judged_there(tmp_path):
    rows = [("a b", "c d")] * 300 + [('"Hello, you."', '"Salut, toi."'), ("One, two", 'Un "deux'), ("3", '4"')]
    assert read(tmp_path, tsv(rows)) == read(tmp_path, table(rows, delimiter="\t")) == rows


@given(st.lists(st.tuples(*[st.text('ab ,;"\n', min_size=1).map(lambda text: f"x{text}y")] * 2), min_size=1))
def test_whatever_a_spreadsheet_writes_comes_back(tmp_path_factory, rows):
    expected = [tuple(cell.replace("\n", " ") for cell in row) for row in rows]
    for delimiter in ",;\t":
        text = table([("en", "fr"), *rows], delimiter=delimiter, quoting=csv.QUOTE_ALL)
        assert read(tmp_path_factory.getbasetemp(), text) == expected


CELLS = st.text('ab ,"\t\n', max_size=6).map(lambda text: f"x{text}y")


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(",\t"))
def test_minimal_quoting_is_read_as_csv_reads_it_or_refused(tmp_path_factory, rows, delimiter):
    rows = [("one", "un")] * 30 + rows
    try:
        found = read(tmp_path_factory.getbasetemp(), table(rows, delimiter=delimiter))
    except NmtkitError as error:
        found = str(error)
    assert found == [tuple(cell.replace("\n", " ") for cell in row) for row in rows] or "would join" in found


@pytest.mark.parametrize(
    "rows",
    [
        [('"One, he said', "Un"), ("two", "deux"), ("three", 'trois"')],
        [("one", '"un'), ("two", "deux"), ("three", 'trois"'), ("four", "quatre")],
        [("one", "un"), ('"two', 'deux"'), ("three", "trois")],
        [("one", "un"), ('"two', "deux"), ("three", "trois")],
    ],
)
def test_stray_quotes_in_a_tsv_are_text(tmp_path, rows):
    assert read(tmp_path, tsv(rows)) == rows


@pytest.mark.parametrize("first", ['{"en": null, "fr": "chat"}', '{"fr": "chat"}', '{"translation": {"fr": "chat"}}'])
def test_a_first_row_that_lacks_a_side_does_not_turn_the_direction(tmp_path, first):
    assert read(tmp_path, as_text([first, '{"en": "dog", "fr": "chien"}'])) == [("", "chat"), ("dog", "chien")]


TERMS = [("judge", "juge"), ("dog", "chien")]

LABEL_LIKE = [
    ("sentence", "phrase"), ("license", "licence"), ("source", "source"), ("English", "anglais"), ("my", "mon"),
    ("translation", "traduction"), ("term", "terme"), ("date", "date"), ("is", "est"), ("reference", "référence"),
]  # fmt: skip


def terms_of(tmp_path, rows):
    return list(read_terms(TextFile(write(tmp_path / "terms", map("\t".join, rows))), ["en", "fr"]).items())


@pytest.mark.parametrize("pair", LABEL_LIKE)
def test_a_pair_of_label_like_words_is_data_wherever_it_stands(tmp_path, pair):
    for rows in [pair, *TERMS], [*TERMS, pair, ("it", "es")]:
        assert terms_of(tmp_path, rows) == rows


@pytest.mark.parametrize(
    "rows",
    [
        [(*TERMS[0], "legal"), (*TERMS[1], "animal")],
        [TERMS[0], (*TERMS[1], "animal")],
        [("Français", "Anglais"), *(pair[::-1] for pair in TERMS)],
        [("Terme", "Anglais"), *(pair[::-1] for pair in TERMS)],
        [("Term", "Usage", "Translation"), *((a, "often", b) for a, b in TERMS)],
        [("id", "fr-FR", "de", "en-US"), *(("1", b, "Wort", a) for a, b in TERMS)],
    ],
)
def test_a_glossary_may_have_more_columns_and_a_header_in_any_language(tmp_path, rows):
    assert terms_of(tmp_path, rows) == TERMS


def test_skipped_rows_and_terms_are_counted(model, tmp_path):
    terms = write(tmp_path / "terms", ["My terms", "en\tfr", "dog\ttoutou", "", "fr\ten", "minou\tcat"])
    done = run("translate", "--model", model, "--terms", terms, stdin="The cat sees the dog.\n")
    assert "skipped 1 title, 1 empty row, 2 headers" in done.stderr
    assert "read 2 terms" in done.stderr
    assert "minou" in done.stdout


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("\n\n", {}, "is empty"),
        (as_text(sample("train.en", 30)), {}, "no columns"),
        ("a b,c d\n" * 5 + "a, b,c d\n", {}, "line 6: 3 cells, where others have 2"),
        ("a b\tc d\n" * 5 + "a\tb\tc\n", {}, "line 6: 3 cells.*--columns"),
        ('a,b\na,c\n"c,d\ne,f\n', {}, "line 3: unexpected end"),
        ('a b,"c\nd,e\nf,g"\nh,i\n', {}, "line 1: a quote that closes on line 3 would join"),
        ("Corpus, March\nen,fr\na,b\n", {}, "line 2: en, fr looks like a header"),
        ("a\tb\n" * 300 + "fr\ten\nb\ta\n", {"languages": ["en", "fr"]}, "line 301: fr, en looks like a header"),
        ("de\tit\na\tb\n", {"languages": ["en", "fr"]}, "which of 'de', 'it'"),
        ("en-US\ten-GB\tfr\na\tb\tc\n", {"languages": ["en", "fr"]}, "which of"),
        ("a,b;c\nd,e;f\n", {}, "semicolons and commas"),
        ("en\tfr\tde\na\tb\tc\n", {}, "which of 'en', 'fr', 'de'"),
        (SAVED_AS["tmx"], {"languages": ["en", "de"]}, "which of 'en-gb', 'fr'"),
        (SAVED_AS["csv"], {"columns": ["1", "3"]}, "Its columns are '1', '2'"),
        ('{"a": "b", "c": "d"}\n{"a": \n', {}, "line 2: Expecting value"),
        ('[{"a": "b", "c": "d"}]', {}, "line 1: it is a JSON array"),
        ("id,en\n1,a b\n2,c d\n", {}, "which of 'id', 'en'"),
        ('{"a": "\\ud800", "c": "d"}', {}, "not a character"),
        (SAVED_AS["tmx"][:-30], {}, r"line \d+: .*Mend the XML"),
        ('<?xml version="1.0"?><xliff/>', {}, "neither TMX nor"),
        (f'<!DOCTYPE tmx [<!ENTITY e0 "ha">{LAUGHS}]><tmx><tu>&e9;</tu></tmx>', {}, "amplification"),
    ],
)
def test_what_is_broken_or_in_doubt_is_named(tmp_path, text, options, message):
    with pytest.raises(NmtkitError, match=message):
        read(tmp_path, text, **options)


def test_an_external_entity_is_not_read(tmp_path):
    secret = write(tmp_path / "secret", ["mine"])
    text = tmx([("SECRET", "b")]).replace('"tmx14.dtd"', f'"x" [<!ENTITY e SYSTEM "{secret.as_uri()}">]')
    with pytest.raises(NmtkitError, match="entity"):
        read(tmp_path, text.replace("SECRET", "&e;"))


def test_a_name_that_contradicts_the_languages_is_questioned(tmp_path):
    with pytest.raises(NmtkitError, match="--columns 2 1"):
        read(tmp_path, SAVED_AS["tsv"], "news.en-fr.tsv", languages=["fr", "en"])


def test_a_bitext_prepares_as_two_files_do(tmp_path):
    sides = [
        write(tmp_path / name, side) for name, side in zip(("c.en", "c.fr"), zip(*PAIRS, strict=True), strict=True)
    ]
    run("preprocess", "--train", *sides, "--valid", *sides, "--out", tmp_path / "two")
    (tmp_path / "memory.gz").write_bytes(gzip.compress(SAVED_AS["tmx"].encode()))
    valid = write(tmp_path / "valid.csv", [table([("French", "English"), *SWAPPED])])
    run("preprocess", "--train-bitext", tmp_path / "memory.gz", "--valid-bitext", valid, "--out", tmp_path / "one")
    assert contents(tmp_path / "one") == contents(tmp_path / "two")
    assert "Swap them" in refusal("preprocess", "--train", *sides, "--valid", *sides[::-1], cwd=tmp_path)


def test_sgml_keeps_bare_marks_and_holds_several_references(tmp_path):
    first, second = ["AT&T &copy a<b and <i>", "x &amp; y &#233;"], ["one", "two"]
    found = Segments(TextFile(write(tmp_path / "refs", [sgml("refset", first, second)])), "ref").all()
    assert [each.lines for each in found] == [[first[0], "x & y é"], second]
    with pytest.raises(NmtkitError, match="ends before"):
        list(Segments(TextFile(write(tmp_path / "cut", [sgml("srcset", first)[:-30]])), "src"))


def test_translate_and_score_read_wmt_files_even_from_a_pipe(model, tmp_path):
    sources, targets = zip(*PAIRS[:12], strict=True)
    output = run("translate", "--model", model, stdin=as_text(sources)).stdout
    both = write(tmp_path / "test.xml", [wmt_xml(PAIRS[:12], [("mine", lines_of(output)), ("best", targets)])])
    assert run("translate", "--model", model, stdin=sgml("srcset", sources)).stdout == output
    assert run("translate", "--model", model, both).stdout == output
    expected = run("score", "--ref", write(tmp_path / "plain", targets), "--score-only", stdin=output).stdout
    reference = write(tmp_path / "ref.sgm", [sgml("refset", targets)])
    assert run("score", "--ref", reference, "--score-only", stdin=sgml("tstset", lines_of(output))).stdout == expected
    assert run("score", "--ref", both, both, "--score-only").stdout == f"{expected}100.00\n"


def memory(source_language, *units):
    variants = (
        "".join(f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in unit.items()) for unit in units
    )
    body = as_text(f"<tu>{each}</tu>" for each in variants)
    return f'<tmx><header srclang="{source_language}"/><body>{body}</body></tmx>'


@pytest.mark.parametrize("options", [{}, {"languages": ["en", "fr"]}, {"columns": ["en", "fr"]}])
@pytest.mark.parametrize("usual", [1, 300])
def test_a_language_covers_its_regions_anywhere_in_a_tmx_file(tmp_path, options, usual):
    units = [{"fr-FR": f"chien {n}", "en-US": f"dog {n}"} for n in range(usual)]
    text = memory("en", *units, {"fr-CA": "chat", "en-GB": "cat"}, {"EN": "man", "fr": "homme"})
    assert read(tmp_path, text, **options)[usual - 1 :] == [
        (f"dog {usual - 1}", f"chien {usual - 1}"),
        ("cat", "chat"),
        ("man", "homme"),
    ]
    assert [source for source, _ in read(tmp_path, text, columns=["en-US", "fr"])[usual:]] == ["", ""]


def test_two_regions_of_one_language_keep_their_direction(tmp_path):
    train = write(tmp_path / "train", [memory("en-US", {"en-GB": "A colour.", "en-US": "A color."})])
    valid = write(tmp_path / "valid", [memory("en-GB", {"en-GB": "A centre.", "en-US": "A center."})])
    run("preprocess", "--train-bitext", train, "--valid-bitext", valid, cwd=tmp_path)
    assert (tmp_path / "prepared/valid.source.txt").read_text() == "A center.\n"
    assert read(tmp_path, train.read_text(), languages=["en", "en"]) == [("A color.", "A colour.")]


@pytest.mark.parametrize(
    ("segment", "text"),
    [
        ("runs<ph>&lt;br/&gt;</ph>on", "runs on"),
        ("Stop.<ph/><ph/>Go (<ph/>now<ph/>).", "Stop. Go (now)."),
        ("<bpt>&lt;b&gt;</bpt>B<ept>&lt;/b&gt;</ept>old", "Bold"),
        ("one<ept>&lt;/li&gt;</ept><bpt>&lt;li&gt;</bpt>two", "one two"),
    ],
)
def test_a_code_in_a_tmx_segment_neither_joins_nor_splits_words(tmp_path, segment, text):
    assert read(tmp_path, memory("en", {"en": segment, "fr": "mot"})) == [(text, "mot")]


def test_a_tmx_file_is_read_in_its_declared_encoding(tmp_path):
    text = '<?xml version="1.0" encoding="windows-1252"?>' + memory("en", {"en": "heart", "fr": "cœur"})
    assert read(tmp_path, text, encoding="cp1252") == [("heart", "cœur")]


def test_every_command_reads_wmt_files_as_their_lines(model, tmp_path):
    sources, targets = zip(*PAIRS[:12], strict=True)
    nbest = as_text(
        f"{n} ||| {text} ||| F= {k} ||| {k}"
        for n, line in enumerate(targets)
        for k, text in enumerate([line, "un mot"])
    )
    plain = write(tmp_path / "source", sources), write(tmp_path / "target", targets)
    marked = write(tmp_path / "src", [sgml("srcset", sources)]), write(tmp_path / "xml", [wmt_xml(PAIRS[:12])])

    def results(source, target):
        commands = [
            ["rescore", "--model", model, "--source", source],
            ["rescore", "--model", model, "--source", source, "--target", target],
            ["tune", "--ref", target],
            ["rerank", "--oracle", "--ref", target],
        ]
        return [run(*command, stdin=nbest).stdout for command in commands]

    assert results(*marked) == results(*plain)


@pytest.mark.parametrize(
    "prologue", ["", '<?xml version="1.0"?>\n<!DOCTYPE mteval\n SYSTEM "a.dtd">\n<!-- a\nb -->\n\n']
)
def test_sgml_that_arrives_line_by_line_gives_only_its_segments(monkeypatch, prologue):
    def slowly(text):
        monkeypatch.setattr(TextFile, "windows", lambda *_: ([line] for line in text.split("\n")))
        return [line for window in Segments(TextFile("-"), "src").windows(10) for line in window]

    assert slowly(prologue + sgml("srcset", ["a", "b"])) == ["a", "b"]
    assert slowly(f"\n{prologue}text") == f"\n{prologue}text".split("\n")
    with pytest.raises(NmtkitError, match="after blank lines"):
        slowly("\n" + sgml("srcset", ["a", "b"]))


def test_an_unclosed_segment_is_placed(tmp_path):
    text = sgml("srcset", ["a", "b", "c"]).replace("b </seg>", "b")
    with pytest.raises(NmtkitError, match="line 4: a <seg> is not closed"):
        list(Segments(TextFile(write(tmp_path / "cut", [text])), "src"))


def test_wmt_xml_lines_up_with_sacrebleus_reading(tmp_path):
    def document(name, *sides, suite=""):
        parts = (
            f"<{tag} {attributes}><p>{''.join(f'<seg id={n!r}>{name} {tag} {n}</seg>' for n in ids)}</p></{tag}>"
            for tag, attributes, ids in sides
        )
        return f'<doc id="{name}" origlang="en" {suite}>{"".join(parts)}</doc>'

    source, first, second = ("src", 'lang="en"'), *(("ref", f'lang="fr" translator="{name}"') for name in "AB")
    documents = [
        document("suite", (*source, "1"), (*first, "1"), suite='testsuite="x"'),
        document("disordered", (*source, ["10", "2", "1"]), (*first, ["1", "2", "10"]), (*second, "2")),
        document("untranslated", (*source, "12")),
        document("partly", (*source, "12"), (*first, "2"), (*second, "2")),
    ]
    path = write(tmp_path / "test.xml", ["<dataset>", *documents, "</dataset>"])
    theirs = WMTXMLDataset._unwrap_wmt21_or_later(str(path))
    ours = [side.lines for role in ("src", "ref") for side in Segments(TextFile(path), role).all()]
    assert ours == [theirs["src"], theirs["ref:A"], theirs["ref:B"]]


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
