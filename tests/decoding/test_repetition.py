import pytest

from nmtkit.decoding.repetition import RepetitionLimits


@pytest.mark.parametrize(
    ("source", "translation", "loops"),
    [
        ("house", "maison maison", True),
        ("open the door", "ouvrez la porte la porte", True),
        ("a hand", "main , main . main", True),
        ("a b c", "un deux trois et un deux trois ou un deux trois", True),
        ("well", "bon ! ! ! !", True),
        ("we wash", "nous nous lavons", False),
        ("never never never", "jamais jamais jamais", False),
        ("from X and from X", "depuis X depuis X", False),
    ],
)
def test_a_loop_is_a_repeat_that_the_source_lacks(source, translation, loops):
    words = sorted({*source.split(), *translation.split()})
    letters = [-1 if word == "X" else sum(map(str.isalpha, word)) for word in words]
    source, translation = ([words.index(word) for word in text.split()] for text in (source, translation))
    assert RepetitionLimits(letters).for_source(source, letters, strict=False).has_loop(translation) == loops
