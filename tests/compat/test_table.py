"""docs/compatibility.md stays true."""

import importlib.metadata
import json
import re
import subprocess
import sys

import pytest

from miniray._dropin.alias import RAY_VERSION
from miniray._launch import settings as _settings
from tests.support.runtimes import require_real_ray
from tests.support.scripts import CHECKOUT

PAGE = (CHECKOUT / "docs" / "compatibility.md").read_text()


def quoted(text):
    return re.findall(r"`([\w.]+)`", text)


@pytest.fixture(scope="module")
def rows():
    """name -> (verdict, notes)"""
    found = {}
    for section in PAGE.split("\n### ")[1:]:
        heading, _, _, _, *lines = section.strip().splitlines()
        prefix = f"{quoted(heading)[0]}.".removeprefix("ray.")
        for line in lines:
            names, verdict, notes = (cell.strip() for cell in line.split("|")[1:-1])
            found.update({prefix + name: (verdict, notes) for name in quoted(names)})
    return found


@pytest.fixture(scope="module")
def facts():
    """name -> the parameters that miniray lacks, or None if it lacks the name"""
    require_real_ray()
    command = [sys.executable, "-m", "tests.compat.public_names"]
    return json.loads(subprocess.check_output(command, cwd=CHECKOUT))


def test_every_public_name_has_a_row(rows, facts):
    assert "get" in facts and not facts.keys() - rows.keys()
    if importlib.metadata.version("ray") == RAY_VERSION:
        assert not rows.keys() - facts.keys()


def test_the_verdicts_are_true(rows, facts):
    def holds(verdict, notes, missing):
        if missing is None:
            return verdict == "Absent"
        return (verdict == "Same" and not missing) or (verdict == "Differs" and notes)

    assert [name for name in rows.keys() & facts if not holds(*rows[name], facts[name])] == []


@pytest.mark.parametrize(
    ("row", "options"),
    [("Accepted, without", _settings.WITHOUT_MEANING), ("Refused when set", _settings.NEEDS_RAY)],
)
def test_the_options_of_init_are_listed(row, options):
    [line] = [line for line in PAGE.splitlines() if line.startswith(f"| {row}")]
    assert set(quoted(line.split("|")[2])) == options
