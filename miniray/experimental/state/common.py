"""The old path of `util.state.common`."""

from miniray.util.state.common import *  # noqa: F403
