"""The context of the running driver, task or actor."""

from miniray._api.runtime_context import RuntimeContext, get_runtime_context

__all__ = ["RuntimeContext", "get_runtime_context"]
