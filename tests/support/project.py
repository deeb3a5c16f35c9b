"""A user's project in a folder of its own."""

import os
import subprocess
import sys
import textwrap

# Were the alias to fail, this would be imported, and not real Ray.
DECOY = {"installed/ray/__init__.py": "DECOY = True", "installed/ray/autoscaler.py": ""}


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.write(DECOY)

    def write(self, files):
        for name, source in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(textwrap.dedent(source))

    def python(self, *args, status=0, env=None, prefix=()):
        outer = ("PYTEST_", "COV", "MINIRAY_LOCAL")
        variables = {key: value for key, value in os.environ.items() if not key.startswith(outer)}
        variables["PYTHONPATH"] = str(self.folder / "installed")
        done = subprocess.run(
            [*prefix, sys.executable, *args],
            cwd=self.folder,
            env={**variables, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert status in (None, done.returncode), done.stdout[-4000:] + done.stderr[-4000:]
        return done

    def script(self, source, **options):
        self.write({"main.py": source})
        return self.python("main.py", **options)

    def pytest(self, *args, runner=(), **options):
        """A script keeps the working directory off sys.path, as the `pytest` command does."""
        self.write({"bin/run_pytest.py": "import sys, pytest; sys.exit(pytest.main())"})
        unused = ["-pno:hypothesispytest", "-pno:asyncio", "-pno:cacheprovider"]
        return self.python(*runner, "bin/run_pytest.py", "-q", *unused, *args, **options)
