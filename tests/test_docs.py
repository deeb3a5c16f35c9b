"""Each page's `python` blocks run, in order, as one script, and its links lead somewhere.

A fragment is fenced as `py`.
"""

import re
import textwrap

import pytest

from tests.support.scripts import CHECKOUT, run_python

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
RELATIVE_LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)")
FENCED = re.compile(r"```.*?```", re.DOTALL)
INLINE_CODE = re.compile(r"`[^`]*`")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)


def script_of(markdown):
    """The page with all but its examples blanked, so a traceback gives the page's line numbers."""
    script = ""
    for block in BLOCK.finditer(markdown):
        lines_before = markdown.count("\n", 0, block.start(2))
        script += "\n" * (lines_before - script.count("\n")) + textwrap.dedent(block[2])
    return script


def links_of(page):
    """(file, anchor) of each link within the checkout. The anchor may be empty."""
    prose = INLINE_CODE.sub("code", FENCED.sub("", page.read_text()))
    return [
        ((page.parent / path).resolve() if path else page, anchor)
        for path, anchor in RELATIVE_LINK.findall(prose)
    ]


def anchors_of(page):
    """The anchors that GitHub gives the page's headings."""
    headings = HEADING.findall(FENCED.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    return [
        (file.name, anchor)
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]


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


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    (tmp_path / "other.md").write_text("## Ray's `init`, again\n```sh\n# comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n[a](#top) [b](other.md#rays-init-again) [c](https://example.org#x) `f[0](x)`\n"
        "[d](#bottom) [two\nlines](other.md#comment) [f](gone.md)\n"
    )
    assert broken_links(page) == [("page.md", "bottom"), ("other.md", "comment"), ("gone.md", "")]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    assert broken_links(page) == []


def test_the_index_lists_every_page_and_example():
    listed = {file for file, _ in links_of(CHECKOUT / "docs" / "README.md")}
    wanted = [*PAGES, *(CHECKOUT / "examples").glob("*.py")]
    assert [name_of(f) for f in wanted if f.name != "README.md" and f.resolve() not in listed] == []
