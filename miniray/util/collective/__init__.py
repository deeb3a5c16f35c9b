"""Collective operations on numpy arrays and torch tensors, on the CPU."""

from miniray.util.collective.collective import *  # noqa: F403
from miniray.util.collective.collective import __all__ as __all__
