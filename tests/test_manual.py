"""The manual's commands run, in the order that it gives them, on the synthetic sample and with tiny budgets."""

import json
import re
import shlex
import subprocess
import sys

from helpers import DATA, run, sample, write
from helpers.media import draw_pictures, play_tones

ROOT = DATA.parent

PAGES = [ROOT / "docs" / f"{name}.md" for name in ("guide", "text", "models", "scale", "tasks")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def run_line(line, folder, network=None):
    piped = b""
    for command in line.split(" | "):
        words = shlex.split(re.sub(r"--time \w+", "", command), comments=True)
        ends = {mark: folder / words[words.index(mark) + 1] for mark in "<>" if mark in words}
        program, *arguments = words[: min((words.index(mark) for mark in ends), default=len(words))]
        assert program == "nmtkit"
        if arguments[0] == "train":
            arguments += ["--steps", 2, "--force", "--set", "model.width=16", "--set", "training.batch_size=256"]
            arguments += ["--set", "training.validations=1"]
        if arguments[0] == "features":
            arguments += ["--network", network]
        piped = run(*arguments, stdin=ends["<"].read_bytes() if "<" in ends else piped, cwd=folder).stdout.encode()
    if ">" in ends:
        assert ends[">"].write_bytes(piped)


def write_task_files(folder):
    english = sample("train.en", 40)
    for name in "chats.txt", "code.py", "sentences.txt", "prompts.txt":
        write(
            folder / name,
            [
                "" if n % 5 == 4 else " " * (n % 3) + line
                for n, line in enumerate(english[: 3 if "prompts" in name else 40])
            ],
        )
    rows = [{"article": " ".join(english[n : n + 9]), "summary": english[n]} for n in range(30)]
    write(folder / "news.jsonl", map(json.dumps, rows))
    for name, key, size in (
        ("articles", "article", 3),
        ("summaries", "summary", 3),
        ("asked", "article", 30),
        ("answers", "summary", 30),
    ):
        write(folder / f"{name}.txt", [row[key] for row in rows[:size]])
    for kind, made in ("photos", draw_pictures(folder, 8)), ("clips", play_tones(folder, 8)):
        write(folder / f"{kind}.list", made.keys())
        write(folder / f"{kind}.txt", made.values())


def test_the_commands_and_the_python_run(tmp_path, monkeypatch, tiny_cnn):
    for name, split, size in ("train", "train", 300), ("val", "valid", 3), ("test", "test", 4), ("phrases", "test", 2):
        for language in "en", "fr":
            write(tmp_path / f"{name}.{language}", sample(f"{split}.{language}", size))
    write(tmp_path / "memory.tsv", map("\t".join, zip(sample("test.en", 40), sample("test.fr", 40), strict=True)))
    write(tmp_path / "glossary.tsv", ["dog\tchien"])
    write(tmp_path / "starts.fr", ["Le", "", "", "Une"])
    write_task_files(tmp_path)
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    assert len(lines) > 25
    for line in lines:
        run_line(line, tmp_path, tiny_cnn)
    monkeypatch.chdir(tmp_path)
    exec(blocks(PAGES[0], "python")[0].replace("seconds=600", "steps=2"), {})
    assert "NMT0=" in (tmp_path / "test.rescored").read_text("utf-8")


def test_the_rescoring_commands_run(tmp_path):
    for name, size in ("train.tok", 100), ("tune", 10), ("test", 10):
        write(tmp_path / f"{name}.en", sample("train.en", size))
        targets = sample("train.fr", size)
        write(tmp_path / f"{name}.sw", targets)
        write(tmp_path / f"{name}.nbest", [f"{n // 2} ||| {targets[n % size]} ||| LM0= -{n} ||| -1" for n in range(20)])
    write(tmp_path / "moses.out", targets[::-1])
    for line in blocks(ROOT / "docs/rescoring.md", "sh")[0].splitlines():
        run_line(line, tmp_path)
    assert "NMT0=" in (tmp_path / "weights.txt").read_text()


def test_the_command_reference_is_current():
    made = subprocess.check_output([sys.executable, ROOT / "scripts/reference"], encoding="utf-8")
    assert made == (ROOT / "docs/commands.md").read_text("utf-8")


def test_every_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (name or page.name)
            assert target.exists(), (page, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], page
