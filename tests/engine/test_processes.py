"""How the runtime's processes start and end."""

import os
import sys

import numpy as np
import psutil
import pytest

BUSY = """
import os, time

ray.init(num_cpus=2)

@ray.remote
class Sleeper:
    def parent(self):
        return os.getppid()

    def sleep(self):
        time.sleep(600)

actor, sleep = Sleeper.remote(), ray.remote(lambda *_: time.sleep(600))
refs = [sleep.remote() for _ in range(5)]
template = ray.get(actor.parent.remote())
refs += actor.sleep.remote(), sleep.remote(refs[0])
future = refs[0].future()
print("RESULT", template)
attempts = [lambda ref=ref: ray.get(ref) for ref in refs]
for attempt in *attempts, future.result, sleep.remote, actor.sleep.remote, Sleeper.remote:
    try:
        attempt()
    except ray.exceptions.RayError:
        continue
    raise AssertionError(attempt)
ray.shutdown()
ray.init(num_cpus=1)
assert ray.get(ray.remote(lambda: 1).remote()) == 1
"""


@pytest.mark.parametrize("victim", ["driver", "head", "template"])
def test_sigkill_gives_errors_and_leaves_no_process(driver, eventually, alive, victim):
    program = driver(BUSY)
    eventually(lambda: program.results)
    template = psutil.Process(int(program.results[0]))
    eventually(lambda: len(template.children()) == 3)
    processes = program.descendants()
    {"driver": program.process, "head": template.parent(), "template": template}[victim].kill()
    program.finish(-9 if victim == "driver" else 0)
    eventually(lambda: not any(alive(each.pid) for each in processes))


def test_a_forked_child_is_refused_and_harms_nothing(driver):
    driver("""
        import os, sys, time

        @ray.remote
        class Echo:
            def echo(self, value, seconds=0):
                time.sleep(seconds)
                return value

        actor, big = Echo.remote(), ray.put(bytes(200_000))
        ray.get(actor.echo.remote(0))
        pending = actor.echo.remote(1, 0.2)
        if (child := os.fork()) == 0:
            for attempt in (
                lambda: ray.get(pending),
                lambda: ray.get(pending, timeout=0),
                lambda: ray.get(big),
                lambda: actor.echo.remote(2),
            ):
                try:
                    attempt()
                except ray.exceptions.RaySystemError:
                    continue
                os._exit(1)
            ray.init(num_cpus=1)
            sys.exit(ray.get(ray.remote(lambda: 0).remote()))
        assert os.waitpid(child, 0)[1] == 0
        assert ray.get([pending, actor.echo.remote(big)]) == [1, bytes(200_000)]
    """).finish()


def test_a_forked_child_does_not_keep_the_runtime_alive(driver, eventually, alive):
    program = driver("""
        import os, time
        ray.get(ray.remote(lambda: 1).remote())
        if child := os.fork():
            print("RESULT", child)
        time.sleep(600)
    """)
    eventually(lambda: program.results)
    others = {each.pid for each in program.descendants()} - {int(program.results[0])}
    program.process.kill()
    eventually(lambda: not any(map(alive, others)))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")
def test_workers_of_a_warm_template_draw_different_numbers(start, monkeypatch):
    monkeypatch.delenv("MINIRAY_PORTABLE", raising=False)
    ray = start(num_cpus=1)

    @ray.remote
    class Dice:
        sides = np.arange(6)

        def roll(self):
            import random

            return os.getppid(), np.random.random(), random.random()

    cold = ray.get(Dice.remote().roll.remote())
    parents, *draws = zip(*ray.get([Dice.remote().roll.remote() for _ in range(4)]), strict=True)
    assert len(set(parents)) == 1
    assert cold[0] not in parents
    assert [len(set(numbers)) for numbers in draws] == [4, 4]


def test_an_actor_killed_while_starting_is_restarted(start):
    ray = start(num_cpus=1)

    @ray.remote(max_restarts=1, max_task_retries=1)
    class Phoenix:
        def ping(self):
            return True

    for _ in range(3):
        actor = Phoenix.remote()
        ray.kill(actor, no_restart=False)
        assert ray.get(actor.ping.remote())


@pytest.mark.parametrize("kind", ["task", "actor"])
def test_a_worker_that_dies_while_starting_is_replaced(start, tmp_path, kind):
    ray = start(num_cpus=1)
    (tmp_path / "sitecustomize.py").write_text(
        f"import os\nif not os.path.exists({str(tmp_path / 'died')!r}):\n"
        f"    os.mkdir({str(tmp_path / 'died')!r})\n    os.kill(os.getpid(), 9)\n"
    )

    @ray.remote(runtime_env={"env_vars": {"PYTHONPATH": str(tmp_path)}})
    class Actor:
        def ping(self):
            return True

    task = ray.remote(max_retries=0, runtime_env={"env_vars": {"PYTHONPATH": str(tmp_path)}})
    assert ray.get(task(lambda: True).remote() if kind == "task" else Actor.remote().ping.remote())
    assert (tmp_path / "died").exists()


def test_portable_paths(start, monkeypatch):
    monkeypatch.setenv("MINIRAY_PORTABLE", "1")
    monkeypatch.delattr(os, "memfd_create", raising=False)
    ray = start(num_cpus=1)

    @ray.remote
    class Doubler:
        def double(self, array):
            return 2 * array, "miniray._launch.bootstrap" in sys.modules

    actor = Doubler.remote()
    doubled, forked = ray.get(actor.double.remote(ray.remote(lambda: np.ones(100_000)).remote()))
    assert doubled.sum() == 200_000
    assert not forked
    ray.kill(actor)
    with pytest.raises(ray.exceptions.RayActorError):
        ray.get(actor.double.remote(1))


def test_a_throttled_stream_ends_with_its_consumer(start):
    ray = start(num_cpus=1)

    @ray.remote
    class Party:
        @ray.method(_generator_backpressure_num_objects=1)
        def count(self):
            yield from range(1000)

        def follow(self, other):
            self.stream = other.count.remote()
            next(self.stream)

        def ping(self):
            return True

    producer, consumer = Party.remote(), Party.remote()
    ray.get(consumer.follow.remote(producer))
    ray.kill(consumer)
    assert ray.get(producer.ping.remote(), timeout=20)
