"""Where older Ray kept these helpers."""

from miniray._common.test_utils import *  # noqa: F403
