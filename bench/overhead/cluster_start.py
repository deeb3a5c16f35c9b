"""Time a three-node cluster's start: `python -m bench.overhead.cluster_start RUNTIME`."""

import importlib
import sys
import time

from bench.child import report


def main(runtime: str) -> None:
    ray = importlib.import_module(runtime)
    cluster_utils = importlib.import_module(f"{runtime}.cluster_utils")

    class Server:
        def ping(self) -> bytes:
            return b"ok"

    start = time.perf_counter()
    cluster = cluster_utils.Cluster()
    try:
        cluster.add_node(num_cpus=1, include_dashboard=False)
        cluster.add_node(num_cpus=1)
        cluster.add_node(num_cpus=1, resources={"last": 1})
        ray.init(address=cluster.address)
        server = ray.remote(resources={"last": 1})(Server).remote()
        ray.get(server.ping.remote())
        seconds = time.perf_counter() - start
    finally:
        ray.shutdown()
        cluster.shutdown()
    report({"seconds": seconds})


if __name__ == "__main__":
    main(*sys.argv[1:])
