"""Write the synthetic English-French sample: `python data/generate.py [FOLDER]`.

A small grammar makes sentences with what a translator must learn: gender and number agreement, adjectives that
change sides, elision and negation. No sentence occurs twice.
"""

import random
import sys
from pathlib import Path

SIZES = {"train": 3000, "valid": 150, "test": 150}

# English singular, French singular, gender. Every plural is regular.
ACTORS = [
    ("dog", "chien", "m"), ("cat", "chat", "m"), ("girl", "fille", "f"), ("boy", "garçon", "m"),
    ("baker", "boulanger", "m"), ("doctor", "médecin", "m"), ("queen", "reine", "f"), ("goat", "chèvre", "f"),
    ("student", "étudiant", "m"), ("dancer", "danseuse", "f"), ("bee", "abeille", "f"), ("rabbit", "lapin", "m"),
    ("sailor", "marin", "m"), ("cow", "vache", "f"), ("elephant", "éléphant", "m"), ("neighbour", "voisin", "m"),
]  # fmt: skip
THINGS = [
    ("apple", "pomme", "f"), ("book", "livre", "m"), ("car", "voiture", "f"), ("ball", "ballon", "m"),
    ("chair", "chaise", "f"), ("key", "clé", "f"), ("bag", "sac", "m"), ("flower", "fleur", "f"),
    ("ladder", "échelle", "f"), ("tree", "arbre", "m"), ("lamp", "lampe", "f"), ("pencil", "crayon", "m"),
    ("shirt", "chemise", "f"), ("bicycle", "vélo", "m"), ("plate", "assiette", "f"), ("drum", "tambour", "m"),
]  # fmt: skip
# English, masculine, feminine, whether it comes before a French noun.
ADJECTIVES = [
    ("small", "petit", "petite", True), ("big", "grand", "grande", True), ("pretty", "joli", "jolie", True),
    ("black", "noir", "noire", False), ("white", "blanc", "blanche", False), ("green", "vert", "verte", False),
    ("red", "rouge", "rouge", False), ("heavy", "lourd", "lourde", False), ("strange", "étrange", "étrange", False),
]  # fmt: skip
# English infinitive, French stem of a regular verb in -er.
VERBS = [
    ("find", "trouv"), ("like", "aim"), ("draw", "dessin"), ("hide", "cach"),
    ("want", "désir"), ("show", "montr"), ("bring", "apport"), ("forget", "oubli"),
]  # fmt: skip
PLACES = [
    ("in the garden", "dans le jardin"), ("near the river", "près de la rivière"), ("at school", "à l'école"),
    ("under the bridge", "sous le pont"), ("on the beach", "sur la plage"), ("at the market", "au marché"),
]  # fmt: skip
TIMES = [("today", "aujourd'hui"), ("sometimes", "parfois"), ("at night", "la nuit"), ("in winter", "en hiver")]
NUMBERS = [("two", "deux"), ("three", "trois"), ("five", "cinq"), ("ten", "dix")]


def elide(word: str, rest: str) -> str:
    return f"{word[0]}'{rest}" if word in ("le", "la", "ne") and rest[0] in "aeéiou" else f"{word} {rest}"


def noun_phrase(chance: random.Random, nouns: list[tuple[str, str, str]], definite: bool) -> tuple[str, str, bool]:
    english, french, gender = chance.choice(nouns)
    plural = chance.random() < 0.35
    ending = "s" * plural
    english, french = english + ending, french + ending
    if chance.random() < 0.6:
        adjective, masculine, feminine, before = chance.choice(ADJECTIVES)
        agreed = (masculine if gender == "m" else feminine) + ending
        english, french = f"{adjective} {english}", f"{agreed} {french}" if before else f"{french} {agreed}"
    if definite:
        articles = "the", "les" if plural else "le" if gender == "m" else "la"
    elif plural:
        articles = chance.choice(NUMBERS)
    else:
        articles = "an" if english[0] in "aeiou" else "a", "un" if gender == "m" else "une"
    return f"{articles[0]} {english}", elide(articles[1], french), plural


def sentence(chance: random.Random) -> tuple[str, str]:
    negated = chance.random() < 0.25
    subject, sujet, plural = noun_phrase(chance, ACTORS, definite=chance.random() < 0.6)
    thing, objet, _ = noun_phrase(chance, THINGS, definite=negated or chance.random() < 0.5)
    verb, stem = chance.choice(VERBS)
    verbe = stem + ("ent" if plural else "e")
    if negated:
        verb, verbe = f"{'do' if plural else 'does'}n't {verb}", f"{elide('ne', verbe)} pas"
    elif not plural:
        verb += "s"
    english, french = f"{subject} {verb} {thing}", f"{sujet} {verbe} {objet}"
    if chance.random() < 0.5:
        place, lieu = chance.choice(PLACES)
        english, french = f"{english} {place}", f"{french} {lieu}"
    if chance.random() < 0.3:
        when, quand = chance.choice(TIMES)
        english, french = f"{when}, {english}", f"{quand}, {french}"
    stop, point = ("!", " !") if chance.random() < 0.1 else (".", ".")
    return english.capitalize() + stop, french.capitalize() + point


def main(folder: Path) -> None:
    chance = random.Random(1)
    seen: set[str] = set()
    for split, size in SIZES.items():
        pairs = []
        while len(pairs) < size:
            pair = sentence(chance)
            if pair[0] not in seen:
                seen.add(pair[0])
                pairs.append(pair)
        for side, language in enumerate(("en", "fr")):
            (folder / f"{split}.{language}").write_bytes("".join(f"{pair[side]}\n" for pair in pairs).encode())


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
