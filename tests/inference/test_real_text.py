import json
import random
import re
from collections import Counter

import pytest
from helpers import EXACT, STORED, as_text, lines_of, refusal, run, sample, train_here, write

import nmtkit
from nmtkit.inference import repair
from nmtkit.text.pipeline import TextPipeline
from nmtkit.text.processor import TextProcessor

SOURCES = [line for line in sample("test.en", 50) if line.endswith(".")]


@pytest.fixture(scope="module")
def clean(translator):
    return translator.translate(SOURCES)


def small(text):
    return text[0].lower() + text[1:]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (str.upper, str.upper),
        (str.title, str),
        (str.lower, small),
        (lambda line: line[:-1], lambda text: text[:-1]),
        (lambda line: f"{line[:-1]}...", lambda text: f"{text[:-1]}..."),
        (lambda line: f"{line[:-1]}…", lambda text: f"{text[:-1]}…"),
        (lambda line: f"{line[:-1]}: 😀", lambda text: f"{text[:-1]}: 😀"),
        *((frame.format, frame.format) for frame in ["1. {}", "\t  - [x] {}", "## {}", "> {}", "(a) {}", "<p>{}</p>"]),
        *((frame.format, frame.format) for frame in ['"{}"', "({})", "**{}**", "| {} | 3 |", "<li><b>{}</b></li>"]),
    ],
)
def test_case_endings_and_layout_carry_over(translator, clean, written, expected):
    assert translator.translate(map(written, SOURCES)) == list(map(expected, clean))


def test_a_shouted_word_is_shouted_in_translation(translator):
    (plain,), (shouted,) = (translator.translate([f"The small {dog} finds a book."]) for dog in ("dog", "DOG"))
    assert shouted == plain.replace("chien", "CHIEN") != plain


def test_lines_with_no_words_pass_through(translator):
    lines = ["100", "!", "---", "  * * *", "12:30  %s", "<br/>", "1.", "https://example.org", "." * 100_000]
    assert translator.translate(lines) == lines


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("A dog finds a book.", "25 cats hide the key."),
        ("a dog finds a book.", "a cat hides the key."),
        ("The dog finds the book 5.", "Two cats hide the key."),
        ("<b>The dog finds a book.", "The cat</b> hides the key."),
    ],
)
def test_no_sentence_is_lost(translator, first, second):
    (text,) = translator.translate([f"{first} {second}"])
    assert re.search(r"chien .*livre.*\. .*chat.* clé", text)


def test_a_missed_boundary_loses_nothing(translator):
    line = "The dog finds the book B. Priya hides the key."
    assert re.search("chien.*livre.*Priya.*clé", translator.translate([line])[0])


def test_a_word_in_lower_case_goes_on_from_initials(prepared):
    (sentence,) = TextPipeline(TextProcessor.load(prepared)).read_line("The U.S. queen finds a book.")
    assert not sentence.halves


def test_a_model_that_has_learnt_joined_pairs_needs_no_splitting(prepared, model, tmp_path):
    settings = "model.width=64", "budget.steps=60", "augmentation.joined=0.5"
    train_here(prepared, tmp_path / "model", *settings, init_from=model)
    pairs = [f"{first} {second}" for first, second in zip(SOURCES[::2], SOURCES[1::2], strict=False)]
    objects = map(
        json.loads, lines_of(run("translate", "--no-split", "--json", stdin=as_text(pairs), cwd=tmp_path).stdout)
    )
    found = [(each["tokens"].count("</s>"), len(re.findall("[.!]", each["text"]))) for each in objects]
    assert Counter(found)[1, 2] >= 0.8 * len(pairs)


@pytest.mark.parametrize(
    "text", ["%s", "{name}", "https://example.org/a?b=1", "me@example.org", "config.yaml", "`ls -l`", "Kowalski"]
)
def test_a_placeholder_takes_its_words_place(translator, text):
    (found,) = translator.details([f"The queen finds the {text} in the garden."], 1)
    assert re.fullmatch(rf"La reine trouve (le |la |les |l'){re.escape(text)} dans le jardin\.", found.text)
    assert found.inserted == []


def test_numbers_keep_their_digits(translator):
    numbers = [str(number) for number in range(13, 2000, 97)]
    found = translator.translate(f"The queen finds {number} books." for number in numbers)
    # The small model's grammar slips now and then, in lines that depend on the processor.
    assert [re.findall(r"trouve (\d+) ", line) for line in found] == [[number] for number in numbers]
    assert "5pm" in translator.translate(["The queen finds a book at 5pm."])[0]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("The <b>queen</b> finds a book.", "La <b>reine</b> trouve un livre."),
        ("The queen finds a **black** book.", "La reine trouve un livre **noir**."),
        ('The queen finds a "book".', 'La reine trouve un "livre".'),
        ("The [queen](https://example.org) finds a book.", "La [reine](https://example.org) trouve un livre."),
        ('The queen finds a <a x="1">red <i>key</i></a>.', 'La reine trouve une <a x="1"><i>clé</i> rouge</a>.'),
    ],
)
def test_tags_enclose_the_translation_of_what_they_enclosed(translator, line, expected):
    assert translator.translate([line]) == [expected]


def test_protected_text_comes_through(model):
    arguments = "translate", "--model", model, *EXACT, "--protect"
    assert "red book" in run(*arguments, r"red \w+", stdin="The queen finds the red book.\n").stdout
    assert "not a regular expression" in refusal(*arguments, "(", stdin="A dog.\n")


def test_a_score_tells_one_placeholder_from_another(translator):
    targets = ["Priya trouve Kowalski.", "Kowalski trouve Priya.", "Priya trouve Priya."]
    right, *wrong = translator.score(["Priya finds Kowalski."] * 3, targets)
    assert right > max(wrong) + 1


@pytest.mark.parametrize("line", ["THE QUEEN FINDS 25 BOOKS", "the queen finds <b>a</b> %s", "The queen finds a book:"])
def test_the_search_score_is_the_forced_score_of_the_restored_text(translator, line):
    ((best,),) = translator.nbest([line], 1)
    assert translator.score([line], [best.text]) == pytest.approx([best.log_prob], abs=1e-3)


def test_a_word_alone_gives_a_word(translator):
    words = {"queen": "reine", "book": "livre", "rabbit": "lapin", "garden": "jardin", "Shirt": "Chemise"}
    assert translator.translate(words) == list(words.values())


def test_a_glossary_term_replaces_the_usual_word(translator):
    lines = [line for line in sample("test.en") if re.search(r"\b(dog|book)\b", line)]
    found = translator.translate(lines, terms={"dog": "toutou", "book": "bouquin"})
    assert not any(re.search(r"\b(chien|livre)\b", text) for text in found)
    (text,) = translator.translate(["The queen finds a book."], terms={"book": "bouquin"})
    assert re.fullmatch(r"La reine trouve une? bouquin\.", text)


def test_no_translation_loops_or_is_cut_in_silence(prepared, tmp_path):
    train_here(prepared, tmp_path / "model", "budget.steps=12")  # so little that it would say one word for ever
    done = run("translate", "--beam", 1, stdin=as_text(SOURCES), cwd=tmp_path)
    assert not re.search(r"(?<!\S)(\S+(?: \S+){0,3})(?: \1){2}(?!\S)", done.stdout)
    cut = run("translate", "--max-length", 2, "--quiet", stdin=as_text(["", SOURCES[0]]), cwd=tmp_path)
    assert "line 2: the translation reached the length limit" in cut.stderr


def test_a_sentence_longer_than_those_of_training_is_cut_at_a_pause(translator):
    clauses = [small(line[:-1]) for line in SOURCES if "," not in line][:4]
    (text,) = translator.translate([", ".join(clauses)])
    assert nmtkit.score([text], [", ".join(translator.translate(clauses))]).score > 80


def shown(pipeline, line):
    parts = pipeline.read_line(line)
    return [slot.placeholder.text for part in parts for slot in part.slots]


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("Priya finds a book in Bangalore.", ["Priya", "Bangalore"]),
        ("The dog likes Jean-Pierre O'Brien and NATO.", ["Jean-Pierre O'Brien", "NATO"]),
        ("The dog likes Mr. Baker.", ["Mr. Baker"]),
        ("Yesterday the dog finds a book.", []),
        ("Students find a Book.", []),
        ("Dancers Bring Flowers", []),
    ],
)
def test_names_are_hidden_and_ordinary_words_are_not(prepared, line, names):
    assert shown(TextPipeline(TextProcessor.load(prepared), numbered=True), line) == names


def test_preprocess_says_what_it_decided_about_names(tmp_path):
    cyrillic = [
        line.translate(str.maketrans("abcdefghilmnoprstu", "абцдефгхилмнопрсту")) for line in sample("train.fr", 200)
    ]
    source = write(tmp_path / "c.en", sample("train.en", 200))
    for target, option, copies in (
        (sample("train.fr", 200), (), True),
        (sample("train.fr", 200), ("--no-copy-names",), False),
        (cyrillic, (), False),
        (cyrillic, ("--copy-names",), True),
    ):
        done = run("preprocess", "--train", source, write(tmp_path / "c.xx", target), *option, "--force", cwd=tmp_path)
        assert ("will be copied unchanged" in done.stderr) == copies
        assert (
            shown(TextPipeline(TextProcessor.load(tmp_path / "prepared")), "The dog finds Adele.") == ["Adele"] * copies
        )


def test_a_language_that_capitalises_nouns_keeps_them_for_the_model(tmp_path):
    nouns = re.compile(
        r"\b(?:dog|cat|girl|boy|baker|doctor|queen|goat|student|dancer|book|car|ball|chair|key|garden)s?\b"
    )
    source = write(tmp_path / "c.src", [nouns.sub(lambda noun: noun[0].title(), line) for line in sample("train.en")])
    nmtkit.prepare((source, write(tmp_path / "c.tgt", sample("train.fr"))), out=tmp_path / "prepared")
    assert shown(
        TextPipeline(TextProcessor.load(tmp_path / "prepared")), "The Dog finds a Gardenflower for Priya."
    ) == ["Priya"]


def test_a_corpus_of_digits_still_reaches_the_model(tmp_path):
    chance = random.Random(0)
    lines = [" ".join(chance.choices("0123456789", k=4)) for _ in range(50)]
    nmtkit.prepare(
        write(tmp_path / "c.tsv", [f"x {n}\t{line}\t{line[::-1]}" for n, line in enumerate(lines)]),
        columns=("2", "3"),
        out=tmp_path / "p",
    )
    (sentence,) = TextPipeline(TextProcessor.load(tmp_path / "p")).read_line("1 2 3 4")
    assert (len(sentence.ids), sentence.verbatim) == (4, None)


@pytest.mark.parametrize("name", ["format-1/attentive", "format-1/plain", "format-2/bahdanau"])
def test_a_stored_model_gains_what_needs_no_training(name):
    lines = ["  - THE <b>DOG</b> FINDS %s AND %d BOOKS", "---"]
    text, rule = nmtkit.load(STORED / name).translate(lines)
    assert re.fullmatch(r"  - [^a-z]*", re.sub("</?b>|%[sd]", "", text))
    assert (re.findall("</?b>", text), re.findall("%[sd]", text), rule) == (["<b>", "</b>"], ["%s", "%d"], "---")


def test_a_second_search_places_what_the_first_left_out(translator, monkeypatch):
    lines = [line.replace(".", " 45 %s.").replace(" ", " {a} x.yaml ", 1) for line in SOURCES]
    searched = translator.details(lines, 1)
    monkeypatch.setattr(repair._Repair, "_place_missing_placeholders", lambda *_: None)
    first = translator.details(lines, 1)
    assert sum(bool(each.inserted) for each in searched) < sum(bool(each.inserted) for each in first)
    assert all(each.text.count(text) == 1 for each in searched for text in ("{a}", "x.yaml", "45", "%s"))
