"""The old path of `util.state`."""

from miniray.util.state import *  # noqa: F403
