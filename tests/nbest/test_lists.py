import random
import re

import pytest
from helpers import EXACT, SMALL, as_text, lines_of, refusal, run, sample, sample_files, write
from hypothesis import given
from hypothesis import strategies as st
from sacremoses import MosesTokenizer

import nmtkit
from nmtkit.formats.lines import TextFile
from nmtkit.nbest.format import format_row, read_rows
from nmtkit.storage.prepared import PreparedData

SOURCES, TARGETS = sample("test.en", 2), sample("test.fr", 2)

LIST = [
    f"0 ||| {TARGETS[1]}  ||| LM0= -4.2 TranslationModel0= -1 -2 ||| -3.1",
    f"0 ||| {TARGETS[0]}  ||| LM0= -5 TranslationModel0= -1 -2e0 ||| -3.20 ||| 0-0 1-1",
    "1|||  ||| d= 0 -7.6 ||| -1",
    f"1 ||| {TARGETS[1]} |0-3| ||| LM0= -5 ||| -2",
]

RESCORED = [
    "0 ||| first ||| LM0= -1 TM0= -1 -9 NMT0= -9 ||| -1",
    "0 ||| second ||| LM0= -2 TM0= -9 -1 NMT0= -4 ||| -3",
    "0 ||| third ||| LM0= -3 TM0= -5 -5 NMT0= -1 ||| -9",
    "2 ||| tie |0-1| ||| LM0= -1 TM0= 0 0 NMT0= -1 ||| -1",
    "2 ||| later ||| LM0= -1 TM0= 0 0 NMT0= -1 ||| -1",
]


def neural_scores(rows, name="NMT0"):
    return list(map(float, re.findall(rf"{name}= (\S+)", rows)))


def test_rescore_adds_one_feature_and_rerank_uses_it(model, translator, tmp_path):
    command = "rescore", "--model", model, "--source", write(tmp_path / "source", SOURCES), *EXACT
    rescored = run(*command, stdin=as_text(LIST)).stdout
    assert re.sub(r" NMT0= \S+", "", rescored) == as_text(LIST)
    expected = translator.score([SOURCES[0]] * 2 + [SOURCES[1]] * 2, [TARGETS[1], TARGETS[0], "", TARGETS[1]])
    assert neural_scores(rescored) == pytest.approx(expected, abs=1e-3)
    assert lines_of(run("rerank", stdin=rescored).stdout) == TARGETS
    assert run(*command, stdin=rescored).stdout.count(" NMT1= ") == 4


def test_rescore_scores_line_pairs(model, translator, tmp_path):
    files = "--source", write(tmp_path / "source", SOURCES), "--target", write(tmp_path / "target", TARGETS)
    scores = list(map(float, lines_of(run("rescore", "--model", model, *files, *EXACT).stdout)))
    assert scores == pytest.approx(translator.score(SOURCES, TARGETS), abs=1e-3)


@pytest.mark.parametrize(
    ("lines", "message"), [(1, "line 3: id 1 is past the end"), (9, "source, line 3: standard input has no rows")]
)
def test_rescore_refuses_the_wrong_source(model, tmp_path, lines, message):
    source = write(tmp_path / "source", sample("test.en", lines))
    assert message in refusal("rescore", "--model", model, "--source", source, stdin=as_text(LIST))


def test_a_tokenised_lowercased_list_scores_as_its_raw_form(model, translator, tmp_path):
    sources, targets = sample("test.en", 20), sample("test.fr", 20)
    tokenised = [MosesTokenizer("fr").tokenize(line.lower(), return_str=True) for line in targets]
    assert "&apos;" in "".join(tokenised)
    source = write(tmp_path / "source", [MosesTokenizer("en").tokenize(line, return_str=True) for line in sources])
    nbest = as_text(f"{number} ||| {line} ||| LM0= -1 ||| -1" for number, line in enumerate(tokenised))
    command = "rescore", "--model", model, "--source", source, *EXACT
    done = run(*command, stdin=nbest)
    assert neural_scores(done.stdout) == pytest.approx(translator.score(sources, targets), abs=1e-3)
    assert "hypotheses: taken as tokenised, escaped, lowercased" in done.stderr
    assert "source: taken as tokenised" in done.stderr
    assert sum(neural_scores(run(*command, "--as-is", stdin=nbest).stdout)) < sum(neural_scores(done.stdout)) - 100


def test_a_swapped_right_to_left_model_translates_and_rescores(tmp_path):
    run("preprocess", "--train", *sample_files("train")[::-1], "--reverse-target", cwd=tmp_path)
    run("train", "--steps", 150, *SMALL, *EXACT, cwd=tmp_path)
    backwards = nmtkit.load(tmp_path / "model", precision="fp32", device="cpu")
    english, french = sample("test.en", 20), sample("test.fr", 20)
    assert nmtkit.score(backwards.translate(french), english).score > 50
    assert backwards.processor.target.decode(PreparedData.load(tmp_path / "prepared").target[0][:1]) == "."
    found = [best[0] for best in backwards.nbest(french, 1)]
    forced = backwards.score(french, [each.text for each in found])
    assert [each.log_prob for each in found] == pytest.approx(forced, abs=1e-3)
    nbest = as_text(f"{number} ||| {line} ||| NMT0= -1 ||| -1" for number, line in enumerate(french))
    done = run("rescore", "--swap", "--source", write(tmp_path / "source", english), *EXACT, stdin=nbest, cwd=tmp_path)
    assert neural_scores(done.stdout, "NMT1") == pytest.approx(backwards.score(french, english), abs=1e-3)


@pytest.mark.parametrize(
    ("form", "features", "total"),
    [
        ("0 ||| a b  ||| LM0= -4.2 TM0= -1 -2{ NMT0= -7.0000} ||| -3.1", {"LM0": [-4.2], "TM0": [-1, -2]}, -3.1),
        ("0||| a b ||| d: 0 -7.6 lm: -41.3{ NMT0: -7.0000} ||| -14.6", {"d": [0, -7.6], "lm": [-41.3]}, -14.6),
        ("0 ||| a |0-1| b |2-2| ||| d= 0{ NMT0= -7.0000} ||| -1 ||| 0-1=0 2=1 ||| 0-0 2-1", {"d": [0]}, -1),
        ("0 ||| a b ||| LM0= -1 pp_a=~b= 1{ NMT0= -7.0000}", {"LM0": [-1], "pp_a=~b": [1]}, 0),
        ("0 ||| a b ||| LM0= -1{ NMT0= -7.0000} ||| 0-0 1-1", {"LM0": [-1]}, 0),
        ("0 ||| a b ||| Glue=1 lm_0=-2e1{ NMT0=-7.0000} ||| -5", {"Glue": [1], "lm_0": [-20]}, -5),
        ("0 ||| a b ||| -1.5 -2{ NMT0= -7.0000} ||| -5", {"Unlabelled": [-1.5, -2]}, -5),
        ("0 ||| a b ||| 0-0 1-1 ||| F0=-3.2{ NMT0=-7.0000} ||| -1.6", {"F0": [-3.2]}, -1.6),
        ("0 ||| a b ||| 0.9,0.1 1e-05,1 ||| WordScores= -1 -2 ||| F0= -3{ NMT0= -7.0000} ||| -3", {"F0": [-3]}, -3),
        ("0 ||| a b |||  ||| F0= -3{ NMT0= -7.0000} ||| -3", {"F0": [-3]}, -3),
        ("0 ||| a b ||| -3.2{ NMT0= -7.0000}", {"Unlabelled": [-3.2]}, -3.2),
        ("0 ||| a|DET|a b|N|b |0-1| ||| d= 0{ NMT0= -7.0000} ||| -1", {"d": [0]}, -1),
        (
            "0 ||| a |0-0,wa=0-0 ,total=-3.2, LM0= -1 | b |1-1,wa=,total=1, d= 0| ||| d= 0{ NMT0= -7.0000} ||| -1",
            {"d": [0]},
            -1,
        ),
        ("0 ||| a b ||| 3.2{ NMT0= -7.0000}", {"Unlabelled": [3.2]}, -3.2),
    ],
)
def test_every_dialect_is_read_and_written_in_its_own_way(tmp_path, form, features, total):
    def read(line):
        (row,) = read_rows(TextFile(write(tmp_path / "list", [line])))
        return row

    row = read(re.sub("{.*}", "", form))
    assert (row.sentence, row.hypothesis, row.features, row.total) == (0, "a b", features, total)
    assert row.with_feature("NMT0", -7) == re.sub("[{}]", "", form)
    rescored, reranked = read(row.with_feature("NMT0", -7)), read(row.with_total(2.5))
    assert (rescored.features, rescored.total) == (features | {"NMT0": [-7]}, total)
    assert (reranked.features, reranked.total) == (features, 2.5)


def test_rerank_can_print_the_whole_list_sorted_anew():
    rows = lines_of(run("rerank", "--nbest", stdin=as_text(RESCORED)).stdout)
    order = [(1, -3.5), (0, -5), (2, -5), (3, -1), (4, -1)]
    assert rows == [f"{RESCORED[row].rpartition(' ')[0]} {total}" for row, total in order]
    assert "line 6: id 0 comes again" in run("rerank", "--nbest", stdin=as_text(RESCORED * 2), status=1).stderr


@pytest.mark.parametrize(
    ("weights", "best"),
    [
        (None, "second"),
        (["NMT0= 1"], "third"),
        (["# tuned", "", "LM0= 0", "TM0= 1 0.1"], "first"),
        (["TM0= 0.1 1", "UnknownWordPenalty0= 1"], "second"),
        (["Total= -1"], "third"),
        (["# cdec's", "LM0 0.1", "NMT0\t1e0"], "third"),
        (["[distortion-limit]", "6", "[feature]", "KENLM name=LM0 path=/lm", "[weight]", "TM0= 0.1 1"], "second"),
    ],
)
def test_rerank_gives_a_line_for_each_sentence(tmp_path, weights, best):
    options = ["--weights", write(tmp_path / "weights", weights)] if weights else []
    assert lines_of(run("rerank", *options, stdin=as_text(RESCORED)).stdout) == [best, "", "tie"]


def test_an_old_moses_ini_gives_weights(tmp_path):
    ini = write(tmp_path / "moses.ini", ["[ttable-limit]", "20", "[weight-t]", "0.1", "1", "[weight-w]", "-1"])
    nbest = "0 ||| first ||| tm: -1 -9 w: -1 ||| -1\n0 ||| second ||| tm: -9 -1 w: -1 ||| -2\n"
    assert run("rerank", "--weights", ini, stdin=nbest).stdout == "second\n"


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (["TM0= 1"], "TM0 has 2 values"),
        (["LM0= 1", "TM0= 0,5 1"], "weights, line 2"),
        (["LM0= 1", "LM0= 2"], "given twice"),
        (["LM0= 1", "NMT1= 1"], "lacks NMT1"),
        (["Other0= 1"], "weights no feature"),
        ([], "is empty"),
    ],
)
def test_bad_weights_are_refused(tmp_path, weights, message):
    assert message in refusal("rerank", "--weights", write(tmp_path / "weights", weights), stdin=as_text(RESCORED))


@pytest.mark.parametrize(
    "row",
    [
        "just text",
        "x ||| a ||| LM0= 1 ||| 1",
        "-1 ||| a ||| LM0= 1 ||| 1",
        "0 ||| a ||| LM0= one ||| 1",
        "0 ||| a ||| LM0= ||| 1",
        "0 ||| a ||| LM0= 1 ||| nan",
        "0 ||| a ||| b ||| LM0= 1 ||| 1",
        "0 ||| a ||| LM0= 1",
        "0 ||| a ||| LM0= 1 ||| 1,5x",
        "0 ||| a ||| LM0= inf ||| 1",
        "99999999999 ||| a ||| LM0= 1 ||| 1",
    ],
)
def test_a_malformed_row_is_placed(row):
    assert "standard input, line 2: " in refusal("rerank", stdin=as_text([RESCORED[0], row]))


@given(
    st.lists(
        st.sampled_from(["|", "|||", "|0-1|", "|0-1,wa=", "a@@ ", "▁", " ", "a", "&amp;", "LM0="]), max_size=8
    ).map("".join)
)
def test_any_text_stays_text_in_a_row(tmp_path_factory, text):
    (row,) = read_rows(TextFile(write(tmp_path_factory.getbasetemp() / "row", [format_row(3, text, -2, -1)])))
    assert (row.sentence, row.hypothesis, row.total) == (3, text.strip(), -1)


MARKED = {
    "subword-nmt": lambda line: re.sub(r"(?<=\w{3})(?=\w{3})", "@@ ", line),
    "sentencepiece": lambda line: "▁" + re.sub(r"(?<=\w{3})(?=\w{3})", " ", line.replace(" ", " ▁")),
    "factors": lambda line: " ".join(f"{word}|X|y" for word in line.split()),
}


@pytest.mark.parametrize("form", MARKED)
def test_subword_marks_and_factors_are_not_text(model, tmp_path, form):
    sources, targets = sample("test.en", 6), sample("test.fr", 7)

    def results(mark):
        nbest = as_text(
            f"{n} ||| {mark(targets[n + k])} ||| F0= -{2 - k} ||| -{2 - k}" for n in range(6) for k in (0, 1)
        )
        source, reference = write(tmp_path / "src", map(mark, sources)), write(tmp_path / "ref", map(mark, targets[:6]))
        rescored = run("rescore", "--model", model, "--source", source, *EXACT, stdin=nbest).stdout
        assert re.sub(r" NMT0= \S+", "", rescored) == nbest
        commands = ["rerank"], ["rerank", "--oracle", "--ref", reference], ["tune", "--ref", reference]
        return neural_scores(rescored), [run(*command, stdin=rescored).stdout for command in commands]

    assert results(MARKED[form]) == results(str)


def test_scores_of_both_signs_with_no_total_are_in_doubt():
    assert "line 2: scores of both signs" in refusal("rerank", stdin="0 ||| a ||| 1\n0 ||| b ||| -1\n")


@pytest.mark.parametrize(
    "form",
    [
        "LogProb0= {own} NMT0= {added} ||| {per_word}",
        "F0= {own} NMT0= {added} ||| {per_word}",
        "F0= {own} NMT0= {added} ||| {own}",
        "{per_word} NMT0= {added}",
        "{own} NMT0= {added}",
    ],
)
def test_both_models_count_alike_whether_or_not_totals_are_per_word(form):
    chance, lines, best = random.Random(0), [], []
    for number in range(100):
        rows = [(f"row{n}" + " word" * 10, -chance.uniform(8, 16), -chance.uniform(8, 16)) for n in range(5)]
        lines += [f"{number} ||| {text} ||| {form.format(own=a, added=b, per_word=a / 12)}" for text, a, b in rows]
        best.append(max(rows, key=lambda row: row[1] + row[2])[0])
    assert lines_of(run("rerank", stdin=as_text(lines)).stdout) == best


def test_an_empty_row_wins_only_alone():
    nbest = [
        "0 |||  ||| LM0= -1 NMT0= -9 ||| -1",
        "0 ||| a b ||| LM0= -5 NMT0= -30 ||| -2",
        "1 |||  ||| NMT0= -9 ||| -1",
    ]
    assert run("rerank", stdin=as_text(nbest)).stdout == "a b\n\n"
