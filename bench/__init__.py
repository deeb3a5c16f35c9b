"""Benchmarks: `python -m bench --help`."""

# Each has a `cli` module. With none of them named, the overhead is measured.
SUITES = ("explore", "frames", "learning", "replay", "scale", "soak", "training")
