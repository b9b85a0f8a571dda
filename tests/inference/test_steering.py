import json
import math
import random
import re
from collections import Counter

import pytest
from helpers import EXACT, as_text, lines_of, refusal, run, sample, train_here, write

import nmtkit
from nmtkit.text.glossary import Glossary

SOURCES, TARGETS = sample("test.en", 40), sample("test.fr", 40)


def holds(text, term):
    return bool(re.search(rf"(?<!\w){re.escape(term)}(?!\w)", text))


def test_samples_follow_the_seed_and_the_line_number_alone(model, translator):
    lines, options = SOURCES[:1] * 20, {"sample": True, "temperature": 1.5, "seed": 3}
    drawn = translator.translate(lines, **options)
    assert len(set(drawn)) > 10
    assert translator.translate(lines[5:], first_line=5, batch_size=2, **options) == drawn[5:]
    assert translator.translate(lines, **options | {"seed": None}) != drawn
    arguments = "--model", model, "--sample", "--temperature", 1.5, "--seed", 3, *EXACT
    assert lines_of(run("translate", *arguments, stdin=as_text(lines)).stdout) == drawn
    assert translator.translate(SOURCES, sample=True, top_k=1) == translator.translate(SOURCES, beam=1)
    assert "--sample" in run("translate", "--model", model, "--top-k", 3, status=2).stderr


def test_a_translation_is_sampled_as_often_as_its_score_says(translator):
    samples, blank = translator.nbest([SOURCES[0], ""], 400, sample=True, seed=1)
    ((commonest, times),) = Counter((each.text, round(each.log_prob, 3)) for each in samples).most_common(1)
    assert times / 400 == pytest.approx(math.exp(commonest[1]), abs=0.07)
    assert len(blank) == 1


def test_a_prefix_begins_each_translation(model, translator, tmp_path):
    prefixes = [" ".join(line.split()[:3]) for line in TARGETS[::-1]]
    prefixes[:5] = "", "Привет, 北京", "L'", "Oui. Dix", "x " * 80 + "x"
    sources = [*SOURCES[:3], f"{SOURCES[3]} {SOURCES[4]}", *SOURCES[4:]]
    arguments = "translate", "--model", model, *EXACT, "--prefix", write(tmp_path / "prefixes", prefixes)
    found = lines_of(run(*arguments, stdin=as_text(sources)).stdout)
    assert found[0] == translator.translate(sources[:1])[0]
    assert not found[2].startswith("L' ")
    for text, prefix in zip(found, prefixes, strict=True):
        assert text.startswith(prefix)
    assert "40 lines, and standard input more" in refusal(*arguments, stdin=as_text(sources * 2))


def test_the_models_own_prefix_changes_nothing(translator):
    free = translator.nbest(SOURCES, 1, beam=1)
    forced = translator.nbest(SOURCES, 1, beam=1, prefixes=[best.text.split()[0] for (best,) in free])
    assert [best.text for (best,) in forced] == [best.text for (best,) in free]
    assert [best.log_prob for (best,) in forced] == pytest.approx([best.log_prob for (best,) in free], abs=1e-4)


def test_terms_match_whole_words_longest_first():
    glossary = Glossary({"dog": "a", "hot dog": "b", "US": "c", "don't": "d", "北京": "e", "C++": "f"})
    found = glossary.find("Dog, dogs, a hot dog, us and US don’t 在北京的 C++.")
    assert [each.target for each in found] == ["a", "b", "c", "d", "e", "f"]


@pytest.mark.parametrize("options", [{}, {"beam": 1}, {"max_length": 3}, {"sample": True}, {"prefixes": ["Le"] * 41}])
def test_every_term_appears_and_other_lines_stay(translator, options):
    terms = {"dog": "toutou", "black": "d'un noir profond", "cat": "Кот №1", "the red": "Zorro", "queen": "reine"}
    terms |= {"Zorbląx Ünit": "unité", "ten": "dix dix", "book": "livre", "books": "livre d'or"}
    lines = [*SOURCES, "The dog and the black cat find a Zorbląx Ünit."]
    found = translator.translate(lines, terms=terms, seed=1, **options)
    wanted = [[each.target for each in Glossary(terms).find(line)] for line in lines]
    assert sum(map(len, wanted)) > 15
    for text, free, targets in zip(found, translator.translate(lines, seed=1, **options), wanted, strict=True):
        assert all(holds(text, target) for target in targets)
        assert targets or text == free


def test_the_model_places_terms_itself(translator):
    lines = [line for line in sample("test.en") if re.search(r" (dog|cat)\b", line)]
    found = translator.details(lines, 1, terms={"dog": "toutou", "cat": "minou"})
    placed = [each for each in found if not each.inserted and not re.search(r"\b(chien|chat)\b", each.text)]
    assert len(placed) > 0.8 * len(lines) > 5


def test_an_unlikely_term_does_not_pad_the_translation(translator):
    lines = [line for line in sample("test.en") if " dog" in line or " cat" in line]
    free, forced = (translator.translate(lines, terms=terms) for terms in (None, {"dog": "toutou", "cat": "minou"}))
    assert sum(len(text.split()) for text in forced) < sum(len(text.split()) + 2 for text in free)


def test_a_glossary_file_serves_lists_too(model, tmp_path):
    glossary = write(tmp_path / "terms.tsv", ["French\tEnglish", "toutou\tdog", "", "minou\tcat"])
    arguments = "translate", "--model", model, "--terms", glossary
    rows = lines_of(run(*arguments, "--nbest", 4, stdin="The dog finds a cat.\n").stdout)
    assert [holds(row, "toutou") and holds(row, "minou") for row in rows] == [True] * 4
    write(glossary, ["dog\ttoutou", "dog\tchien"])
    assert "'dog' is both 'toutou' and 'chien'" in refusal(*arguments)


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("A sign says Привет", ["Привет"]),
        ("The dog 👩‍👩‍👧 finds 北京, Łódź and Привет мир.", ["👩‍👩‍👧", "北京", "Łódź", "Привет мир"]),
        ("สวัสดีครับ!", ["สวัสดีครับ!"]),
        (
            "The cat likes ￭ (https://example.org/a?b=1), me@example.org.",
            ["￭", "https://example.org/a?b=1", "me@example.org"],
        ),
    ],
)
def test_unseen_characters_come_through_once(translator, line, kept):
    for translation in translator.nbest([line], 3)[0]:
        assert [translation.text.count(text) for text in kept] == [1] * len(kept)


def test_typographic_marks_read_as_the_plain_ones_that_training_saw(tmp_path):
    files = write(tmp_path / "c.en", ["it's fine", "it isn't"]), write(tmp_path / "c.fr", ["c'est bon", "non"])
    nmtkit.prepare(files, valid=files, out=tmp_path / "prepared")
    train_here(tmp_path / "prepared", tmp_path / "model", "budget.steps=1")
    plain, typographic = nmtkit.load(tmp_path / "model").score(["it's fine", "it’s ﬁ\u00adne"], ["non"] * 2)
    assert plain == typographic


@pytest.mark.parametrize("merges", [200, 0])
def test_a_model_learns_to_put_new_names_in_their_places(tmp_path, merges):
    chance = random.Random(0)
    names = ["".join(chance.choices("bdklmnaeiou", k=6)).title() for _ in range(1800)]
    forms = [
        ("{0} sees the dog.", "Le chien est vu par {0}."),
        ("The cat helps {0}.", "{0} a l'aide du chat."),
        ("{0} likes {1}.", "{1} plaît à {0}."),
    ]
    pairs = [[side.format(*names[2 * n : 2 * n + 2]) for side in forms[n % 3]] for n in range(900)]
    options = {"bpe_merges": merges} | ({} if merges else {"vocab_size": (20, 20)})
    nmtkit.prepare(write(tmp_path / "c.en-fr.tsv", map("\t".join, pairs)), out=tmp_path / "prepared", **options)
    train_here(tmp_path / "prepared", tmp_path / "model", "budget.steps=120", "model.width=32")
    translator = nmtkit.load(tmp_path / "model", precision="fp32")
    sources, targets = ([form[side].format("Kaminbel", "Привет") for form in forms[:2]] for side in (0, 1))
    found = [best for (best,) in translator.nbest(sources, 1)]
    assert [best.text for best in found] == targets
    assert [best.log_prob for best in found] == pytest.approx(translator.score(sources, targets), abs=1e-3)


def test_json_tells_the_scores_and_alternatives(model, translator):
    lines = [*SOURCES[:5], "", f"{SOURCES[5]} {SOURCES[6]}", "Привет"]
    arguments = "translate", "--model", model, "--json", *EXACT
    objects = list(map(json.loads, lines_of(run(*arguments, stdin=as_text(lines)).stdout)))
    assert [each["text"] for each in objects] == translator.translate(lines)
    for each in objects:
        assert len(each["tokens"]) == len(each["token_scores"])
        assert sum(each["token_scores"]) == pytest.approx(each["log_prob"], abs=1e-3)
    assert len({each["text"] for each in [objects[0], *objects[0]["alternatives"]]}) == 5
    listed = json.loads(run(*arguments, "--nbest", 3, stdin=SOURCES[0]).stdout)
    assert [each["text"] for each in [listed, *listed["alternatives"]]] == [
        t.text for t in translator.nbest(SOURCES[:1], 3)[0]
    ]


def test_alignments_link_the_words_that_users_see(model, translator):
    lines = [*SOURCES, " ".join(SOURCES[:3]), "The dog finds Привет мир today."]
    *rows, blank = lines_of(
        run("translate", "--model", model, "--alignments", *EXACT, stdin=as_text([*lines, ""])).stdout
    )
    lexicon, right = {"dog": "chien", "cat": "chat", "queen": "reine", "book": "livre", "two": "deux", "key": "clé"}, []
    for line, row, text in zip(lines, rows, translator.translate(lines), strict=True):
        shown, links = row.split(" ||| ")
        links = [tuple(map(int, link.split("-"))) for link in links.split()]
        assert shown == text
        assert sorted(target for _, target in links) == list(range(len(text.split())))
        for source, target in links:
            word, seen = text.split()[target].lower().rstrip("s.,"), line.split()[source].lower().rstrip("s.,")
            right += [lexicon.get(seen) == word] if word in lexicon.values() else []
    assert blank == ""
    assert {(3, text.split().index("Привет")), (4, text.split().index("Привет") + 1)} <= set(links)
    assert sum(right) > 0.7 * len(right) > 5
