"""Teaching a model to carry an unknown token across: now and then, a word that both sides share is hidden in both."""

from collections.abc import Sequence

import numpy as np

from nmtkit.text.names import looks_like_a_name
from nmtkit.text.processor import Codec, Side
from nmtkit.text.tokenizer import JOINER
from nmtkit.text.vocabulary import UNKNOWN
from nmtkit.training.objective import Pair

Words = list[tuple[str, list[int]]]  # each token as it was before BPE, with its ids

MIN_LENGTH = 4  # shorter words, such as "a" and "on", are spelt alike by chance
NAME_BOOST = 4  # on the share of pairs, for those with a name


def with_copy_lessons(pairs: Sequence[Pair], codec: Codec, share: float, seed: Sequence[int]) -> list[Pair]:
    draws = np.random.default_rng(seed).random(len(pairs)).tolist()
    return [
        _lesson(pair, codec, names_only=draw >= share) if draw < NAME_BOOST * share else pair
        for pair, draw in zip(pairs, draws, strict=True)
    ]


def _lesson(pair: Pair, codec: Codec, names_only: bool) -> Pair:
    source = _words(codec.in_encoder_order(pair[0]), codec.source)
    target = _words(codec.in_decoder_order(pair[1]), codec.target)
    shared = {word for word, _ in source} & {word for word, _ in target}
    hidden = set(filter(looks_like_a_name, shared))
    if not hidden and not names_only:
        hidden = {word for word in shared if len(word) >= MIN_LENGTH and word.isalnum()}
    return codec.in_encoder_order(_hide(source, hidden)), codec.in_decoder_order(_hide(target, hidden))


def _words(ids: list[int], side: Side) -> Words:
    words: Words = []
    for index in ids:
        token = side.vocabulary.tokens[index]
        if words and words[-1][0].endswith(JOINER) and words[-1][0][:-1].replace("-", "").isalnum():
            words[-1] = words[-1][0][:-1] + token, [*words[-1][1], index]
        else:
            words.append((token, [index]))
    return words


def _hide(words: Words, hidden: set[str]) -> list[int]:
    ids: list[int] = []
    for word, spelling in words:
        if word not in hidden:
            ids += spelling
        elif ids[-1:] != [UNKNOWN]:  # neighbours form one span, as they do in translating
            ids.append(UNKNOWN)
    return ids
