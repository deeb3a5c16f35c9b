"""Everything that is said to or by the head.

A *client* is a process; a *worker* is what runs calls in one. A docstring that starts with an
arrow gives the answer to a question; the other messages are one-way.

The annotations are not postponed: a named tuple compiles each one that is, at every start.
"""

import binascii
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from miniray._wire.deaths import Death
from miniray._wire.framing import Frame, not_a_message, pack
from miniray._wire.labels import ANY_NODE, NodeChoice, Selector
from miniray._wire.payloads import Payload
from miniray._wire.quantities import Demand


class Settings(NamedTuple):
    """What is fixed for the life of a runtime."""

    session: bytes
    address: str  # by which other drivers join
    is_cluster: bool  # nodes may be added and removed
    kept: bool  # it outlives the process that started it
    arena_fds: Sequence[int]
    portable: bool
    tuning: dict[str, float]  # Ray's own settings that are honoured, by Ray's names


class Job(NamedTuple):
    """What is fixed for a driver and for all the work that it starts.

    Job 0 is that of the processes that only keep or watch a runtime.
    """

    number: int = 0
    driver: int = 0  # its client
    namespace: str = ""
    runtime_env: str = "{}"  # JSON
    detached_by_default: bool = False
    log_to_driver: bool = False
    entrypoint: str = ""
    path: Sequence[str] = ()  # where it differs from that of the process that started the runtime
    pid: int = 0


class NodeSpec(NamedTuple):
    id: str
    name: str
    resources: dict[str, float]
    labels: dict[str, str]
    gpu_names: Sequence[str]
    gpus_named: bool  # by CUDA_VISIBLE_DEVICES
    variables: dict[str, str]  # for its workers' environment


class Shape(NamedTuple):
    """What a worker must have to run a task or an actor."""

    demand: Demand
    runtime_env: str  # JSON
    group: int
    bundle: int
    captures_children: bool
    nodes: NodeChoice = ANY_NODE


class Grant(NamedTuple):
    """What a worker has been given."""

    shape: Shape
    gpus: Sequence[int]


# Objects.


class Allocate(NamedTuple):
    """-> (offset, whether its pages are resident), or the reason why there is no room."""

    block: int
    size: int


class Publish(NamedTuple):
    """-> None. A payload of None is a promise to send `Fulfil`."""

    objects: Sequence[tuple[int, Payload | None]]


class Fulfil(NamedTuple):
    id: int
    payload: Payload


class TakeHold(NamedTuple):
    """-> the ids that no longer exist."""

    ids: Sequence[int]


class HandOver(NamedTuple):
    """-> None. Makes `anchor`, which keeps `ids` alive for as long as `holder` holds it."""

    anchor: int
    holder: int
    ids: Sequence[int]


class Release(NamedTuple):
    ids: Sequence[int]


class Reconcile(NamedTuple):
    """Drops the anchors that a dead worker made for the sender and never delivered."""

    maker: int
    held: Sequence[int]


class Fetch(NamedTuple):
    """-> (id, payload) for those that are ready. `Resolved` follows for each of the others."""

    ids: Sequence[int]


class Resolved(NamedTuple):
    id: int
    payload: Payload


class CollectGarbage(NamedTuple):
    """Resources or room in the arena are short."""


class Copied(NamedTuple):
    """-> None. In a cluster: the sender has read these blocks, so its node has a copy."""

    blocks: Sequence[int]


class Locate(NamedTuple):
    """-> the nodes of each. For an id that is not a block, that of the process that made it."""

    ids: Sequence[int]


class BlocksLost(NamedTuple):
    """They were only on a node that has been removed. It needs a `LossHeard`."""

    node: str
    blocks: Sequence[int]


class LossHeard(NamedTuple):
    node: str


class Unfulfil(NamedTuple):
    """These objects no longer have the value that they had. The head relays it to their holders.

    From their owner, it is a new promise to send `Fulfil`.
    """

    ids: Sequence[int]


# Leases.


class RequestLease(NamedTuple):
    queue: int
    shape: Shape
    requester: int
    label: str
    retriable: bool = True


class WithdrawRequest(NamedTuple):
    queue: int


class LeaseGranted(NamedTuple):
    """With `introduces`, carries a socket to the worker and both ends of its ticket pipe."""

    queue: int
    worker: int
    grant: Grant
    introduces: bool


class LeaseRefused(NamedTuple):
    queue: int
    error: Payload


class LeaseRecalled(NamedTuple):
    """Someone else waits for these resources. Said `again`, it needs a `RecallHeard`."""

    worker: int
    again: bool


class RecallHeard(NamedTuple):
    worker: int


class Dismiss(NamedTuple):
    """The holder of the worker's lease does not answer, so it is to start no more tasks."""

    worker: int


class ReturnLease(NamedTuple):
    worker: int
    connected: bool


class WorkerGone(NamedTuple):
    """A task worker will start no more tasks. All its replies have been written."""

    worker: int
    death: Death


class SetBlocked(NamedTuple):
    worker: int
    blocked: bool


# Actors.


class CreateActor(NamedTuple):
    """-> None, or as `FindActor` if the name is taken."""

    actor: int
    creator: int
    label: str
    shape: Shape
    name: str | None
    namespace: str
    detached: bool
    max_restarts: int
    interface: bytes
    code: Payload
    arguments: Payload
    dependencies: Sequence[tuple[int | str, int]]
    class_name: str = ""  # qualified
    parent: int | None = 0  # the call that makes it; None if the constructor is not to be recorded


class FindActor(NamedTuple):
    """-> (actor, interface), now held by the asker; or None."""

    name: str
    namespace: str


class ListActors(NamedTuple):
    """-> (namespace, name) of every named actor."""


class KillActor(NamedTuple):
    """-> None, once its process is gone."""

    actor: int
    no_restart: bool


class OpenChannel(NamedTuple):
    actor: int
    channel: int


class CloseChannel(NamedTuple):
    actor: int
    channel: int


class ActorUp(NamedTuple):
    """With `introduces`, carries a socket to the actor. Without, the head had none to give."""

    channel: int
    worker: int
    introduces: bool


class ActorDown(NamedTuple):
    channel: int
    error: Payload
    final: bool


# Cancellation and streams.


class CancelObject(NamedTuple):
    """Relayed to the process that made the call."""

    id: int
    force: bool
    recursive: bool


class Interrupt(NamedTuple):
    """Relayed to the worker; with `force` the head kills it instead."""

    worker: int
    call: int
    force: bool
    recursive: bool


class Consumed(NamedTuple):
    """Relayed to the worker: the caller has taken this many items of a stream."""

    worker: int
    call: int
    taken: int


# Deadlocks.


class Waiting(NamedTuple):
    """-> why the wait numbered `wait` can never end, or None.

    `holds_up` is the sync actor or the task whose only thread waits, or 0. `needs` has, for each
    pending ref, what it cannot do without: actors, running tasks, and as `~key`, task queues.
    """

    worker: int
    wait: int
    holds_up: int
    label: str
    needs: Sequence[Sequence[int]]


class DoneWaiting(NamedTuple):
    holds_up: int


# Resources.


class AvailableResources(NamedTuple):
    """-> {name: quantity}."""


class CreateGroup(NamedTuple):
    """-> whether the name was free."""

    group: int
    creator: int
    bundles: Sequence[Demand]
    strategy: str
    name: str
    namespace: str
    detached: bool
    selectors: Sequence[Selector] = ()  # one for each bundle, or none
    preferred_node: str = ""
    same_label: str = ""  # a label in which all of its nodes must agree


class RemoveGroup(NamedTuple):
    """-> None."""

    group: int


class ListGroups(NamedTuple):
    """-> (CreateGroup, state, each bundle's node or "", progress) of every group, or of one."""

    group: int = 0
    name: tuple[str, str] | None = None  # its namespace first


# Nodes and drivers.


class AddNode(NamedTuple):
    """-> None."""

    node: NodeSpec


class RemoveNode(NamedTuple):
    """-> None, once its workers are gone."""

    node: str
    graceful: bool


class ListNodes(NamedTuple):
    """-> (NodeSpec, its free resources, its `Death` or None) of every node that there has been."""


class Join(NamedTuple):
    """A new driver's first message. `Welcome` answers it, or the reason for a refusal.

    It carries the driver's socket for messages, and both ends of two pipes for its job's output.
    """

    version: str
    job: Job  # its `number` is 0 for a process that only watches


class Stop(NamedTuple):
    """Ends a runtime that is kept. The sender's socket ends when every process has."""


class Expel(NamedTuple):
    """-> whether the client was cut off, as one of another job is. It sent a worker nonsense."""

    client: int
    error: str


class Warn(NamedTuple):
    """For a driver that has joined, and so does not see what the head prints."""

    text: str


# Notes.


class WriteNote(NamedTuple):
    """-> whether the key existed."""

    namespace: bytes
    key: bytes
    value: bytes
    overwrite: bool


class ReadNotes(NamedTuple):
    """-> {key: value}."""

    namespace: bytes
    key: bytes
    is_prefix: bool


class EraseNotes(NamedTuple):
    """-> how many there were."""

    namespace: bytes
    key: bytes
    is_prefix: bool


# Looking inside.


class ReadTable(NamedTuple):
    """-> its records."""

    name: str


class Inquire(NamedTuple):
    """-> (the accounts given within `seconds`, the silent clients, older accounts), by client."""

    topic: str
    seconds: float


class AccountWanted(NamedTuple):
    inquiry: int
    topic: str


class Account(NamedTuple):
    """With inquiry 0, it is the last word on its calls of a process that is ending."""

    inquiry: int
    topic: str
    account: bytes


# A worker's life.


class Welcome(NamedTuple):
    """The first message that a new process reads."""

    client: int
    settings: Settings
    job: Job
    node: NodeSpec
    runtime_env: str


class WorkerReady(NamedTuple):
    worker: int
    setup_error: str | None
    pid: int = 0
    hook_failure: str | None = None


class NewCaller(NamedTuple):
    """Carries a socket to the caller and, for tasks, the reading end of a ticket pipe."""

    worker: int
    client: int
    tickets: bool


class Construct(NamedTuple):
    worker: int
    creation: CreateActor
    dependencies: Sequence[tuple[int | str, Payload]]
    grant: Grant
    restarted: bool


class Constructed(NamedTuple):
    worker: int
    repr_name: str = ""  # if its class has a `__repr__`


class Imported(NamedTuple):
    """Loading the code called `label` brought in these slow modules."""

    label: str
    modules: Sequence[str]


class Leaving(NamedTuple):
    """The worker takes no more calls. An actor gives the error for those that remain."""

    worker: int
    error: Payload | None


class Retire(NamedTuple):
    worker: int


class Report(NamedTuple):
    """A warning for the user. One that soon follows another of its `subject` is left out."""

    subject: str
    text: str


class DescriptorsReceived(NamedTuple):
    """On macOS, follows each message that carried descriptors."""


# Between the head and a template.


class StartWorker(NamedTuple):
    """Carries the worker's two sockets to the head and, with `own_output`, its job's pipes."""

    worker: int
    variables: dict[str, str]
    fresh: bool
    own_output: bool


class StartTemplate(NamedTuple):
    """Carries the new template's socket to the head."""

    modules: Sequence[str]


class KillWorker(NamedTuple):
    worker: int


class WorkerExited(NamedTuple):
    worker: int
    reason: str


_TYPES: dict[str, Any] = {
    name: kind for name, kind in globals().items() if hasattr(kind, "_fields")
}


def encode(message: Frame, question: int = 0) -> bytes:
    """`question` is the number under which an answer is expected, or 0."""
    return pack((type(message).__name__, question, message))


def decode(frame: Frame) -> tuple[Any, int]:
    try:
        name, question, fields = frame
        return _TYPES[name](*fields), question
    except (KeyError, TypeError, ValueError):
        raise not_a_message(frame) from None


def version() -> str:
    """Processes that share a runtime must agree in this, or they would misread each other."""
    layout = repr([(name, kind._fields) for name, kind in _TYPES.items()])
    python = ".".join(map(str, sys.version_info[:2]))
    release = sys.modules["miniray"].__version__
    return f"miniray {release} (protocol {binascii.crc32(layout.encode()):08x}) on Python {python}"


def as_shape(fields: Sequence[Any]) -> Shape:
    return Shape._make([*fields[:-1], NodeChoice(*fields[-1])])


def as_grant(fields: Sequence[Any]) -> Grant:
    return Grant(as_shape(fields[0]), fields[1])


def as_welcome(fields: Sequence[Any]) -> Welcome:
    client, settings, job, node, runtime_env = fields
    return Welcome(client, Settings(*settings), Job(*job), NodeSpec(*node), runtime_env)
