"""From a Flickr8k-style folder, write SPLIT.list and SPLIT.txt, and for the test split a file for each reference."""

import random
import sys
from collections import defaultdict
from pathlib import Path

from nmtkit.formats.bitext import open_bitext
from nmtkit.formats.folders import write_lines
from nmtkit.formats.lines import TextFile

files = {path.name: path for path in sorted(Path(sys.argv[1]).rglob("*"), reverse=True) if "__MACOSX" not in path.parts}
table = files.get("Flickr8k.token.txt") or files.get("captions.txt") or sys.exit(f"{sys.argv[1]} has no captions.txt")
captions: dict[str, list[str]] = defaultdict(list)
for name, caption in open_bitext(TextFile(table), columns=("1", "2")).pairs:
    if (picture := name.partition("#")[0]) in files and caption:  # a header names no picture
        captions[picture].append(caption)

shuffled = random.Random(1).sample(sorted(captions), len(captions))
eighth = max(1, len(shuffled) // 8)
for split, names in {
    "test": shuffled[:eighth],
    "dev": shuffled[eighth : 2 * eighth],
    "train": shuffled[2 * eighth :],
}.items():
    if official := files.get(f"Flickr_8k.{split}Images.txt"):
        names = [name for name in TextFile(official) if name in captions]
    rows = [(name, caption) for name in names for caption in captions[name][: None if split == "train" else 1]]
    write_lines(Path(f"{split}.list"), (str(files[name]) for name, _ in rows))
    write_lines(Path(f"{split}.txt"), (caption for _, caption in rows))
    if split == "test":  # a picture with fewer captions repeats some, which changes nothing
        for number in range(max(len(captions[name]) for name in names)):
            write_lines(Path(f"test.ref{number}"), (captions[name][number % len(captions[name])] for name in names))
