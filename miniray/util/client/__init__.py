"""The one name of Ray Client that libraries import whether or not they use it."""

from miniray.util.client import common

__all__ = ["common"]
