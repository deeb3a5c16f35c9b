"""The old path of `util.state.exception`."""

from miniray.util.state.exception import *  # noqa: F403
