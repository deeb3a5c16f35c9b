"""Actor classes, handles and methods."""

from miniray._api.actor_class import ActorClass, ActorClassInheritanceException, exit_actor, method
from miniray._api.handles import ActorHandle, ActorMethod

__all__ = [
    "ActorClass",
    "ActorClassInheritanceException",
    "ActorHandle",
    "ActorMethod",
    "ActorProxy",
    "exit_actor",
    "method",
]

ActorProxy = ActorHandle
