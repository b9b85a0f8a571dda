import os
import shutil

import psutil
import pytest
from helpers import DATA, STORED, TINY, contents, patches, refusal, run, sample_files, start, train_here, write

import nmtkit


def test_a_failed_write_is_an_error_and_keeps_what_was_there(little, tmp_path):
    limit = patches.limit_file_size
    old = contents(shutil.copytree(little, tmp_path / "prepared"))
    assert "free space" in refusal(
        "preprocess", "--train", *sample_files("train"), "--force", cwd=tmp_path, before=limit
    )
    assert contents(tmp_path / "prepared") == old
    assert "cannot write model/member-1" in refusal("train", "--steps", 2, *TINY, cwd=tmp_path, before=limit)
    run("train", "--steps", 2, *TINY, cwd=tmp_path)


def test_an_output_that_is_an_input_is_refused(model, prepared, tmp_path):
    for folder in model, prepared:
        shutil.copytree(folder, tmp_path / folder.name)
    text, before = write(tmp_path / "text.npy", ["A dog."]), contents(tmp_path)
    for command in (
        ["train", "--out", "prepared", "--force"],
        ["train", "--init-from", "model", "--force"],
        ["preprocess", "--train", "prepared/valid.source.txt", "prepared/valid.target.txt", "--force"],
        ["embed", text, "--out", text, "--force"],
    ):
        assert "is an input" in refusal(*command, cwd=tmp_path)
    process, errors = start(tmp_path, "translate", stdin=text, stdout=text)
    process.join(60)
    assert "also where the results go" in errors.read_text()
    errors.unlink()
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["state/notes.txt", "member-1.json.bak", "test.out"])
def test_force_never_takes_a_users_file(model, prepared, tmp_path, name):
    copy = shutil.copytree(model, tmp_path / "model")
    write(copy / name, ["mine"])
    before = contents(copy)
    assert name in refusal("train", "--data", prepared, "--steps", 1, "--force", cwd=tmp_path)
    assert contents(copy) == before


DAMAGE = {
    "deleted": None,
    "cut": lambda content: content[: len(content) // 2],
    "edited": lambda content: content[:-5] + bytes([content[-5] ^ 1]) + content[-4:],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["member-2.safetensors", "source.vocab", "bpe.codes", "text.json", "config.yaml"])
def test_a_damaged_file_is_named(model, tmp_path, name, damage):
    copy = shutil.copytree(model, tmp_path / "model")
    (copy / name).unlink()
    if DAMAGE[damage]:
        (copy / name).write_bytes(DAMAGE[damage]((model / name).read_bytes()))
    with pytest.raises(nmtkit.NmtkitError, match=f"{name} is missing or damaged"):
        nmtkit.load(copy, precision="fp32")


@pytest.mark.parametrize("damage", ["cut", "edited"])
def test_damaged_graphs_are_named(model, tmp_path, damage):
    graphs = shutil.copytree(model, tmp_path / "model") / "member-2.graphs"
    graphs.write_bytes(DAMAGE[damage](graphs.read_bytes()))
    with pytest.raises(nmtkit.NmtkitError, match=r"member-2\.graphs is missing or damaged"):
        nmtkit.load(graphs.parent, device="cpu")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("manifest.json", '{"kind": "prepared", "format_version": 1}', "is a prepared folder"),
        ("manifest.json", '{"kind": "model", "format_version": 99}', "Upgrade nmtkit"),
        ("manifest.json", '{"kind": "model", "format_version": 2, "crc32": {"../x": 1}}', "another folder"),
        ("config.yaml", "model: !!python/object/apply:os.mkdir [ran]", "config.yaml, line 1"),
        ("config.yaml", "model: &loop {width: *loop}", "config.yaml"),
        ("source.vocab", lambda path: path.symlink_to(DATA / "test.en"), "a link out of its folder"),
        ("text.json", '{"max_length": 0}', "text.json is missing or damaged"),
        ("source.vocab", os.mkfifo, "not an ordinary file"),
    ],
)
def test_a_strangers_folder_runs_nothing_and_reads_nothing_outside(tmp_path, monkeypatch, name, content, message):
    monkeypatch.chdir(tmp_path)
    copy = shutil.copytree(STORED / "format-1/plain", tmp_path / "model")  # which has no checksums to forge
    (copy / name).unlink()
    content(copy / name) if callable(content) else write(copy / name, [content])
    with pytest.raises(nmtkit.NmtkitError, match=message):
        nmtkit.load(copy)
    assert list(tmp_path.iterdir()) == [copy]


def test_a_file_managers_litter_blocks_nothing(prepared, tmp_path):
    (tmp_path / "model").mkdir()
    for options in [], ["--force"]:
        for name in ".DS_Store", "._config.yaml", "Thumbs.db":
            write(tmp_path / "model" / name, ["litter"])
        run("train", "--data", prepared, "--steps", 1, *TINY, *options, cwd=tmp_path)
    assert nmtkit.load(tmp_path / "model").score(["A dog."], ["Un chien."])[0] < 0


def test_no_folder_is_renamed_with_a_file_open_in_it_as_windows_forbids(little, tmp_path, monkeypatch):
    rename, renamed = os.rename, []

    def as_on_windows(old, new):
        assert not [file for file in psutil.Process().open_files() if file.path.startswith(f"{old}{os.sep}")]
        renamed.append(os.fspath(old))
        rename(old, new)

    monkeypatch.setattr(os, "rename", as_on_windows)
    for _ in range(2):
        train_here(little, tmp_path / "model", "budget.steps=1", force=True)
    assert str(tmp_path / "model") in renamed
