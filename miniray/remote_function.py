"""The type of a function under `@remote`."""

from miniray._api.remote_function import RemoteFunction

__all__ = ["RemoteFunction"]
