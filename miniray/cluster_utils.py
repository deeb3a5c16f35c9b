"""A cluster of virtual nodes on this machine, for tests."""

from __future__ import annotations

import os
from typing import Any

from miniray._api import session as _session
from miniray._api.context import remove_session_dir
from miniray._client.scope import current_scope
from miniray._launch import node_options, process_state
from miniray._launch import settings as _settings
from miniray._launch.addresses import CLUSTER_VARIABLE, HOST
from miniray._launch.driver import Driver
from miniray._wire import messages
from miniray.exceptions import RaySystemError

__all__ = ["AutoscalingCluster", "Cluster", "cluster_not_supported"]

cluster_not_supported = False

_DEFAULTS = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 150 << 20}
_HONOURED = frozenset({
    *_DEFAULTS, "resources", "labels", "memory", "node_name", "env_vars", "gcs_server_port",
    "object_spilling_directory", "temp_dir", "_system_config",
})  # fmt: skip
# These, and every option that ends in `_port`, set up parts of Ray that are not here.
_WITHOUT_MEANING = frozenset({
    "dashboard_host", "enable_object_reconstruction", "huge_pages", "include_dashboard",
    "include_log_monitor", "log_to_stderr", "no_monitor", "node_ip_address", "num_redis_shards",
    "plasma_directory", "plasma_store_socket_name", "raylet_socket_name", "redirect_output",
    "redis_max_clients", "redis_password", "redis_shard_ports", "redis_username",
    "runtime_env_dir_name", "worker_port_list",
})  # fmt: skip


class Node:
    """What `add_node` returns."""

    node_ip_address = HOST

    def __init__(self, cluster: Cluster, spec: messages.NodeSpec, address: str, head: bool) -> None:
        self.node_id = self.unique_id = spec.id
        self.node_labels = dict(spec.labels)
        self.address = self.gcs_address = address
        self.head = head
        self.address_info = {
            "address": address,
            "gcs_address": address,
            "node_ip_address": HOST,
            "node_id": spec.id,
        }
        self._cluster = cluster
        self._alive = True

    def any_processes_alive(self) -> bool:
        return self._alive

    def remaining_processes_alive(self) -> bool:
        """As on Ray, what was killed through this object does not count."""
        runtime = self._cluster._runtime
        return not (self._alive and runtime and runtime.client.closed)

    def kill_raylet(self, check_alive: bool = True) -> None:
        """The node dies, and stays in the cluster's list."""
        self._cluster._end(self, graceful=False)


class Cluster:
    """Its nodes are pools of resources in one runtime, which the first of them starts."""

    redis_address = redis_password = webui_url = None

    def __init__(
        self,
        initialize_head: bool = False,
        connect: bool = False,
        head_node_args: dict[str, Any] | None = None,
        shutdown_at_exit: bool = True,
        enable_token_auth: bool = True,
    ) -> None:
        """The nodes always end with this process, and only its user can ever reach them."""
        self.head_node: Node | None = None
        self.worker_nodes: set[Node] = set()
        self.connected = False
        self._runtime: Driver | None = None
        if connect and not initialize_head:
            raise RuntimeError("Cannot connect to uninitialized cluster.")
        if initialize_head:
            self.add_node(**head_node_args or {})
        if connect:
            self.connect()

    @property
    def address(self) -> str | None:
        return self.head_node.address if self.head_node else None

    gcs_address = address

    def connect(self, namespace: str | None = None) -> None:
        """Make this process a driver of the cluster."""
        if self.address is None or self.connected:
            raise AssertionError("A cluster needs a head node, and is connected to only once.")
        _session.init(self.address, namespace=namespace, ignore_reinit_error=True)
        self.connected = True

    def add_node(self, wait: bool = True, **node_args: Any) -> Node:
        """The node can take work when this returns, whatever `wait` is."""
        options = _checked(node_args)
        is_head = self._runtime is None
        totals = node_options.resource_totals(
            options["num_cpus"],
            options["num_gpus"],
            options.get("resources"),
            options["object_store_memory"],
            options.get("memory"),
            is_head,
        )
        environment = _settings.checked_runtime_env({"env_vars": options.get("env_vars") or {}})
        spec = node_options.describe(
            totals, options.get("labels"), options.get("node_name"), environment.get("env_vars")
        )
        if self._runtime is None:
            self._runtime = _start(spec, options)
            _running.add(self)
        elif options.get("_system_config"):
            raise ValueError("System config parameters can only be set on the head node.")
        else:
            self._runtime.client.ask(messages.AddNode(spec))
        node = Node(self, spec, self._runtime.client.settings.address, is_head)
        if is_head:
            self.head_node = node
        else:
            self.worker_nodes.add(node)
        return node

    def remove_node(self, node: Node, allow_graceful: bool = True) -> None:
        """Its workers are gone when this returns. The head node takes the cluster with it."""
        scope = current_scope()
        if scope and scope.client.node.id == node.node_id:
            _session.shutdown()
            raise ValueError(
                "Removing a node that is connected to this Ray client is not allowed, because it"
                " would break the driver. Call ray.shutdown() first."
            )
        if node is self.head_node:
            self.head_node = None
        else:
            self.worker_nodes.remove(node)
        self._end(node, allow_graceful)

    def _end(self, node: Node, graceful: bool) -> None:
        was_alive, node._alive = node._alive, False
        if self._runtime is None or not was_alive:
            return
        if node.head:
            self._stop()
        else:
            self._runtime.client.ask(messages.RemoveNode(node.node_id, bool(graceful)))

    def _stop(self) -> None:
        runtime, self._runtime = self._runtime, None
        for node in self.list_all_nodes():
            node._alive = False
        _running.discard(self)
        if runtime:
            if os.environ.get(CLUSTER_VARIABLE) == runtime.client.settings.address:
                del os.environ[CLUSTER_VARIABLE]
            runtime.close()
            remove_session_dir(runtime.client)

    def wait_for_nodes(self, timeout: float = 30) -> None:
        """Nodes come and go at once, so this only checks that the cluster runs."""
        if self._runtime is None:
            raise RaySystemError("The cluster has no head node.")
        self._runtime.client.ask(messages.ListNodes())

    def list_all_nodes(self) -> list[Node]:
        return [*filter(None, [self.head_node]), *self.worker_nodes]

    def remaining_processes_alive(self) -> bool:
        return all(node.remaining_processes_alive() for node in self.list_all_nodes())

    def shutdown(self) -> None:
        """Remove every node."""
        if self.head_node:
            self.remove_node(self.head_node)
        self.worker_nodes.clear()


class AutoscalingCluster:
    """Test suites import it beside `Cluster`, so it exists. It cannot be used."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("miniray has no autoscaler. Use Cluster.add_node, or real Ray.")


def _checked(node_args: dict[str, Any]) -> dict[str, Any]:
    for name in node_args.keys() - _HONOURED - _WITHOUT_MEANING:
        if not name.endswith("_port") and node_args[name] is not None:
            raise TypeError(f"miniray's add_node() got an unexpected keyword argument {name!r}.")
    return _DEFAULTS | {name: value for name, value in node_args.items() if value is not None}


def _start(head: messages.NodeSpec, options: dict[str, Any]) -> Driver:
    """The nodes share one store, which must have room for those that are added later."""
    process_state.fill_closed_streams()
    settings = _settings.make(
        max(node_options.default_store(), head.resources["object_store_memory"]),
        options.get("object_spilling_directory"),
        options.get("temp_dir"),
        options.get("_system_config"),
    )
    welcome = _settings.welcome_for_founder(
        settings._replace(is_cluster=True), messages.Job(), head
    )
    runtime = Driver(welcome, options.get("gcs_server_port", 0))
    os.environ[CLUSTER_VARIABLE] = runtime.client.settings.address
    return runtime


_running: set[Cluster] = set()


def _stop_all() -> None:
    for cluster in list(_running):
        cluster._stop()


def _forget_in_child() -> None:
    while _running:
        cluster = _running.pop()
        if cluster._runtime:
            cluster._runtime.client.abandon()
        cluster._runtime = None


os.register_at_fork(after_in_child=_forget_in_child)
_session.after_last_shutdown.append(_stop_all)
