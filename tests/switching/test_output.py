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
