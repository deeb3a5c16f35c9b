"""The results of a compiled graph, at Ray's path."""

from miniray.dag._refs import CompiledDAGFuture, CompiledDAGRef

__all__ = ["CompiledDAGFuture", "CompiledDAGRef"]
