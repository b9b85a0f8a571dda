from helpers import contents, patches, run, sample, sample_files, write

import nmtkit
from nmtkit.preprocessing import shards
from nmtkit.storage.prepared import PreparedData


def test_blocks_and_processes_change_nothing(prepared, tmp_path):
    valid = (write(tmp_path / name, sample(name, 30)) for name in ("valid.en", "valid.fr"))
    files = "--train", *sample_files("train"), "--valid", *valid, "--bpe-merges", 400
    run("preprocess", *files, "--threads", 3, cwd=tmp_path, before=patches.small_shards)
    assert contents(tmp_path / "prepared") == contents(prepared)


def test_forgetting_rare_tokens_loses_no_text(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "MAX_COUNTED", 300)
    lines = [f"{line} {number}" for number, line in enumerate(sample("train.fr", 1000))]
    files = write(tmp_path / "a", lines), write(tmp_path / "b", lines)
    nmtkit.prepare(files, valid=sample_files("valid"), out=tmp_path / "prepared", bpe_merges=20)
    data = PreparedData.load(tmp_path / "prepared")
    assert [data.processor.target.decode(data.target[row]) for row in range(1000)] == lines
