"""Making remote things, finding them, stopping them, and asking about the machine."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from miniray._api import session as _session
from miniray._api.actor_class import ActorClass
from miniray._api.handles import ActorHandle
from miniray._api.remote_function import RemoteFunction
from miniray._api.signature import is_function
from miniray._client.refs import ObjectRef
from miniray._client.streams import ObjectRefGenerator
from miniray._launch.settings import check_namespace
from miniray._wire import messages
from miniray.exceptions import ActorHandleNotFoundError
from miniray.exceptions._warnings import refuse_as_ray

if TYPE_CHECKING:
    from miniray._api.decorator_types import Decorator, ManyResultsDecorator

T = TypeVar("T")


@overload
def remote(cls: type[T], /) -> ActorClass[T]: ...  # type: ignore[overload-overlap]
@overload
def remote(  # type: ignore[overload-overlap]
    generator: Callable[..., Iterator[object]], /
) -> RemoteFunction[ObjectRefGenerator]: ...
@overload
def remote(function: Callable[..., T], /) -> RemoteFunction[ObjectRef[T]]: ...
@overload
def remote(*, num_returns: Literal[1] | None = None, **options: Any) -> Decorator: ...
@overload
def remote(*, num_returns: int | str, **options: Any) -> ManyResultsDecorator: ...
def remote(*args: Any, **options: Any) -> Any:
    """Make a function a task, or a class an actor: `@remote` or `@remote(num_cpus=2)`."""
    if len(args) == 1 and not options and callable(args[0]):
        return _make_remote(args[0], {})
    if args or not options:
        raise AssertionError(
            "The @ray.remote decorator must be applied either with no arguments and no"
            " parentheses, for example '@ray.remote', or with keyword options, for example"
            " '@ray.remote(num_returns=2, resources={\"CustomResource\": 1})'."
        )
    return functools.partial(_make_remote, options=options)


def _make_remote(definition: Any, options: dict[str, Any]) -> RemoteFunction | ActorClass:
    if inspect.isclass(definition):
        return ActorClass(definition, options)
    if is_function(definition):
        return RemoteFunction(definition, options)
    raise TypeError("The @ray.remote decorator must be applied to either a function or a class.")


def get_actor(name: str, namespace: str | None = None) -> ActorHandle:
    """The handle of a named actor."""
    if not name:
        raise ValueError("Please supply a non-empty value to get_actor")
    if not isinstance(name, str):
        raise TypeError(f"An actor's name must be a string, not {type(name)}.")
    check_namespace(namespace)
    client = _session.scope().client
    if found := client.find_actor(name, namespace or client.job.namespace):
        return ActorHandle(*found)
    raise ValueError(
        f"Failed to look up actor with name '{name}'. It was never made, it has died, or it is in"
        " another namespace."
    )


def kill(actor: ActorHandle, *, no_restart: bool = True) -> None:
    """End an actor at once. Its unfinished calls fail, and no exit handler runs."""
    if not isinstance(actor, ActorHandle):
        raise ValueError(
            "ray.kill() only supported for actors. For tasks, try ray.cancel()."
            f" Got: {type(actor)}."
        )
    actor._ray_actor._client.check_not_forked()
    client = _session.scope().client
    if actor._ray_actor._client is client:
        client.ask(messages.KillActor(actor._ray_actor._id, bool(no_restart)))
    else:
        refuse_as_ray(
            ActorHandleNotFoundError(
                "ActorHandle objects are not valid across Ray sessions. This one is from before"
                " the last shutdown."
            )
        )


def cancel(
    ray_waitable: ObjectRef[Any] | ObjectRefGenerator,
    *,
    force: bool = False,
    recursive: bool = True,
) -> None:
    """Cancel a call. A running task gets KeyboardInterrupt, or with `force` loses its worker."""
    ref = ray_waitable.completed() if isinstance(ray_waitable, ObjectRefGenerator) else ray_waitable
    if not isinstance(ref, ObjectRef):
        raise TypeError(
            "ray.cancel() only supported for object refs. For actors, try ray.kill()."
            f" Got: {type(ref)}."
        )
    if force and (call := ref._call) and call.target.actor is not None:
        raise ValueError("force=True is not supported for actor tasks.")
    ref._client.cancel(ref, bool(force), bool(recursive))
