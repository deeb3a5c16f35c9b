"""One real Ray for each pytest process, which its test modules join in turn.

Each module is a job of its own, so its workers, actors and objects end with it, and between
modules this process is connected to nothing. Run as a program, this file hosts that Ray.
"""

import importlib
import json
import os
import subprocess
import sys
import time

from tests.support.scripts import CHECKOUT

# The arguments of `init` that belong to a job. Any other needs a Ray of its own.
JOB_OPTIONS = frozenset({"namespace", "runtime_env", "log_to_driver"})


class SharedRay:
    def __init__(self, options):
        self._options = options
        self._host = None
        self._address = None

    def join(self, **job_options):
        """Connect this process to a Ray on which nothing is left of earlier jobs."""
        ray = importlib.import_module("ray")
        if self._host:
            ray.init(address=self._address, **job_options)
            if _becomes_vacant(ray):
                return
            ray.shutdown()
            self.stop()
        self._start()
        ray.init(address=self._address, **job_options)

    def stop(self):
        if self._host:
            host, self._host = self._host, None
            host.communicate()

    def _start(self):
        command = [sys.executable, "-m", __name__, json.dumps(self._options)]
        self._host = subprocess.Popen(
            command, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._host.wait()
        self._address = self._host.stdout.readline().strip()
        if not self._address:
            self.stop()
            raise RuntimeError("real Ray did not start; its error is on stderr")


def _becomes_vacant(ray, seconds=10):
    """False if something outlives its job, as a detached actor or placement group does."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        actors = ray._private.state.actors().values()
        groups = ray.util.placement_group_table().values()
        if (
            all(actor["State"] == "DEAD" for actor in actors)
            and all(group["state"] == "REMOVED" for group in groups)
            and ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"]
        ):
            return True
        time.sleep(0.05)
    return False


def _host(options):
    """Start Ray, print its address, and stop it when stdin ends, as it does if pytest dies."""
    if os.fork():  # Ray's processes must not show among pytest's descendants, which tests count
        return
    os.setsid()
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    ray = importlib.import_module("ray")
    with ray.init(**options) as context:
        print(context.address_info["address"], file=report, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    _host(json.loads(sys.argv[1]))
