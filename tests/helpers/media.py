"""Synthetic pictures and sounds, each with the text that describes it."""

import random

import numpy as np
import soundfile
from PIL import Image, ImageDraw

COLOURS = "red", "green", "blue", "yellow"
PITCHES = {"low": 300, "mid": 900, "high": 2500}


def draw_pictures(folder, count):
    chance, made = random.Random(0), {}
    for number in range(count):
        shape, ground = chance.sample(COLOURS, 2)
        picture, (left, top) = Image.new("RGB", (64, 48), ground), (chance.randint(12, 28), chance.randint(6, 18))
        ImageDraw.Draw(picture).rectangle([left, top, left + 24, top + 24], shape)
        picture.save(folder / f"{number}.png")
        made[f"{number}.png"] = f"A {shape} square on a {ground} ground."
    return made


def tones(words, rate=16_000):
    times = np.arange(rate // 8) / rate
    return np.concatenate([0.3 * np.sin(2 * np.pi * PITCHES[word] * times) * np.hanning(len(times)) for word in words])


def play_tones(folder, count):
    chance, made = random.Random(0), {}
    for number in range(count):
        words = chance.sample(list(PITCHES), chance.randint(2, 3))
        soundfile.write(folder / f"{number}.wav", tones(words), 16_000)
        made[f"{number}.wav"] = " ".join(words)
    return made
