"""A fixture for the conftest files of tests that are about miniray alone."""

import pytest

import miniray


@pytest.fixture
def start():
    """start(**options) starts miniray for this test alone, and returns it."""

    def init(**options):
        miniray.init(**{"num_cpus": 2, **options})
        return miniray

    yield init
    miniray.shutdown()
