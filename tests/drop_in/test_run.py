"""`python -m miniray run`, with plain Python as the reference."""

import pytest

from tests.support.marks import slow

RUN = "-m", "miniray", "run"
SELF_PORTRAIT = """
    import atexit, sys
    print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name)
    print(sorted(globals()))
    atexit.register(lambda: print(sys.modules["__main__"].fail.__name__))
    def fail():
        raise ValueError("no")
    fail()
"""


def outcome(done):
    return done.returncode, done.stdout, done.stderr


def assert_same_as_python(project, *args):
    plain = project.python(*args, status=None)
    assert plain.returncode != 0
    assert outcome(project.python(*RUN, *args, status=None)) == outcome(plain)


@pytest.mark.parametrize(
    "program", ["app/main.py", "-m app.main", slow("-m app"), slow("-m absent")]
)
def test_a_program_sees_and_fails_as_under_python(project, program):
    project.write({"app/main.py": SELF_PORTRAIT, "app/__main__.py": SELF_PORTRAIT})
    assert_same_as_python(project, *program.split(), "-h", "--", "two words")


@pytest.mark.parametrize(
    "source", ["exit(3)", slow("raise SystemExit('why')"), "raise KeyboardInterrupt", slow("def (")]
)
def test_a_program_ends_as_under_python(project, source):
    project.write({"main.py": source + "\n"})
    assert_same_as_python(project, str(project.folder / "main.py"))


def test_a_folder_runs_its_main(project):
    project.write({"app/__main__.py": SELF_PORTRAIT})
    assert_same_as_python(project, "app")


@pytest.mark.parametrize(
    ("args", "words"), [((), "usage:"), (("-m",), "usage:"), (("absent.py",), "can't open file")]
)
def test_bad_arguments_are_refused(project, args, words):
    assert words in project.python(*RUN, *args, status=2).stderr


def test_workers_subprocesses_and_spawned_children_get_miniray(project):
    source = """
        import multiprocessing, subprocess, sys
        import ray

        class Answer(str):
            pass

        def whose():
            return Answer(ray.get.__module__.split(".")[0])

        if __name__ == "__main__":
            assert type(ray.get(ray.remote(whose).remote())) is Answer
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(whose), flush=True)
            child = "import main, ray.util.queue; print(ray.get(ray.remote(main.whose).remote()))"
            subprocess.run([sys.executable, "-c", child], check=True)
    """
    project.write({"main.py": source})
    assert project.python(*RUN, "main.py").stdout.split() == ["miniray", "miniray"]
