"""What belongs to a job, on both runtimes."""

import textwrap

import pytest

HOLDER = """
import os, time

@ray.remote
class Holder:
    def pid(self):
        return os.getpid()

    def work(self):
        print("still here")
        os.write(1, b"x" * 200_000 + b"\\n")
        return ray.get(ray.remote(lambda: os.environ.get("MARK")).remote())

    def hire(self):
        self.helper = Holder.remote()
        return ray.get(self.helper.pid.remote())
"""


@pytest.fixture
def address(ray):
    found = ray.get_runtime_context().gcs_address
    if found == "local":
        pytest.skip("local mode has no address")
    return found


@pytest.fixture
def shelf_in(ray, own):
    """shelf_in(namespace) starts an actor called "shelf", which swaps what it has for new refs."""

    @ray.remote
    class Shelf:
        def swap(self, refs):
            old, self.refs = getattr(self, "refs", None), refs
            return old

    return lambda namespace: own(Shelf.options(name="shelf", namespace=namespace).remote())


@pytest.fixture
def join(address, runtime_name, script):
    """join(source, **options) starts another driver of the test's runtime."""

    def start(source, **options):
        joining = f"ray.init({address!r}, **{options!r})\n"
        return script(runtime_name, joining + HOLDER + textwrap.dedent(source))

    return start


@pytest.mark.slow_on_ray
def test_a_job_has_its_own_id_namespace_environment_path_and_output(ray, join, capfd):
    source = """
        import pathlib, sys
        name = os.environ.get("MARK") or ray.get_runtime_context().namespace
        pathlib.Path(sys.path[0], "local_module.py").write_text(f"NAME = {name!r}")

        @ray.remote
        def report():
            import local_module
            context = ray.get_runtime_context()
            print("printed by", local_module.NAME)
            return local_module.NAME, os.environ["MARK"], context.namespace, context.get_job_id()

        *found, job = ray.get(report.remote())
        assert job == ray.get_runtime_context().get_job_id()
        while "printed by" not in open("stdout.txt").read():
            time.sleep(0.05)
        print("RESULT", *found)
        print("RESULT", job)
    """
    jobs = {ray.get_runtime_context().get_job_id()}
    for name in "left", "right":
        program = join(source, namespace=name, runtime_env={"env_vars": {"MARK": name.upper()}})
        found, job = program.finish().results
        assert found == f"{name} {name.upper()} {name}"
        assert program.stdout.count("printed by") == 1 and f"printed by {name}" in program.stdout
        jobs.add(job)
    assert len(jobs) == 3 and "printed by" not in capfd.readouterr().out


@pytest.mark.slow_on_ray
@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_only_what_is_detached_outlives_its_driver(ray, join, own, eventually, alive, ending):
    program = join(
        f"""
        kept = Holder.options(name="kept", lifetime="detached", max_restarts=1).remote()
        plain = Holder.options(name="plain", max_restarts=-1).remote()
        group = ray.util.placement_group([{{"CPU": 1}}])
        ray.get(group.ready())
        running = ray.remote(lambda: time.sleep(600)).remote()
        pids = ray.get([kept.hire.remote(), plain.pid.remote(), plain.hire.remote()])
        print("RESULT", *pids, flush=True)
        if {ending!r} == "kill":
            os.kill(os.getpid(), 9)
        """,
        namespace=ending,
        runtime_env={"env_vars": {"MARK": "theirs"}},
    ).finish(0 if ending == "exit" else -9)
    helper_of_kept, *doomed = map(int, program.results[0].split())
    eventually(lambda: not any(map(alive, doomed)), seconds=60)
    eventually(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"])
    with pytest.raises(ValueError):
        ray.get_actor("plain", namespace=ending)
    kept = own(ray.get_actor("kept", namespace=ending))
    assert ray.get(kept.work.remote()) == "theirs" and alive(helper_of_kept)


def test_drivers_share_actors_and_objects(ray, join, shelf_in):
    shelf = shelf_in("shared")
    ray.get(shelf.swap.remote([ray.put(b"x" * 1_000_000)]))
    program = join(
        """
        [ref] = ray.get(ray.get_actor("shelf").swap.remote(["back"]))
        print("RESULT", len(ray.get(ref)))
        """,
        namespace="shared",
    )
    assert program.finish().results == ["1000000"]
    assert ray.get(shelf.swap.remote([])) == ["back"]


@pytest.mark.slow_on_ray
def test_a_result_that_a_departed_driver_had_promised_has_lost_its_owner(ray, join, shelf_in):
    shelf = shelf_in("promises")
    source = """
        pending = ray.remote(lambda: time.sleep(600)).remote()
        ray.get(ray.get_actor("shelf").swap.remote([pending]))
    """
    join(source, namespace="promises").finish()
    with pytest.raises(ray.exceptions.OwnerDiedError):
        ray.get(ray.get(shelf.swap.remote([])))


@pytest.mark.slow_on_ray
def test_a_driver_that_joins_cannot_size_the_runtime(address, runtime_name, script):
    source = f"""
        for options in {{"num_cpus": 1}}, {{"resources": {{"a": 1}}}}, {{"labels": {{"a": "b"}}}}:
            try:
                ray.init({address!r}, **options)
            except ValueError as error:
                print("RESULT", "must not be provided" in str(error), ray.is_initialized())
    """
    assert script(runtime_name, source).finish().results == ["True False"] * 3
