import pytest


def slow(*values):
    """A case of `parametrize` that only the full run takes."""
    return pytest.param(*values, marks=pytest.mark.slow)
