"""A user's program in a process of its own."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap

import psutil

from tests.support.runtimes import DEFAULT_INIT


class Driver:
    """Runs `source` with `ray` and INIT already defined."""

    def __init__(self, runtime_name, folder, source, how):
        prelude = f"import {runtime_name} as ray\nINIT = {DEFAULT_INIT!r}\n"
        source = prelude + textwrap.dedent(source)
        self.logs = folder / "stdout.txt", folder / "stderr.txt"
        self.seen = set()
        if how == "-c":
            args = ["-c", source]
        else:
            (folder / "app").mkdir(exist_ok=True)
            (folder / "app" / "main.py").write_text(source)
            args = [os.path.join("app", "main.py")]
        env = dict(os.environ)
        if env.get("PYTHONPATH"):
            paths = env["PYTHONPATH"].split(os.pathsep)
            env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths))
        with open(self.logs[0], "w") as out, open(self.logs[1], "w") as err:
            self.process = subprocess.Popen(
                [sys.executable, "-u", *args],
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    @property
    def stdout(self):
        return self.logs[0].read_text()

    @property
    def stderr(self):
        return self.logs[1].read_text()

    @property
    def results(self):
        """What the program printed after "RESULT ", one entry a line."""
        return [line[7:] for line in self.stdout.splitlines() if line.startswith("RESULT ")]

    def descendants(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            if self.process.poll() is None:
                self.seen.update(psutil.Process(self.process.pid).children(recursive=True))
        return self.seen

    def finish(self, status=0):
        assert self.process.wait() == status, self.stderr[-3000:]
        return self

    def ctrl_c(self):
        """Interrupt the way a terminal does: the whole foreground process group."""
        os.killpg(self.process.pid, signal.SIGINT)

    def close(self):
        leftovers = self.descendants()
        self.process.kill()
        self.process.wait()
        for process in leftovers:  # psutil refuses if the pid has been reused
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
