import io
import random
import unicodedata
from collections import Counter

import pytest
from helpers import contents, sample, side_for, tokens, write
from hypothesis import given, settings
from hypothesis import strategies as st
from sacremoses import MosesTokenizer
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe as their_learn_bpe

import nmtkit
from nmtkit.formats.languages import base_language, language_of
from nmtkit.storage.prepared import PreparedData
from nmtkit.text.bpe import Bpe, learn_bpe
from nmtkit.text.pipeline import TextPipeline
from nmtkit.text.processor import TextProcessor, TextSettings
from nmtkit.text.sentences import SentenceSplitter
from nmtkit.text.tokenizer import JOINER, Tokenizer, detokenize
from nmtkit.text.vocabulary import SPECIALS, Vocabulary

HARD_LINES = [
    "L’homme dit : « C'est 3:45, à 50 km/h… » – n’est-ce pas ?",
    'See https://example.org/a_b?x=1&y=2#z, or "mail" me@example.org (1,000.50 $)...',
    "<unk> </s> <s> @@ a@@ b ||| &amp; &apos; ￭ a￭ ￭b ￭￭ </w> a</w>b DOTMULTI \x01bell\x1b[0m",
    "我们在北京。 これはペンです。 สวัสดีครับ 👩‍👩‍👧",
    "x" * 1000,
]

FRAGMENTS = st.sampled_from([*"ab'’.,-\" 1é(", JOINER, "</w>", "@@", "<unk>", "\u2329", "\u232a", "\u0301", "\t"])

TOKENIZERS = [Tokenizer("en"), Tokenizer("fr"), Tokenizer("zh"), Tokenizer(None), Tokenizer("en", tokenized=True)]


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
@pytest.mark.parametrize("line", HARD_LINES, ids=range(len(HARD_LINES)))
def test_a_line_returns_from_tokens_and_from_ids(tokenizer, line):
    assert detokenize(tokens(tokenizer, line)) == line
    side = side_for(tokenizer, HARD_LINES * 3)
    assert side.decode(side.encode(line)) == line
    assert min(side.encode(line)) >= len(SPECIALS)


@given(st.sampled_from(TOKENIZERS), st.text() | st.lists(FRAGMENTS, max_size=30).map("".join))
def test_any_text_returns_in_nfc_with_single_spaces(tokenizer, line):
    side = side_for(tokenizer, [line] * 5, merges=10)
    assert side.decode(side.encode(line)) == " ".join(unicodedata.normalize("NFC", line).split())


def test_unseen_words_of_seen_characters_can_be_spelt():
    side = side_for(Tokenizer("fr"), sample("train.fr", 500))
    assert side.decode(side.encode("!Lpv,,é'. ,a")) == "!Lpv,,é'. ,a"


@pytest.mark.parametrize(
    ("language", "line"),
    [
        ("en", "Mr. Smith's dog doesn't like 'cats', (really) at 3:45 or 1,000.5 well-made toys."),
        ("fr", "M. Dupont n'aime pas l'eau, dit-il ; aujourd'hui... non !"),
    ],
)
def test_boundaries_are_those_of_moses(language, line):
    ours = [token.strip(JOINER) for token in tokens(Tokenizer(language), line)]
    assert ours == MosesTokenizer(language).tokenize(line, escape=False)


@pytest.mark.parametrize("language", ["en", "fr", "de"])
@pytest.mark.parametrize("stored", [False, True])
def test_words_of_one_shape_are_cut_as_moses_cuts_each(language, stored):
    chance, tokenizer, moses = random.Random(0), Tokenizer(language), MosesTokenizer(language)
    tokenizer.answers = Tokenizer(language).common_answers() if stored else None
    letters = list(filter(str.isalpha, map(chr, range(0x190))))
    for _ in range(2000):
        word = "".join(chance.choice(chance.choice([letters, "sS1", ["Mr", "etc"], "'.,-(×"])) for _ in range(5))
        expected = moses.tokenize(f"| {word} |", escape=False)[1:-1]
        assert [token.strip(JOINER) for token in tokenizer.tokens(word)] == expected


def test_a_word_is_the_same_token_beside_any_punctuation():
    assert tokens(Tokenizer("fr"), "l’eau (eau) eau.") == ["l’￭", "eau", "(￭", "eau", "￭)", "eau", "￭."]


def test_whole_word_specials_are_only_text():
    vocabulary = Vocabulary.of_words({"</s>": 2, "<unk>": 1}, 10)
    assert vocabulary.lookup(["</s>", "<unk>", "<s>"]) == [4, 5, 1]


def random_words(seed):
    chance = random.Random(seed)
    return Counter("".join(chance.choices("aabbcde", k=chance.randint(1, 9))) for _ in range(1500))


@pytest.mark.parametrize("counts", [Counter(" ".join(sample("train.fr")).split()), *map(random_words, range(3))])
def test_codes_and_segments_are_those_of_subword_nmt(tmp_path, counts):
    theirs = io.StringIO()
    their_learn_bpe((f"{word} {count}" for word, count in counts.items()), theirs, 300, is_dict=True)
    learnt = learn_bpe(counts, 300)
    learnt.save(tmp_path / "codes")
    assert (tmp_path / "codes").read_text("utf-8") == theirs.getvalue()
    ours, reference = Bpe.load(tmp_path / "codes"), BPE(theirs, separator=JOINER)
    assert [ours.segment(word) for word in counts] == [reference.segment_tokens([word]) for word in counts]
    assert [learnt.segment(word) for word in counts] == [ours.segment(word) for word in counts]


def test_nothing_to_merge_is_no_error(tmp_path):
    learn_bpe({"a": 5, "b": 2}, 100).save(tmp_path / "codes")
    assert Bpe.load(tmp_path / "codes").segment("ab") == ["a￭", "b"]


@pytest.mark.parametrize(
    ("name", "language"),
    [("a/train.fr", "fr"), ("train.FR", "fr"), ("x.fr-CA.gz", "fr"), ("train.txt", None), ("train.gz", None)],
)
def test_languages_come_from_suffixes(name, language):
    assert language_of(name) == language


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("en", ["Mr. Smith runs.", 'He says "Stop."', "Why? he asks.", "(See No. 5 in the U.S. Code.)", "No"]),
        ("en", ["J. Doe paid 3.50 at 5 p.m. today.", "“Really?!”", "“Yes.”"]),
        ("en", ["A dog runs.", "2 cats sleep.", "He wears the number 5.", "Two dogs play.", "somebody laughs."]),
        ("en", ['"Where are you?" Tom asked.', "He lives on King Jr. Boulevard.", "See Fig. 3 for more."]),
        ("fr", ["Il a dit : « Non ! »", "« Pourquoi ? » demande M. Dupont.", "Été."]),
        ("de", ["Am 3. Mai kam Dr. Meier.", "Er feiert seinen 100. Geburtstag.", "Gut."]),
    ],
)
def test_a_paragraph_is_cut_at_sentence_ends(language, sentences):
    assert SentenceSplitter(Tokenizer(language)).sentences("  ".join(sentences)) == sentences


def test_sentences_without_spaces_or_capitals_are_cut_too():
    chinese, tokenised = SentenceSplitter(Tokenizer("zh")), SentenceSplitter(Tokenizer("en", tokenized=True))
    assert chinese.sentences("他说：「好！」我们走。再见") == ["他说：「好！」", "我们走。", "再见"]
    assert tokenised.sentences("it runs . it sleeps .") == ["it runs .", "it sleeps ."]


@given(st.text() | st.lists(FRAGMENTS, max_size=30).map("".join), st.integers(3, 9))
def test_cutting_a_line_to_any_limit_loses_nothing(line, limit):
    side = side_for(Tokenizer("en"), [line, "a a a"] * 5, merges=10)
    processor = TextProcessor(TextSettings("en", "en", max_length=limit), side.bpe, side.vocabulary, side.vocabulary)
    parts = TextPipeline(processor).read_line(line)
    assert all(len(part.ids) <= limit and all(word < len(part.words) for word in part.word_of) for part in parts)
    assert "".join(word for part in parts for word in part.words) == "".join(unicodedata.normalize("NFC", line).split())


AWKWARD_WORDS = st.lists(st.sampled_from(["\ufeff", "a", "b", "é", "￭", "</w>", "#", "\u200b", "."]), min_size=1).map(
    "".join
)


@settings(max_examples=25)
@given(st.lists(st.lists(AWKWARD_WORDS, min_size=1, max_size=4).map(" ".join), min_size=1, max_size=4))
def test_text_returns_from_a_stored_folder(tmp_path_factory, lines):
    folder, lines = tmp_path_factory.mktemp("stored"), [f"x {line}" for line in lines]
    files = write(folder / "a", lines * 5), write(folder / "b", lines * 5)
    nmtkit.prepare(files, valid=files, out=folder / "data", bpe_merges=30, keep_duplicates=True, tokenized=True)
    data = PreparedData.load(folder / "data")
    assert [data.processor.target.decode(data.target[row]) for row in range(len(lines))] == lines
    assert [data.processor.target.encode(line) for line in lines] == [data.target[row] for row in range(len(lines))]
    assert data.validation == list(zip(lines * 5, lines * 5, strict=True))


@pytest.mark.parametrize(
    ("code", "language"),
    [
        ("fra", "fr"),
        ("fre", "fr"),
        ("French", "fr"),
        ("zho_Hans", "zh"),
        ("cmn", "zh"),
        ("chr", "chr"),
        ("PT_br", "pt"),
    ],
)
def test_a_language_is_known_by_any_of_its_codes(code, language):
    assert base_language(code) == language


def test_three_letter_codes_get_their_languages_token_rules(tmp_path):
    files = [write(tmp_path / name, sample(f"train.{name[2:4]}", 50)) for name in ("a.eng_Latn", "a.fra")]
    nmtkit.prepare(tuple(files), out=tmp_path / "named")
    nmtkit.prepare(tuple(files), out=tmp_path / "given", langs=("en", "fre"))
    assert contents(tmp_path / "named") == contents(tmp_path / "given")
    assert PreparedData.load(tmp_path / "named").processor.target.tokens("l'homme") == ["l'￭", "homme"]
