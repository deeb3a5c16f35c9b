"""Where Ray defines its refs and ids."""

from miniray._client.refs import ObjectRef
from miniray._client.streams import DynamicObjectRefGenerator, ObjectRefGenerator
from miniray._wire.id_types import (
    ActorID,
    JobID,
    NodeID,
    PlacementGroupID,
    TaskID,
    UniqueID,
    WorkerID,
)

__all__ = [
    "ActorID", "DynamicObjectRefGenerator", "JobID", "NodeID", "ObjectRef", "ObjectRefGenerator",
    "PlacementGroupID", "TaskID", "UniqueID", "WorkerID",
]  # fmt: skip
