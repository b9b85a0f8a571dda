"""Arrays as sources, and the pictures and sounds that they are made from."""

import os
import subprocess

import numpy as np
import pytest
import soundfile
import torch
from helpers import DATA, EXACT, as_text, in_the_checkouts_venv, lines_of, refusal, run, train_here, write
from helpers.media import draw_pictures, play_tones, tones
from PIL import Image

import nmtkit
from nmtkit.backends.devices import Hardware
from nmtkit.preprocessing.audio import log_mel_frames
from nmtkit.preprocessing.file_lists import ListedFile

CAPTIONS = ["A dog runs.", "Two cats sleep on a warm red mat all day long, and the night too.", "Rain."]


def vectors(count, seed):
    """In odd units, far from zero."""
    return (np.eye(6)[np.arange(count) % 3] + 0.1 * np.random.default_rng(seed).normal(size=(count, 6))) * 500 + 9000


@pytest.fixture(scope="module")
def captioner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("captioner")
    np.save(folder / "train.npy", vectors(90, 0))
    nmtkit.prepare((folder / "train.npy", write(folder / "train.en", CAPTIONS * 30)), out=folder / "prepared")
    train_here(
        folder / "prepared",
        folder / "model",
        "budget.steps=100",
        "model.width=32",
        "training.dropout=0",
        preset="show-and-tell",
    )
    return folder / "model"


def test_vectors_stand_for_source_lines(captioner, tmp_path):
    np.save(tmp_path / "test.npy", given := vectors(3, 1))
    np.savez(tmp_path / "test.npz", *given)
    model, targets = ("--model", captioner, *EXACT), write(tmp_path / "targets", CAPTIONS)
    for name in "test.npy", "test.npz":
        assert lines_of(run("translate", *model, tmp_path / name).stdout) == CAPTIONS
    listed = run("translate", *model, "--nbest", 2, stdin=(tmp_path / "test.npy").read_bytes()).stdout
    rescored = run("rescore", *model, "--source", tmp_path / "test.npy", stdin=listed).stdout
    searched, forced = zip(*(row.split(" ||| ")[2].split()[1::2] for row in lines_of(rescored)[::2]), strict=True)
    translator = nmtkit.load(captioner, precision="fp32")
    paired = run("rescore", *model, "--source", tmp_path / "test.npy", "--target", targets).stdout.split()
    for scores in searched, forced, paired:
        assert list(map(float, scores)) == pytest.approx(translator.score(given, CAPTIONS), abs=1e-3)
    assert translator.details(given, terms={"a": "b"})[2].text == "Rain."


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones((3, 5)), "source 1 has width 5, not 6"),
        (np.where(np.arange(3)[:, None] == 1, np.nan, np.ones((3, 6))), "source 2 holds a value that is not finite"),
        (np.full((3, 6), 1e300), "not finite"),
        (np.ones(6), "has the shape (6,)"),
        (np.ones((3, 0, 6)), "has 0 frames"),
        (np.array([["a"] * 6]), "not a vector"),
        (np.array([[os.getcwd] * 6]), "cannot read"),
    ],
)
def test_bad_arrays_are_named(captioner, tmp_path, array, message):
    np.save(tmp_path / "bad.npy", array)
    assert message in refusal("translate", "--model", captioner, tmp_path / "bad.npy")


def test_a_held_out_picture_takes_all_its_captions_along(tmp_path):
    np.save(tmp_path / "a.npy", vectors(30, 0).repeat(3, axis=0))
    report = nmtkit.prepare((tmp_path / "a.npy", write(tmp_path / "a.en", CAPTIONS * 30)), out=tmp_path / "prepared")
    assert (report.held_out, report.kept) == (3, 87)


def test_arrays_and_text_are_not_taken_for_each_other(captioner, model, tmp_path):
    np.save(arrays := tmp_path / "a.npy", vectors(4, 0))
    text = write(tmp_path / "a.en", CAPTIONS)
    assert "a.npy has 4 lines but" in refusal("preprocess", "--train", arrays, text, cwd=tmp_path)
    assert "are text, not arrays of width 6" in refusal(
        "preprocess", "--train", arrays, text, "--valid", text, text, cwd=tmp_path
    )
    assert "the model reads text" in refusal("translate", "--model", model, arrays)
    assert "as arrays" in refusal("translate", "--model", captioner, text)


def test_a_picture_is_seen_as_a_viewer_shows_it_and_computed_once(tiny_cnn, tmp_path, monkeypatch):
    from nmtkit.preprocessing import images

    draw_pictures(tmp_path, 1)
    colour = Image.open(tmp_path / "0.png")
    grey, white, exif = colour.convert("L"), Image.new("RGB", (40, 40), "white"), Image.Exif()
    exif[0x0112] = 6  # turn it clockwise to show it
    colour.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    for name, picture in {
        "grey": grey,
        "grey-rgb": grey.convert("RGB"),
        "deep": Image.fromarray(np.asarray(grey).astype(np.uint16) * 257),
        "clear": Image.new("RGBA", (40, 40)),
        "white": white,
    }.items():
        picture.save(tmp_path / f"{name}.png")
    names, opened, open_image = (
        ["0", "turned", "grey", "grey-rgb", "deep", "clear", "white"] * 30,
        [],
        images.open_image,
    )
    monkeypatch.setattr(images, "open_image", lambda listed: opened.append(listed) or open_image(listed))
    listed = [ListedFile(tmp_path / f"{name}.png", "") for name in names]
    images.write_vectors(listed, tmp_path / "v.npy", str(tiny_cnn), Hardware.choose("cpu", 1, "fp32"), id)
    found = np.load(tmp_path / "v.npy")
    assert (found.shape, len(opened)) == ((210, 32), 7)
    np.testing.assert_allclose(found, found[[0, 0, 2, 2, 2, 5, 5] * 30], atol=1e-6)
    assert np.abs(found[0] - found[2]).max() > 1e-4


def test_a_vit_gives_what_its_classifier_reads_and_missing_weights_are_refused(tmp_path):
    from transformers import AutoImageProcessor, ViTConfig, ViTForImageClassification

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "image_size": 32}
    network, folder = ViTForImageClassification(ViTConfig(num_hidden_layers=1, **sizes)).eval(), tmp_path / "vit"
    network.save_pretrained(folder)
    write(folder / "preprocessor_config.json", ['{"image_processor_type": "ViTImageProcessor", "size": 32}'])
    names = as_text(draw_pictures(tmp_path, 1))
    command = "features", "--network", folder, "--out", "v.npy", "--force", "--precision", "fp32"
    run(*command, stdin=names, cwd=tmp_path)
    pixels = AutoImageProcessor.from_pretrained(folder)(Image.open(tmp_path / "0.png"), return_tensors="pt")
    logits = network.classifier(torch.from_numpy(np.load(tmp_path / "v.npy")))
    torch.testing.assert_close(logits, network(**pixels).logits, atol=1e-4, rtol=0)
    ViTConfig(num_hidden_layers=2, **sizes).save_pretrained(folder)
    assert "lacks weights, such as" in refusal(*command, stdin=names, cwd=tmp_path)


def test_an_unreadable_file_is_named_and_nothing_is_written(tiny_cnn, tmp_path):
    good = [*draw_pictures(tmp_path, 1), *play_tones(tmp_path, 1)]
    for name, out in zip(good, ("v.npy", "v.npz"), strict=True):
        (tmp_path / f"bad{name}").write_bytes((tmp_path / name).read_bytes()[:30])
        command = "features", "--network", tiny_cnn, "--out", out
        assert f"line 2: cannot read bad{name}" in refusal(*command, stdin=as_text([name, f"bad{name}"]), cwd=tmp_path)
        assert "line 2: there is no file 'gone'" in refusal(*command, stdin=as_text([name, "gone"]), cwd=tmp_path)
    assert not list(tmp_path.glob("v.*"))


def test_frames_follow_the_pitch_and_not_the_rate_channels_or_loudness(tmp_path):
    soundfile.write(tmp_path / "a.wav", tones(["low", "high"]), 16_000)
    soundfile.write(tmp_path / "b.flac", np.stack([tones(["low", "high"], 48_000)] * 2, axis=1) / 2, 48_000)
    first, second = (log_mel_frames(ListedFile(tmp_path / name, "")) for name in ("a.wav", "b.flac"))
    np.testing.assert_allclose(first, second, atol=0.3)
    centres = 700 * np.expm1(np.linspace(*np.log1p(np.array([20, 8000]) / 700), 42))[1:-1]
    assert first.shape == (23, 40)
    assert [centres[first[frame].argmax()] for frame in (5, 17)] == pytest.approx([300, 2500], rel=0.25)


def test_a_model_listens_and_spells(tmp_path):
    made = play_tones(tmp_path, 60)
    run("features", "--out", "all.npz", stdin=as_text(made), cwd=tmp_path)
    run("preprocess", "--train", "all.npz", write(tmp_path / "said", made.values()), "--characters", cwd=tmp_path)
    settings = "budget.steps=160", "model.width=32", "training.batch_size=16"
    train_here(tmp_path / "prepared", tmp_path / "model", *settings, preset="listen-attend-spell")
    assert {len(token.strip("￭")) for token in lines_of((tmp_path / "model/target.vocab").read_text("utf-8"))[4:]} <= {
        0,
        1,
    }
    heard = run("translate", "all.npz", *EXACT, cwd=tmp_path).stdout
    assert float(run("score", "--ref", tmp_path / "said", "--metric", "wer", "--score-only", stdin=heard).stdout) < 25
    with np.load(tmp_path / "all.npz") as arrays:
        translator = nmtkit.load(tmp_path / "model", precision="fp32")
        assert [translator.translate([arrays[key]])[0] for key in arrays.files[:8]] == lines_of(heard)[:8]


@in_the_checkouts_venv
@pytest.mark.slow
def test_the_captions_recipe_runs(tiny_cnn, tmp_path):
    (tmp_path / "Images").mkdir()
    made = draw_pictures(tmp_path / "Images", 40)
    rows = [f'{name},"{text}"' for name, caption in made.items() for text in (caption, f"Look, {caption.lower()}")]
    write(tmp_path / "captions.txt", ["image,caption", *rows])
    command = [DATA.parent / "scripts/captions", tmp_path, "--steps", "80", "--set", "model.width=32"]
    command += ["--set", "training.validations=1"]
    environment = os.environ | {"NETWORK": str(tiny_cnn), "RUN_DIR": str(tmp_path / "run")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    own, others = (float(line.split()[-1]) for line in lines_of(done.stdout))
    assert own > others
