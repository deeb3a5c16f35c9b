"""Where older Ray kept its helpers for tests."""

from miniray._common.test_utils import *  # noqa: F403
