"""Keep a real Ray that the tests or the benchmarks start from contacting anything outside.

Left to its defaults Ray listens on the machine's outer address, reports usage, and asks cloud
metadata addresses where it runs, even with usage reports off.
"""

import contextlib
import os
import site
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

_RAY_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback, on Linux too
    "RAY_ADDRESS": "local",  # never join a cluster that another run started
}


@contextlib.contextmanager
def isolated_ray() -> Iterator[None]:
    """Set the environment of this process, and so of its children, for the length of the block."""
    if "ray" in sys.modules and not _RAY_VARIABLES.items() <= os.environ.items():
        raise RuntimeError("too late to isolate Ray: it reads its variables when it is imported")
    # What Python itself finds through HOME stays where it is.
    kept = {
        "PYENV_ROOT": os.environ.get("PYENV_ROOT", str(Path.home() / ".pyenv")),
        "PYTHONUSERBASE": site.getuserbase(),
    }
    with tempfile.TemporaryDirectory(prefix="ray-home-") as home:
        # With this file present Ray skips the metadata look-up.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        with mock.patch.dict(os.environ, {**_RAY_VARIABLES, **kept, "HOME": home}):
            yield
