import pytest

from bench.compare import Row, interleaved, summarise, table

RATE = Row("rate", "A rate", "calls/s", target=20)
DELAY = Row("delay", "A delay", "ms", target=12, lower_is_better=True)


def test_every_round_runs_every_contender_and_the_first_place_rotates():
    order = [f"{name}{number}" for number, name in interleaved("abc", 3)]
    assert order == ["a0", "b0", "c0", "b1", "c1", "a1", "c2", "a2", "b2"]


def test_summary_gives_median_spread_and_ratio():
    summary = summarise(RATE, {"ours": [900, 1000, 1500], "peer": [40, 50, 50]}, "ours")
    assert summary["results"]["ours"]["median"] == 1000
    assert summary["results"]["ours"]["spread"] == pytest.approx(0.3)
    assert summary["ratios"] == {"peer": 20}


def test_ratio_is_inverted_where_lower_is_better():
    assert summarise(DELAY, {"ours": [10], "peer": [50]}, "ours")["ratios"] == {"peer": 5}


def test_table_says_which_rows_fall_short():
    summaries = [
        summarise(RATE, {"ours": [31234, 31234], "peer": [900, 1100]}, "ours"),
        summarise(DELAY, {"ours": [10], "peer": [50], "other": [2.5]}, "ours"),
    ]
    lines = table(summaries, ["ours", "peer", "other"], main_peer="peer").splitlines()
    heading, _, rate, delay = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    assert heading == ["row", "unit", "ours", "peer", "ratio", "target", "other", "ratio"]
    assert rate == ["rate", "calls/s", "31,200 ±0%", "1,000 ±10%", "31.2x", "20x", "", ""]
    assert delay == ["delay", "ms", "10", "50", "5x", "short of 12x", "2.5", "0.25x"]


def test_a_row_may_have_a_target_for_each_peer():
    row = Row("rate", "A rate", "calls/s", target=20, other_targets={"floor": 0.25})
    summary = summarise(row, {"ours": [100], "peer": [4], "floor": [500]}, "ours")
    *_, line = table([summary], ["ours", "peer", "floor"], main_peer="peer").splitlines()
    cells = [cell.strip() for cell in line.split("|")[4:-1]]
    assert cells == ["4", "25x", "20x", "500", "0.2x", "short of 0.25x"]
