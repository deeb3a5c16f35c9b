"""Each page's `python` blocks run, in order, as one script. A fragment is fenced as `py`."""

import re
import textwrap

import pytest

from tests.support.scripts import CHECKOUT, run_python

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
RELATIVE_LINK = re.compile(r"\[[^\]\n]+\]\((?!\w+:|#)([^)#\s]+)[^)]*\)")
CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)


def script_of(markdown):
    """The page with all but its examples blanked, so a traceback gives the page's line numbers."""
    script = ""
    for block in BLOCK.finditer(markdown):
        lines_before = markdown.count("\n", 0, block.start(2))
        script += "\n" * (lines_before - script.count("\n")) + textwrap.dedent(block[2])
    return script


def name_of(page):
    return str(page.relative_to(CHECKOUT))


def test_only_python_blocks_are_taken_and_they_keep_their_line_numbers():
    page = "```python\na = 1\n```\n```py\nb = ...\n```\n- item\n  ```python\n  c = 3\n  ```\n"
    assert script_of(page).splitlines() == ["", "a = 1", "", "", "", "", "", "", "c = 3"]


@pytest.mark.parametrize("page", [p for p in PAGES if script_of(p.read_text())], ids=name_of)
def test_examples_run(page, tmp_path):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(script_of(page.read_text()))
    run_python(script, cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files(page):
    targets = RELATIVE_LINK.findall(CODE.sub("code", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
