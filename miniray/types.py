"""Names for annotations."""

from miniray._client.refs import ObjectRef

__all__ = ["ObjectRef"]
