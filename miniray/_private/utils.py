"""Where older Ray kept these helpers."""

from miniray._common.utils import *  # noqa: F403
