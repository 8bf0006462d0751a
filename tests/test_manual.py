"""The Python in the manual runs, and prints what the manual says."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
LINES = r"((?:(?!```).*\n)*)```$"
BLOCK = re.compile(rf"^```python\n{LINES}(?:\s*^```text\n{LINES})?", re.MULTILINE)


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


def trimmed(text):
    return [line.rstrip() for line in text.splitlines()]
