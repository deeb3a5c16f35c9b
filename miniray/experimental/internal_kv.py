"""Keys and values that every process shares, for the life of the runtime."""

from __future__ import annotations

import weakref
from typing import Any

from miniray._client.client import Client
from miniray._client.scope import current_scope
from miniray._wire import messages
from miniray.exceptions import RaySystemError

_Text = str | bytes
_RESERVED_BY_RAY = b"@namespace_"
_USERS_NOTES = b"kv:"  # apart from the notes that miniray keeps itself

_disconnected: weakref.WeakSet[Client] = weakref.WeakSet()


class _Store:
    """The key-value part of Ray's `GcsClient`. The head answers at once, so no timeout expires."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def internal_kv_get(
        self, key: _Text, namespace: _Text | None = None, timeout: float | None = None
    ) -> bytes | None:
        return next(iter(self._read(key, namespace, is_prefix=False).values()), None)

    def internal_kv_multi_get(
        self, keys: list[_Text], namespace: _Text | None = None, timeout: float | None = None
    ) -> dict[bytes, bytes]:
        found = [self._read(key, namespace, is_prefix=False) for key in keys]
        return {key: value for each in found for key, value in each.items()}

    def internal_kv_exists(
        self, key: _Text, namespace: _Text | None = None, timeout: float | None = None
    ) -> bool:
        return bool(self._read(key, namespace, is_prefix=False))

    def internal_kv_keys(
        self, prefix: _Text, namespace: _Text | None = None, timeout: float | None = None
    ) -> list[bytes]:
        return list(self._read(_bytes("prefix", prefix, TypeError), namespace, is_prefix=True))

    def internal_kv_put(
        self,
        key: _Text,
        value: _Text,
        overwrite: bool = False,
        namespace: _Text | None = None,
        timeout: float | None = None,
    ) -> int:
        """How many keys were added: 0 or 1."""
        if not isinstance(overwrite, bool):
            raise AssertionError(f"overwrite must be a bool, not {type(overwrite)}.")
        note = messages.WriteNote(*_address(key, namespace), _bytes("value", value), overwrite)
        return int(not self._client.ask(note))

    def internal_kv_del(
        self,
        key: _Text,
        del_by_prefix: bool = False,
        namespace: _Text | None = None,
        timeout: float | None = None,
    ) -> int:
        query = messages.EraseNotes(*_address(key, namespace), bool(del_by_prefix))
        return int(self._client.ask(query))

    def _read(self, key: _Text, namespace: _Text | None, is_prefix: bool) -> dict[bytes, bytes]:
        return dict(self._client.ask(messages.ReadNotes(*_address(key, namespace), is_prefix)))


def _bytes(what: str, given: object, error: type[Exception] = AssertionError) -> bytes:
    if not isinstance(given, str | bytes):
        raise error(f"A {what} must be str or bytes, not {type(given)}.")
    return given.encode() if isinstance(given, str) else bytes(given)


def _address(key: _Text, namespace: _Text | None) -> tuple[bytes, bytes]:
    key = _bytes("key", key)
    if key.startswith(_RESERVED_BY_RAY):
        raise RaySystemError(f"Key can't start with {_RESERVED_BY_RAY.decode()}")
    return _USERS_NOTES + _bytes("namespace", namespace or b"", TypeError), key


def internal_kv_get_gcs_client() -> Any:
    """The store, or None before `init`."""
    scope = current_scope()
    return None if scope is None or scope.client in _disconnected else _Store(scope.client)


def _store() -> _Store:
    store: _Store | None = internal_kv_get_gcs_client()
    if store is None:
        raise RaySystemError("internal_kv is not initialized. Call ray.init() first.")
    return store


def _internal_kv_reset() -> None:
    """Disconnect this process from the store, whose contents stay."""
    if scope := current_scope():
        _disconnected.add(scope.client)


def _initialize_internal_kv(gcs_client: _Store) -> None:
    """Undo `_internal_kv_reset`."""
    _disconnected.discard(gcs_client._client)


def _internal_kv_initialized() -> bool:
    return internal_kv_get_gcs_client() is not None


def _internal_kv_get(key: _Text, *, namespace: _Text | None = None) -> bytes | None:
    return _store().internal_kv_get(key, namespace)


def _internal_kv_exists(key: _Text, *, namespace: _Text | None = None) -> bool:
    return _store().internal_kv_exists(key, namespace)


def _internal_kv_put(
    key: _Text, value: _Text, overwrite: bool = True, *, namespace: _Text | None = None
) -> bool:
    """Returns whether the key already existed."""
    return not _store().internal_kv_put(key, value, overwrite, namespace)


def _internal_kv_del(
    key: _Text, *, del_by_prefix: bool = False, namespace: _Text | None = None
) -> int:
    """Returns how many keys were deleted."""
    return _store().internal_kv_del(key, del_by_prefix, namespace)


def _internal_kv_list(prefix: _Text, *, namespace: _Text | None = None) -> list[bytes]:
    return _store().internal_kv_keys(prefix, namespace)


def _pin_runtime_env_uri(uri: str, *, expiration_s: int) -> None:
    """Ray would keep an uploaded package for that long. Here nothing is uploaded or evicted."""
