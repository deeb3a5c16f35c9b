"""Ray's exception hierarchy."""

from __future__ import annotations

import contextlib
import importlib
import os
import pickle
import types
from typing import Any

from miniray._wire import pickling as _pickling
from miniray._wire.inspection import show as _show

_ARGS = vars(BaseException)["args"]  # a class may hide its own


class RayError(Exception):
    """The base of every error that the runtime raises."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self.args), self.__dict__


def _allocate(kind: type, *args: object) -> Any:
    """An instance made by a built-in base, so that none of the class's own code runs.

    Python lets only one of the bases make it, and not always the first: MemoryError refuses.
    """
    for base in kind.__mro__:
        if isinstance(new := vars(base).get("__new__"), types.BuiltinFunctionType):
            with contextlib.suppress(TypeError):
                return new(kind, *args)
    raise TypeError(f"cannot create '{kind.__name__}' instances")


def _restore(kind: type[RayError], args: tuple[Any, ...]) -> RayError:
    """Rebuild an error without its constructor, whose parameters need not be its `args`."""
    error: RayError = _allocate(kind)
    error.args = args
    return error


class RayTaskError(RayError):
    """A task or actor method raised `cause`.

    `get` raises it as an instance of the cause's class too, so ordinary `except` clauses work.
    """

    def __init__(
        self,
        function_name: str,
        traceback_str: str,
        cause: BaseException,
        proctitle: str | None = None,
        pid: int | None = None,
        ip: str | None = None,
        actor_repr: str | None = None,
        actor_id: str | None = None,
    ) -> None:
        super().__init__(function_name, traceback_str, cause)
        self.function_name = function_name
        self.traceback_str = traceback_str
        self.cause = cause
        self.proctitle = proctitle or f"ray::{function_name}"
        self.pid = pid or os.getpid()
        self.ip = ip or "127.0.0.1"
        self.actor_repr = actor_repr
        self._actor_id = actor_id

    def as_instanceof_cause(self) -> RayTaskError:
        """This error as an instance of its cause's class too, if that class can be extended."""
        if isinstance(self, type(self.cause)):
            return self
        try:
            return self.make_dual_exception_instance()
        except Exception as problem:
            import logging  # a slow import, which few programs need

            logging.getLogger(__name__).warning(
                "User exception type %s in RayTaskError can't be subclassed! It is raised as"
                " RayTaskError only, and `ray_task_error.cause` is the exception itself: %s",
                type(self.cause),
                problem,
            )
            return self

    def make_dual_exception_instance(self) -> RayTaskError:
        """Like `as_instanceof_cause`, but raises if the cause's class cannot be extended."""
        cause = self.cause
        name = f"RayTaskError({type(cause).__name__})"
        members = {"__getattr__": _attribute_of_cause, "__module__": __name__}
        kind: Any = type(name, (RayTaskError, type(cause)), members)
        is_group = any(base.__name__ == "BaseExceptionGroup" for base in kind.__mro__)
        given: Any = cause
        args = (given.message, given.exceptions) if is_group else _ARGS.__get__(cause)
        dual: RayTaskError = _allocate(kind, *args)
        dual.__dict__.update(self.__dict__)
        _ARGS.__set__(dual, (cause,))
        return dual

    def __str__(self) -> str:
        where = f"pid={self.pid}, ip={self.ip}"
        if self.actor_repr:
            where += f", actor_id={self._actor_id}, repr={self.actor_repr}"
        frames = self.traceback_str.strip("\n").removeprefix("Traceback (most recent call last):\n")
        return f"{self.proctitle}() ({where})\n{frames}"

    def __reduce__(self) -> tuple[Any, ...]:
        # The cause is pickled apart, so that its failure on either side spares the traceback.
        try:
            cause = _pickling.dumps(self.cause)
        except (Exception, SystemExit) as problem:
            kind = type(self.cause)
            why = _show(problem)
            cause = pickle.dumps(
                RayError(
                    f"Exception {kind.__module__}.{kind.__name__} isn't serializable: {why}."
                    f"\nOriginal exception details:\n{self.traceback_str}"
                )
            )
        origin = self.proctitle, self.pid, self.ip, self.actor_repr, self._actor_id
        dual = type(self) is not RayTaskError
        return _restore_task_error, (self.function_name, self.traceback_str, cause, origin, dual)


def _attribute_of_cause(error: RayTaskError, name: str) -> Any:
    return getattr(error.__dict__.get("cause"), name)


def _restore_task_error(
    name: str, trace: str, pickled_cause: bytes, origin: tuple[Any, ...], dual: bool
) -> RayError:
    try:
        cause = pickle.loads(pickled_cause)
    except (Exception, SystemExit):
        return UnserializableException(trace)
    error = RayTaskError(name, trace, cause, *origin)
    return error.as_instanceof_cause() if dual else error


class UnserializableException(RayError):
    """A task raised an exception that could not be rebuilt in this process."""

    def __init__(self, original_stack_trace: str) -> None:
        super().__init__(
            "Failed to deserialize exception. The class that the task raised must be importable"
            f" here and accept its own `args`.\nOriginal exception:\n{original_stack_trace}"
        )


class TaskCancelledError(RayError):
    """The call was cancelled."""

    def __init__(self, task_id: object = None, error_message: str | None = None) -> None:
        subject = "The task" if task_id is None else f"Task: {task_id}"
        super().__init__(f"{subject} was cancelled. {error_message or ''}".strip())
        self.task_id = task_id
        self.error_message = error_message


class WorkerCrashedError(RayError):
    """The worker died while it ran the task, and no retry is left."""


class RayActorError(RayError):
    """The actor could not finish the call."""

    def __init__(
        self,
        actor_id: str | None = None,
        error_msg: str = "The actor experienced an error before finishing this task.",
        actor_init_failed: bool = False,
        preempted: bool = False,
    ) -> None:
        super().__init__(error_msg)
        self.actor_id = actor_id
        self.error_msg = error_msg
        self.actor_init_failed = actor_init_failed
        self.preempted = preempted


class ActorDiedError(RayActorError):
    """The actor is dead and will not restart. `cause` is its constructor's error, or a reason."""

    def __init__(
        self, cause: RayTaskError | str | None = None, actor_id: str | None = None
    ) -> None:
        in_constructor = isinstance(cause, RayTaskError)
        if in_constructor:
            text = f"The actor died because of an error raised in its creation task, {cause}"
        else:
            text = f"The actor died unexpectedly before finishing this task. {cause or ''}"
        super().__init__(actor_id, text.strip(), in_constructor)
        self.cause = cause if in_constructor else None


class ActorUnavailableError(RayActorError):
    """The actor lost the call and is restarting; later calls may succeed."""

    def __init__(self, error_message: str, actor_id: bytes | None) -> None:
        name = actor_id.hex() if actor_id else None
        super().__init__(
            name,
            f"The actor {name} is unavailable: {error_message}"
            " The task may or may not have been executed on the actor.",
        )


class RaySystemError(RayError):
    """The runtime itself failed, or a value could not be deserialized."""

    def __init__(self, client_exc: object, traceback_str: str | None = None) -> None:
        trace = f"\ntraceback: {traceback_str}" if traceback_str else ""
        super().__init__(f"System error: {client_exc}{trace}")
        self.client_exc = client_exc
        self.traceback_str = traceback_str


class RayChannelError(RaySystemError):
    """The compiled graph has been torn down."""


class RayChannelTimeoutError(RayChannelError, TimeoutError):
    """A compiled graph's result did not come in time."""


class RayCgraphCapacityExceeded(RaySystemError):
    """A compiled graph has too many executions in flight, or too many results unread."""


class ObjectLostError(RayError):
    """The object no longer exists."""

    _why = "Every reference to it was gone before this one was made."

    def __init__(
        self, object_ref_hex: str, owner_address: bytes | None = None, call_site: str = ""
    ) -> None:
        super().__init__(f"Failed to retrieve object {object_ref_hex}. {self._why}")
        self.object_ref_hex = object_ref_hex
        self.owner_address = owner_address
        self.call_site = call_site


class OwnerDiedError(ObjectLostError):
    """The process that made the ref died before the value was ready."""

    _why = "The object's owner has exited: the process that made the ref died first."


class ObjectReconstructionFailedError(ObjectLostError):
    """The object was lost with its node, and cannot be computed again."""

    def __init__(
        self,
        object_ref_hex: str,
        owner_address: bytes | None = None,
        call_site: str = "",
        reason: str | None = None,
        reason_message: str | None = None,
    ) -> None:
        self.reason, self.reason_message = reason, reason_message or "It cannot be computed again."
        self._why = f"Its node was removed.\n\n[{reason or 'UNKNOWN'}] {self.reason_message}"
        super().__init__(object_ref_hex, owner_address, call_site)


class NodeDiedError(RayError):
    """The node that ran the task was removed, and the task has no retry left."""


class GetTimeoutError(RayError, TimeoutError):
    """`get` ran out of time. The work goes on."""


class DeadlockError(RayError):
    """A `get` without a timeout is certain never to return. Ray would wait for ever."""


class OutOfMemoryError(RayError):
    """The worker was ended because the machine was about to run out of memory."""


class ObjectStoreFullError(RayError):
    """Neither the shared memory nor the disk has room for the value."""


class PendingCallsLimitExceeded(RayError):
    """The actor already has `max_pending_calls` unfinished calls from this caller."""


class AsyncioActorExit(RayError):
    """Raised by `exit_actor` inside an async actor."""


class _ExplainedError(RayError):
    _summary = ""

    def __init__(self, error_message: str | None = None) -> None:
        super().__init__(f"{self._summary} {error_message or ''}".strip())
        self.error_message = error_message


class RuntimeEnvSetupError(_ExplainedError):
    """The `runtime_env` could not be applied."""

    _summary = "Failed to set up runtime environment."


class TaskUnschedulableError(_ExplainedError):
    """The task's scheduling strategy can never be met."""

    _summary = "The task is not schedulable:"


class ActorUnschedulableError(_ExplainedError):
    """The actor's scheduling strategy can never be met."""

    _summary = "The actor is not schedulable:"


class TaskPlacementGroupRemoved(_ExplainedError):
    """The task's placement group was removed."""

    _summary = "The placement group corresponding to this task has been removed."


class ActorPlacementGroupRemoved(_ExplainedError):
    """The actor's placement group was removed."""

    _summary = "The placement group corresponding to this Actor has been removed."


class ActorAlreadyExistsError(RayError, ValueError):
    """The actor's name is taken in its namespace."""


class ActorHandleNotFoundError(RayError, ValueError):
    """The handle belongs to a runtime that has been shut down."""


def __getattr__(name: str) -> Any:
    """The errors that miniray never raises are loaded when one is named."""
    if not name.startswith("_"):
        unraised = vars(importlib.import_module("miniray.exceptions._unraised"))
        if name in unraised:
            return unraised[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
