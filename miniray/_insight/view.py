"""One look at a runtime. Each table is fetched once, when it is first needed."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from miniray._client import accounts
from miniray._client.client import Client
from miniray._client.scope import current_scope
from miniray._launch import addresses
from miniray._wire import ids, messages
from miniray._wire.deaths import Death
from miniray._wire.framing import DECODING_ERRORS, new_unpacker
from miniray._wire.id_types import BaseID, JobID
from miniray._wire.records import ActorRecord, JobRecord, NodeRecord, WorkerRecord

_PATIENCE_SECONDS = 2.0  # how long to wait for a process, which may be holding its GIL


class View:
    def __init__(self, client: Client, timeout: float = _PATIENCE_SECONDS) -> None:
        self.client = client
        self.session = client.settings.session
        self.silent: set[int] = set()  # the clients that did not answer
        self._patience = min(max(0.0, float(timeout)), _PATIENCE_SECONDS)

    def hex(self, id_: int, kind: type[BaseID]) -> str | None:
        """Id 0 stands for none."""
        return self.hex_of_any(id_, kind) if id_ else None

    def hex_of_any(self, id_: int, kind: type[BaseID]) -> str:
        return ids.to_binary(id_, self.session, kind.size()).hex()

    def accounts(self, topic: str) -> tuple[dict[int, Any], dict[int, Any]]:
        """By client: the accounts given now, and older ones of clients that are silent or gone.

        This process gives its own first, so a call that it has seen end has ended for its worker.
        """
        own = {}
        if self.client.job.number:
            own[self.client.id] = accounts.give(self.client, topic)
        fresh, silent, older = self.client.ask(messages.Inquire(topic, self._patience))
        given = _decode(own | fresh)
        self.silent.update(silent, fresh.keys() - given.keys())
        return given, _decode(older)

    def _table(self, name: str) -> Any:
        return self.client.ask(messages.ReadTable(name))

    @functools.cached_property
    def actors(self) -> dict[int, ActorRecord]:
        found = map(ActorRecord._make, self._table("actors"))
        return {each.id: each._replace(shape=messages.as_shape(each.shape)) for each in found}

    @functools.cached_property
    def workers(self) -> dict[int, WorkerRecord]:
        """The drivers are listed too."""
        head = self.nodes[0].spec.id
        found = {
            job.driver: WorkerRecord(job.driver, job.pid, head, job.number, 0, "", start, end)
            for job, start, end in self.jobs
        }
        for each in map(WorkerRecord._make, self._table("workers")):
            death = each.death and Death(*each.death)
            found[each.id] = each._replace(death=death)
        return found

    @functools.cached_property
    def drivers(self) -> set[int]:
        return {each.job.driver for each in self.jobs}

    @functools.cached_property
    def jobs(self) -> list[JobRecord]:
        return [JobRecord(messages.Job(*job), *times) for job, *times in self._table("jobs")]

    @functools.cached_property
    def nodes(self) -> list[NodeRecord]:
        """The head node is the first."""
        return [
            NodeRecord(messages.NodeSpec(*spec), free, death and Death(*death), *times)
            for spec, free, death, *times in self._table("nodes")
        ]

    @functools.cached_property
    def groups(self) -> list[tuple[messages.CreateGroup, str, tuple[str, ...], int]]:
        """Each one's creation, its state, its bundles' nodes and its job."""
        table = self._table("groups")
        return [(messages.CreateGroup(*made), state, at, job) for made, state, at, job in table]

    @property
    def stored_bytes(self) -> int:
        return int(self._table("store"))


def job_hex(number: int) -> str:
    return JobID.from_int(number).hex()


def _decode(packed: dict[int, bytes]) -> dict[int, Any]:
    decoded = {}
    for client, account in packed.items():
        unpacker = new_unpacker()
        unpacker.feed(account)
        with contextlib.suppress(*DECODING_ERRORS):
            decoded[client] = unpacker.unpack()
    return decoded


@contextlib.contextmanager
def viewing(address: str | None, timeout: float = _PATIENCE_SECONDS) -> Iterator[View]:
    """This process's own runtime, unless the address is another's. It never starts one."""
    scope = current_scope()
    if scope and address in (None, "", "auto", "local", scope.client.settings.address):
        yield View(scope.client, timeout)
        return
    from miniray._launch.guest import Guest

    chosen = addresses.chosen(address)
    connection = addresses.find(chosen or "auto")
    with contextlib.closing(Guest(connection, messages.Job())) as watcher:
        yield View(watcher.client, timeout)
