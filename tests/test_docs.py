"""Each page's `python` blocks run, in order, as one script. A fragment is fenced as `py`.

Its `rl` commands parse, and its links lead somewhere.
"""

import re
import shlex
import textwrap

import pytest

from rl import cli
from tests.support.project import Project
from tests.support.scripts import CHECKOUT, run_python

DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", *sorted(DOCS.rglob("*.md"))]
SLOW_PAGES = {DOCS / "checkpoints.md", DOCS / "start-training.md", DOCS / "sweeps.md"}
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


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def rl_commands_of(page):
    """The arguments of each `rl` command in the page's `sh` blocks."""
    lines = "".join(blocks_of(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("rl ")]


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


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow] if page in SLOW_PAGES else [])
        for page in PAGES
        if script_of(page.read_text())
    ],
    ids=name_of,
)
def test_examples_run(page, tmp_path):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(script_of(page.read_text()))
    run_python(script, cwd=tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if rl_commands_of(page)], ids=name_of)
def test_rl_takes_the_options_of_each_command(page):
    for arguments in rl_commands_of(page):
        assert cli._parse(arguments).command == arguments[0]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_start_for_training_can_be_followed(tmp_path):
    for arguments in rl_commands_of(DOCS / "start-training.md"):
        run_python("-m", "rl", *arguments, cwd=tmp_path)
    made = {file.name for file in tmp_path.iterdir()}
    assert made == {"runs", "curve.png", "pole.gif", "policy.pt2", "rates.png"}
    best = (tmp_path / "runs/rates/summary.csv").read_text().splitlines()[1]
    assert best.startswith("1,0.003,")


def test_the_start_for_testing_finds_its_race_and_fixes_it(tmp_path):
    words, test, fix = blocks_of(DOCS / "start-testing.md", "py")
    project = Project(tmp_path)
    project.write({"words.py": words, "test_words.py": test})
    assert "assert [4, 2] == [2, 4]" in project.pytest("--miniray-explore=100", status=1).stdout
    project.write({"words.py": words.partition("pending, counts")[0] + fix})
    assert "Schedules: 100" in project.pytest("--miniray-explore=100").stdout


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
    listed = {file for file, _ in links_of(DOCS / "README.md")}
    wanted = [*PAGES, *(CHECKOUT / "examples").glob("*.py")]
    assert [name_of(f) for f in wanted if f.name != "README.md" and f.resolve() not in listed] == []
