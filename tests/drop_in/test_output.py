"""What tasks print, and errors that nobody fetched, reach pytest's capture."""

import sys

import pytest


@pytest.mark.parametrize("fixture", ["capsys", "capfd"])
def test_output_is_captured_before_get_returns(miniray_fresh, request, fixture):
    capture = request.getfixturevalue(fixture)

    @miniray_fresh.remote
    def speak(number):
        print(f"out {number}")
        print(f"err {number}", end="", file=sys.stderr)

    for number in range(200):
        miniray_fresh.get(speak.remote(number))
        out, err = capture.readouterr()
        assert f"out {number}\n" in out
        assert f"err {number}\n" in err


def test_only_an_error_that_nobody_fetched_is_reported(miniray_fresh, capsys, eventually):
    @miniray_fresh.remote
    def fail(word):
        raise ValueError(word)

    with pytest.raises(ValueError, match="fetched"):
        miniray_fresh.get(fail.remote("fetched"))
    fail.remote("dropped")
    seen = []
    eventually(lambda: seen.append(capsys.readouterr().err) or "dropped" in "".join(seen))
    assert "".join(seen).count("Unhandled error") == 1
    assert "ValueError: fetched" not in "".join(seen)


@pytest.mark.parametrize(("ignore", "reports"), [("0", 1), ("1", 0)])
def test_an_unfetched_error_that_is_still_held_is_reported_at_shutdown(
    miniray_fresh, capsys, monkeypatch, ignore, reports
):
    monkeypatch.setenv("RAY_IGNORE_UNHANDLED_ERRORS", ignore)
    divide = miniray_fresh.remote(lambda: 1 / 0)
    fetched, held = divide.remote(), divide.remote()
    with pytest.raises(ZeroDivisionError):
        miniray_fresh.get(fetched)
    miniray_fresh.wait([held])
    miniray_fresh.shutdown()
    assert capsys.readouterr().err.count("Unhandled error") == reports
