"""On which nodes of a cluster each large value is, and what a node's removal takes away.

The nodes share one arena, so no bytes move or vanish. A block counts as being on the node that
wrote it and on those that have read it, which is where Ray would have copies.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable

from miniray._head.directory import Directory
from miniray._head.effects import Effects
from miniray._wire import messages
from miniray._wire.ids import maker_of
from miniray._wire.payloads import block_of, is_failure

_ANSWER_SECONDS = 2.0  # a process that is stopped must not hold up a removal


class Locations:
    def __init__(
        self, effects: Effects, directory: Directory, clients: set[int], head_node: str
    ) -> None:
        self._effects = effects
        self._directory = directory
        self._clients = clients
        self._head_node = head_node
        self.homes: dict[int, str] = {}  # each worker's node, kept after the worker has ended
        self._copies: dict[int, set[str]] = {}
        self._unheard: dict[str, tuple[set[int], Callable[[], None]]] = {}  # by removed node

    def _home(self, client: int) -> str:
        return self.homes.get(client, self._head_node)

    def add(self, block: int, client: int) -> None:
        self._copies[block] = {self._home(client)}

    def forget(self, block: int) -> None:
        self._copies.pop(block, None)

    def copied(self, client: int, message: messages.Copied) -> None:
        for block in self._copies.keys() & message.blocks:
            self._copies[block].add(self._home(client))

    def locate(self, _: int, message: messages.Locate) -> list[list[str]]:
        return [self.nodes_of(id_) for id_ in message.ids]

    def nodes_of(self, id_: int) -> list[str]:
        return sorted(self._copies.get(id_, [self._home(maker_of(id_))]))

    def unfulfil(self, client: int, message: messages.Unfulfil) -> None:
        owned = [id_ for id_ in message.ids if maker_of(id_) == client]
        self._tell_holders(self._directory.unfulfil(owned), but=client)

    def _tell_holders(self, ids: Iterable[int], but: int | None = None) -> None:
        by_holder = collections.defaultdict(list)
        for id_ in ids:
            for holder in self._directory.entries[id_].holders - {but}:
                by_holder[holder].append(id_)
        for holder, held in sorted(by_holder.items()):
            self._effects.send(holder, messages.Unfulfil(held))

    def lose_node(self, node: str, then: Callable[[], None]) -> None:
        """Call this after its workers have exited. `then` runs once all clients know the losses."""
        lost = {block for block, nodes in self._copies.items() if nodes == {node}}
        for nodes in self._copies.values():
            nodes.discard(node)
        orphans = [
            id_
            for id_, entry in self._directory.entries.items()
            if entry.payload is not None
            and not is_failure(entry.payload)
            and maker_of(id_) not in self._clients
            and (self._home(maker_of(id_)) == node or block_of(entry.payload) in lost)
        ]
        self._directory.lose_with_owner(orphans)
        self._tell_holders(orphans)
        self._unheard[node] = set(self._clients), then
        for client in sorted(self._clients):
            self._effects.send(client, messages.BlocksLost(node, sorted(lost)))
        self._effects.call_later(_ANSWER_SECONDS, lambda: self._stop_waiting(node))

    def loss_heard(self, client: int, message: messages.LossHeard) -> None:
        if message.node in self._unheard:
            waiting, _ = self._unheard[message.node]
            waiting.discard(client)
            if not waiting:
                self._stop_waiting(message.node)

    def drop_client(self, client: int) -> None:
        for node in list(self._unheard):
            self.loss_heard(client, messages.LossHeard(node))

    def _stop_waiting(self, node: str) -> None:
        if node in self._unheard:
            self._unheard.pop(node)[1]()
