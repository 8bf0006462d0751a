"""The Python and the commands in the manual run, and print what the manual says."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from cliquebp.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
LINES = r"((?:(?!```).*\n)*)```$"
OUTPUT = rf"(?:\s*^```text\n{LINES})?"
BLOCK = re.compile(rf"^```python\n{LINES}{OUTPUT}", re.MULTILINE)
COMMANDS = re.compile(rf"^```sh\n(?=cliquebp ){LINES}{OUTPUT}", re.MULTILINE)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text("utf-8")],
    ids=lambda page: page.name,
)
def test_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == text.count("```python"), "a block is indented or not closed"
    for block in blocks:
        above = text.count("\n", 0, block.start(1))
        # Blank lines in front make a traceback point at the line of the page.
        exec(compile("\n" * above + block[1], str(page), "exec"), names)
        printed = capsys.readouterr().out
        if block[2] is not None:
            assert trimmed(printed) == trimmed(block[2]), f"{page.name}, line {above}"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if COMMANDS.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_the_commands_of_a_page_run_in_a_clone(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    for block in COMMANDS.finditer(page.read_text("utf-8")):
        printed = ""
        for line in block[1].splitlines():
            command, _, target = line.partition(" > ")
            assert main(shlex.split(command, comments=True)[1:]) == 0, line
            if target:
                Path(target).write_text(capsys.readouterr().out, "utf-8")
            printed += capsys.readouterr().out
        if block[2] is not None:
            assert trimmed(printed) == trimmed(block[2]), block[1]


def trimmed(text):
    return [line.rstrip() for line in text.splitlines()]
