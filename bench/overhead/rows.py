"""What is measured, and the ratios that each row should reach: against Ray, unless it says."""

import sys

from bench.compare import Row

RATES = (
    Row("actor_sync", "An actor call, then get", "calls/s", 20, other_targets={"polling": 1 / 4}),
    Row("latency_p50", "An actor call: its median time", "µs", lower_is_better=True),
    Row("latency_p99", "An actor call: its 99th percentile", "µs", lower_is_better=True),
    Row("actor_chain", "Three actors that pass refs, then get", "runs/s", 1 / 4, peer="one_call"),
    Row("actor_batch", "1,000 actor calls, then get", "calls/s", target=30),
    Row("actor_to_actor", "1,000 actor calls from another actor, then get", "calls/s", target=30),
    Row("async_actor_sync", "An async-actor call, then get", "calls/s"),
    Row("async_actor_batch", "1,000 async-actor calls, then get", "calls/s", target=20),
    Row("task_sync", "A task, then get", "calls/s", target=20),
    Row("task_batch", "1,000 tasks, then get", "calls/s", target=20),
    Row("wait_drain", "1,000 tasks, drained with wait one at a time", "refs/s", target=20),
    Row("put_small", "put of a small value", "puts/s", target=50),
    Row("get_small", "get of a small value that was put", "gets/s"),
    Row("echo_arrays", "Echo of a dict of three small arrays", "calls/s", target=15),
    Row("arg_1mb", "A 1 MB array as argument", "calls/s", target=5),
    Row("arg_tensor", "A 40 MB torch tensor as argument", "calls/s"),
    Row("put_80mb", "put of an 80 MB array", "GB/s", target=1),
    Row("actor_churn", "Start an actor, call it, kill it", "actors/s", target=30),
    Row("graph_one", "A compiled graph of one actor, then get", "runs/s", target=3),
    Row("graph_chain", "A compiled chain of three actors, then get", "runs/s", target=3),
    Row("pool_apply", "multiprocessing.Pool.apply", "calls/s", target=1, peer="mp_pool"),
    Row("pool_map", "multiprocessing.Pool.map of 1,000 items", "items/s", target=1, peer="mp_pool"),
    Row("pool_imap", "multiprocessing.Pool.imap of 1,000 items", "items/s", 1, peer="mp_pool"),
    Row(
        "pool_imap_lazy",
        "Pool.imap of 1,000 items from a generator",
        "items/s",
        target=1,
        peer="mp_pool",
    ),
    Row("queue_put_get", "Queue.put, then Queue.get", "pairs/s", target=1, peer="manager"),
)
COLD_START = Row("cold_start", "Import to first actor reply", "ms", target=12, lower_is_better=True)
MEMORY = Row("memory", "PSS of all processes, one actor", "MB", target=6, lower_is_better=True)
IDLE_CPU = Row("idle_cpu", "CPU used with one idle actor", "% of a core", lower_is_better=True)
FOOTPRINT = (COLD_START, MEMORY, IDLE_CPU)
CLUSTER_START = Row(
    "cluster_start", "Three nodes' start to first reply", "ms", target=20, lower_is_better=True
)

_HAS_PSS = sys.platform == "linux"
ROWS = {
    row.name: row for row in (*RATES, *FOOTPRINT, CLUSTER_START) if _HAS_PSS or row is not MEMORY
}
