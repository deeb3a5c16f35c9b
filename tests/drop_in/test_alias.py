"""`miniray.install()`."""

import pytest

from tests.support.marks import slow


def test_importing_miniray_changes_nothing(project):
    project.script("import miniray, ray; assert ray.DECOY")


def test_every_submodule_is_minirays_own(project):
    project.script("""
        import importlib, importlib.util, sys
        import miniray

        miniray.install()
        miniray.install()
        assert importlib.util.find_spec("ray").origin == miniray.__file__
        import ray
        import ray.util.placement_group
        from ray.util.queue import Queue

        miniray.install()
        assert ray.__version__ == "2.61.0" != miniray.__version__
        assert ray.get is miniray.get and Queue is miniray.util.queue.Queue
        assert callable(ray.util.placement_group)
        for name in "exceptions", "util.multiprocessing", "_private.state", "util.client.common":
            module = importlib.import_module(f"ray.{name}")
            assert module is sys.modules[f"miniray.{name}"]
            assert module.__spec__.name == f"miniray.{name}"
            assert importlib.util.find_spec(f"ray.{name}")
    """)


def test_a_missing_submodule_is_never_taken_from_real_ray(project):
    project.script("""
        import importlib.machinery, importlib.util, sys
        import miniray

        class EditableInstall:
            def find_spec(self, name, path=None, target=None):
                if name.startswith("ray."):
                    return importlib.machinery.PathFinder.find_spec(name, ["installed/ray"])

        miniray.install()
        assert importlib.util.find_spec("ray.autoscaler") is None
        for finders in [], [EditableInstall()]:
            sys.meta_path += finders
            try:
                import ray.autoscaler
            except ModuleNotFoundError as error:
                assert error.name == "ray.autoscaler"
            else:
                sys.exit("it was imported")
    """)


def test_it_is_too_late_once_real_ray_is_imported(project):
    done = project.script("import ray, miniray; miniray.install()", status=1)
    assert "RuntimeError: miniray cannot stand in for `ray`: real Ray has already" in done.stderr


@pytest.mark.parametrize("when", [slow("before"), "after"])
def test_every_kind_of_worker_has_it(project, when):
    project.script(f"""
        import miniray

        @miniray.remote(num_cpus=0)
        class Host:
            def run(self, function):
                return function()

        if {when == "before"}:
            miniray.install()
        miniray.init(num_cpus=2)
        running = Host.remote()
        miniray.get(running.run.remote(int))
        miniray.install()
        import numpy, ray

        @ray.remote(num_cpus=0)
        class NumpyHost:
            def run(self, function):
                return numpy.array(function()).tolist()

        def by_reference():
            return [ray.__version__, ray.get(ray.remote(lambda: ray.__version__).remote())]

        def by_import():
            import importlib.util
            assert importlib.util.find_spec("ray")
            from ray.util.queue import Queue
            return Queue.__module__

        fresh = Host.options(runtime_env=dict(env_vars=dict(PYTHONPATH="installed")))
        for make in lambda: running, fresh.remote, NumpyHost.remote, NumpyHost.remote:
            host = make()
            assert ray.get(host.run.remote(by_import)) == "miniray.util.queue"
            assert ray.get(host.run.remote(by_reference)) == ["2.61.0"] * 2
    """)
