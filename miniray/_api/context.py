"""What `init` returns, and what it remembers between runs."""

from __future__ import annotations

import os
import platform
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from miniray._client.client import Client
from miniray._client.scope import current_scope
from miniray._dropin.alias import RAY_VERSION
from miniray._launch.settings import NODE_ADDRESS
from miniray.exceptions._warnings import refuse_as_ray

_session_dirs: dict[bytes, str] = {}


class _StartOnRay:
    """`get_runtime_context` starts a runtime on Ray, which a later `init` then runs into."""

    happened = False

    def check(self, ignore_reinit_error: bool) -> None:
        happened, self.happened = self.happened, False
        if happened and not ignore_reinit_error:
            refuse_as_ray(
                RuntimeError(
                    "Maybe you called ray.init twice by accident? get_runtime_context() has"
                    " already started a runtime."
                )
            )


start_on_ray = _StartOnRay()


def session_name(session: bytes) -> str:
    return f"session_{session.hex()}"


def remove_session_dir(client: Client) -> None:
    folder = _session_dirs.pop(client.settings.session, "")
    if os.path.isdir(folder):
        import shutil  # a slow import, which few programs need

        shutil.rmtree(folder, ignore_errors=True)


class _AddressInfo(dict[str, Any]):
    """Makes the session's folder when it is looked up, so other programs leave nothing on disk."""

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        scope = current_scope() if key == "session_dir" else None
        if scope and value.endswith(session_name(scope.client.settings.session)):
            os.makedirs(value, mode=0o700, exist_ok=True)
        return value

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


class BaseContext(Mapping[str, Any]):
    """What `init` returns. As a context manager it shuts the runtime down."""

    dashboard_url = None
    ray_version = RAY_VERSION

    def __init__(
        self, client: Client, shutdown: Callable[[], None], temp_dir: str | None = None
    ) -> None:
        session = client.settings.session
        parent = os.path.abspath(os.fsdecode(temp_dir or os.environ.get("TMPDIR") or "/tmp"))
        folder = _session_dirs.setdefault(session, os.path.join(parent, session_name(session)))
        self._shutdown = shutdown
        self.python_version = platform.python_version()
        self.address_info: dict[str, Any] = _AddressInfo(
            address=client.settings.address,
            gcs_address=client.settings.address,
            node_ip_address=NODE_ADDRESS,
            node_id=client.node.id,
            webui_url=None,
            session_dir=folder,
        )

    def __getitem__(self, key: str) -> Any:
        return self.address_info[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.address_info)

    def __len__(self) -> int:
        return len(self.address_info)

    def __enter__(self) -> BaseContext:
        return self

    def __exit__(self, *_: object) -> None:
        self._shutdown()

    def disconnect(self) -> None:
        self._shutdown()
