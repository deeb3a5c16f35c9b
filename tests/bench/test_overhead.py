"""The command works and counts the right things. How fast anything is is for the bench to say."""

import json

import pytest

from bench.compare import summarise
from bench.fresh import MeasurementError, fresh_process
from bench.overhead.cli import main
from bench.overhead.measure import FIRST_REPLIERS
from bench.overhead.rates import CONTENDERS
from bench.overhead.rows import FOOTPRINT, ROWS

BRIEFLY = ["--seconds", "0.01", "--rounds", "1"]


def rows_of(capsys, *argv):
    assert main([*BRIEFLY, "--json", *argv]) == 0
    return {row["name"]: row for row in json.loads(capsys.readouterr().out)["rows"]}


@pytest.mark.slow_on_ray
@pytest.mark.timeout(300)
def test_every_row_runs(runtime_name, capsys):
    rows = rows_of(capsys, "--runtimes", runtime_name)
    assert list(rows) == list(ROWS)
    assert rows.pop("idle_cpu")["results"][runtime_name]["median"] >= 0
    assert all(row["results"][runtime_name]["median"] > 0 for row in rows.values())


@pytest.mark.parametrize(
    "peer",
    [
        peer if peer in ("pipe", "polling") else pytest.param(peer, marks=pytest.mark.slow)
        for peer in CONTENDERS
        if peer not in ("miniray", "ray")
    ],
)
def test_a_peer_runs_the_rows_that_have_a_meaning_for_it(peer, capsys):
    rows = rows_of(capsys, "--runtimes", peer)
    measured = {name for name, row in rows.items() if row["results"]}
    footprint = set(ROWS) & {row.name for row in FOOTPRINT} if peer in FIRST_REPLIERS else set()
    assert measured == set(CONTENDERS[peer].rows) | footprint


def test_named_rows_are_compared_over_rounds(capsys):
    rows = rows_of(capsys, "actor_sync", "--runtimes", "miniray,pipe", "--rounds", "2")
    assert list(rows) == ["actor_sync"]
    ours, theirs = (rows["actor_sync"]["results"][name] for name in ("miniray", "pipe"))
    assert len(ours["samples"]) == len(theirs["samples"]) == 2
    assert rows["actor_sync"]["ratios"] == {"pipe": ours["median"] / theirs["median"]}


@pytest.mark.parametrize(
    "argv, message",
    [
        (["actor_snyc"], "unknown row 'actor_snyc'; did you mean 'actor_sync'?"),
        (["--runtimes", "miniray,pol"], "unknown runtime 'pol'; did you mean 'pool'?"),
        (["--rounds", "0"], "--rounds must be at least 1"),
        (["--seconds", "nan"], "--seconds must be a positive number"),
    ],
)
def test_bad_arguments_are_named(argv, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(argv)
    assert message in capsys.readouterr().err


def test_the_plot_is_drawn(tmp_path):
    plot = pytest.importorskip("bench.overhead.plot", exc_type=ImportError)
    summary = summarise(ROWS["actor_sync"], {"miniray": [30.0], "ray": [1.0]}, "miniray")
    plot.save([summary], tmp_path / "ratios.svg")
    assert "30x" in (tmp_path / "ratios.svg").read_text()


def test_a_crashed_measurement_shows_its_output():
    crashing = fresh_process("bench.overhead.first_reply", "absent", timeout_s=30)
    with pytest.raises(MeasurementError, match="No module named 'absent'"), crashing:
        pass


def test_a_hung_measurement_is_ended():
    endless = fresh_process("timeit", "import time; time.sleep(60)", timeout_s=0.2)
    with pytest.raises(MeasurementError, match="hung"), endless:
        pass
