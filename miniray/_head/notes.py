"""Keys and values that any process may store for the life of the runtime."""

from __future__ import annotations

import collections

from miniray._wire import messages


class Notes:
    def __init__(self) -> None:
        self.books: dict[bytes, dict[bytes, bytes]] = collections.defaultdict(dict)

    def write(self, _: int, message: messages.WriteNote) -> bool:
        book = self.books[message.namespace]
        existed = message.key in book
        if message.overwrite or not existed:
            book[message.key] = message.value
        return existed

    def read(self, _: int, query: messages.ReadNotes) -> dict[bytes, bytes]:
        book = self.books.get(query.namespace, {})
        if query.is_prefix:
            return {key: value for key, value in book.items() if key.startswith(query.key)}
        return {query.key: book[query.key]} if query.key in book else {}

    def erase(self, client: int, query: messages.EraseNotes) -> int:
        found = self.read(client, messages.ReadNotes(*query))
        for key in found:
            del self.books[query.namespace][key]
        return len(found)
