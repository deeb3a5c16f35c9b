import pytest

from bench.frames import cli


@pytest.mark.parametrize(("more", "peak", "status"), [(7e8, 8e8, 0), (9e8, 9e8, 1), (7e8, 2e9, 1)])
def test_a_figure_above_its_limit_fails(more, peak, status, monkeypatch, capsys):
    answers = {"fill": [(10_000, more / 10), (100_000, more)], "restore": peak}
    monkeypatch.setattr(cli, "_measure", lambda job, *_: answers[job])
    assert cli.main([]) == status
    assert f"a million steps: {more / 1e8:.2f} GB" in capsys.readouterr().out
