from tests.support.scripts import CHECKOUT, run_python

EXAMPLES = CHECKOUT / "examples"


def test_parameter_server_counts_up(runtime_name, tmp_path):
    script = EXAMPLES / "parameter_server.py"
    output = run_python(script, "--runtime", runtime_name, "--ticks", 3, cwd=tmp_path)
    assert [line for line in output.splitlines() if line.startswith("tick")] == [
        f"tick {tick}: ids {list(range(10))} values {[tick] * 10}" for tick in (1, 2, 3)
    ]
