"""Resources, placement groups, environment variables and the runtime context."""

import os
import time

import pytest

INIT = {
    "num_gpus": 2,
    "resources": {"slot": 2},
    "namespace": "space",
    "runtime_env": {"env_vars": {"CASE_JOB": "job"}},
}


@pytest.fixture(autouse=True)
def start_idle(ray, eventually):
    def idle():
        free = ray.available_resources()
        return [free.get(name) for name in ("CPU", "GPU", "slot")] == [4, 2, 2]

    eventually(idle)


@pytest.fixture
def Runner(ray):
    @ray.remote
    class Runner:
        def run(self, function):
            return function()

    return Runner


@pytest.fixture
def group(ray, sub):
    """Make placement groups that are removed when the test ends."""
    made = []

    def make(*args, **kwargs):
        made.append(sub("util.placement_group").placement_group(*args, **kwargs))
        return made[-1]

    yield make
    for each in made:
        sub("util.placement_group").remove_placement_group(each)


@pytest.fixture
def inside(sub):
    return lambda *a, **k: sub("util.scheduling_strategies").PlacementGroupSchedulingStrategy(
        *a, **k
    )


def test_cluster_description(ray):
    total = ray.cluster_resources()
    assert [repr(total[name]) for name in ("CPU", "GPU", "slot")] == ["4.0", "2.0", "2.0"]
    assert total["memory"] > 0 and total["object_store_memory"] > 0
    [node] = ray.nodes()
    assert node["Alive"] is True and node["Resources"]["CPU"] == 4
    assert node["NodeID"] == ray.get_runtime_context().get_node_id()


@pytest.mark.parametrize(
    "options, at_once",
    [({}, 4), ({"num_cpus": 0.8}, 5), ({"resources": {"slot": 0.6}}, 3)],
    ids=["default", "fractional", "custom"],
)
@pytest.mark.slow_on_ray
def test_resources_bound_how_many_tasks_run(ray, board, options, at_once):
    @ray.remote
    def hold():
        board.mark("started")
        board.wait("go")

    refs = [hold.options(**options).remote() for _ in range(7)]
    board.wait("started", at_once)
    time.sleep(0.7)
    assert board.count("started") == at_once
    board.mark("go")
    assert ray.get(refs) == [None] * 7


def test_available_resources_drops_exhausted_keys_and_zero_cpu_tasks_still_run(
    ray, board, eventually
):
    held = ray.remote(num_cpus=4, resources={"slot": 0.5})(lambda: board.wait("go")).remote()
    eventually(lambda: ray.available_resources().get("slot") == 1.5)
    assert "CPU" not in ray.available_resources()
    assert ray.get(ray.remote(num_cpus=0)(lambda: "free").remote()) == "free"
    board.mark("go")
    ray.get(held)


def test_blocked_task_lends_cpus_but_keeps_other_resources(ray, board, eventually):
    @ray.remote(num_cpus=3, resources={"slot": 2})
    def parent():
        return ray.get(ray.remote(num_cpus=0)(lambda: board.wait("go")).remote())

    def lending():
        free = ray.available_resources()
        return free.get("CPU") == 4 and "slot" not in free

    ref = parent.remote()
    eventually(lending)
    board.mark("go")
    ray.get(ref)


@pytest.mark.quirk
def test_impossible_task_stays_pending_and_blocks_nobody(ray):
    ref = ray.remote(num_cpus=99)(lambda: 1).remote()
    assert ray.get(ray.remote(lambda: 2).remote()) == 2
    assert ray.wait([ref], timeout=0.5) == ([], [ref])
    ray.cancel(ref)


@pytest.mark.slow_on_ray
@pytest.mark.needs_own("pid")
def test_default_actors_hold_no_cpu(ray, own, Runner):
    runners = [own(Runner.remote()) for _ in range(5)]
    assert len(set(ray.get([runner.run.remote(os.getpid) for runner in runners]))) == 5
    assert ray.get(ray.remote(num_cpus=4)(lambda: "ran").remote()) == "ran"


@pytest.mark.slow_on_ray
def test_default_actor_starts_when_every_cpu_is_taken(ray, own, Runner):
    assert ray.get(own(Runner.options(num_cpus=4).remote()).run.remote(int)) == 0
    assert ray.get(own(Runner.remote()).run.remote(int)) == 0


@pytest.mark.slow_on_ray
def test_actor_asking_for_any_resource_also_holds_one_cpu(ray, own, Runner, eventually):
    runner = own(Runner.options(resources={"slot": 1}).remote())
    assigned = runner.run.remote(lambda: ray.get_runtime_context().get_assigned_resources())
    assert ray.get(assigned) == {"CPU": 1, "slot": 1}
    eventually(lambda: ray.available_resources()["CPU"] == 3)


@pytest.mark.slow_on_ray
def test_actor_waits_for_resources_held_by_another(ray, own, Runner):
    first = own(Runner.options(num_cpus=3).remote())
    ray.get(first.run.remote(int))
    ref = own(Runner.options(num_cpus=3).remote()).run.remote(int)
    assert ray.wait([ref], timeout=1) == ([], [ref])
    ray.kill(first)
    assert ray.get(ref) == 0


@pytest.mark.needs_own("environment")
@pytest.mark.slow_on_ray
def test_whole_gpus_are_exclusive_and_set_cuda_visible_devices(ray, own, Runner):
    runners = [own(Runner.options(num_gpus=1).remote()) for _ in range(2)]
    look = lambda: (os.environ["CUDA_VISIBLE_DEVICES"], [str(i) for i in ray.get_gpu_ids()])  # noqa: E731
    seen = ray.get([runner.run.remote(look) for runner in runners])
    assert seen[0] != seen[1] and all([visible] == ids for visible, ids in seen)


@pytest.mark.slow_on_ray
def test_fractional_gpus_are_packed_on_one_device(ray, own, Runner):
    runners = [own(Runner.options(num_gpus=0.5).remote()) for _ in range(2)]
    first, second = ray.get([runner.run.remote(lambda: ray.get_gpu_ids()) for runner in runners])
    assert first == second and len(first) == 1


@pytest.mark.slow_on_ray
@pytest.mark.needs_own("pid")
def test_gpu_tasks_get_a_fresh_process_and_others_get_no_gpu(ray):
    @ray.remote(num_gpus=2)
    def look():
        return os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"]

    (pid1, visible), (pid2, _) = ray.get(look.remote()), ray.get(look.remote())
    assert pid1 != pid2 and len(set(visible.split(","))) == 2
    assert ray.get(ray.remote(lambda: ray.get_gpu_ids()).remote()) == []


@pytest.mark.skipif("OMP_NUM_THREADS" in os.environ, reason="the user's own value wins")
@pytest.mark.needs_own("environment")
@pytest.mark.slow_on_ray
def test_omp_num_threads_follows_num_cpus(ray, own, Runner):
    read = lambda: os.environ.get("OMP_NUM_THREADS")  # noqa: E731
    assert ray.get(own(Runner.remote()).run.remote(read)) == "1"
    got = [ray.get(ray.remote(num_cpus=n)(read).remote()) for n in (1, 3, 0.5)]
    assert got == ["1", "3", "1"]


@pytest.mark.slow_on_ray
@pytest.mark.needs_own("environment")
def test_env_vars_merge_are_inherited_and_do_not_leak(ray):
    read = ray.remote(lambda: (os.environ.get("CASE_JOB"), os.environ.get("CASE_TASK")))
    parent = ray.remote(lambda: ray.get(read.remote()))
    env = {"env_vars": {"CASE_TASK": "task"}}
    assert ray.get(parent.options(runtime_env=env).remote()) == ("job", "task")
    assert set(ray.get([read.remote() for _ in range(20)])) == {("job", None)}
    assert "CASE_TASK" not in os.environ
    with pytest.raises(TypeError):
        read.options(runtime_env={"env_vars": {"CASE_TASK": 1}}).remote()


@pytest.mark.needs_own("environment")
def test_actor_env_vars_override_the_job_and_omp(ray, own, Runner):
    env = {"CASE_JOB": "actor", "OMP_NUM_THREADS": "7"}
    runner = own(Runner.options(runtime_env={"env_vars": env}).remote())
    assert ray.get(runner.run.remote(lambda: {name: os.environ[name] for name in env})) == env


@pytest.mark.slow_on_ray
def test_runtime_context_in_driver_task_and_actor(ray, own, Runner):
    def look():
        c = ray.get_runtime_context()
        return (c.get_job_id(), c.get_node_id(), c.namespace), c.get_task_id(), c.get_actor_id()

    runner = own(Runner.options(name="runner").remote())
    in_task, in_actor = ray.get([ray.remote(look).remote(), runner.run.remote(look)])
    common = look()[0]
    assert look() == (common, None, None) and common[2] == "space"
    assert in_task[0] == in_actor[0] == common
    assert int(in_task[1], 16) != int(in_actor[1], 16)
    assert in_task[2] is None and in_actor[2] == runner._actor_id.hex()
    assert (
        ray.get(runner.run.remote(lambda: ray.get_runtime_context().get_actor_name())) == "runner"
    )
    with pytest.raises(RuntimeError):
        _ = ray.get_runtime_context().current_actor


def test_placement_group_reserves_until_removed(ray, sub, group, eventually):
    module = sub("util.placement_group")
    first = group([{"CPU": 2}, {"CPU": 1}], strategy="STRICT_PACK", name="first")
    assert ray.get(first.ready()).id == first.id == module.get_placement_group("first").id
    assert first.bundle_count == 2 and first.bundle_specs == [{"CPU": 2}, {"CPU": 1}]
    assert module.placement_group_table(first)["state"] == "CREATED"
    eventually(lambda: ray.available_resources()["CPU"] == 1)
    second = group([{"CPU": 2}])
    assert second.wait(0.5) is False
    module.remove_placement_group(first)
    assert second.wait(15) is True
    assert module.placement_group_table(first)["state"] == "REMOVED"


@pytest.mark.slow_on_ray
def test_tasks_in_a_bundle_share_only_that_bundle(ray, board, group, inside):
    pg = group([{"CPU": 1}, {"CPU": 3}])

    @ray.remote(scheduling_strategy=inside(pg, placement_group_bundle_index=0))
    def hold():
        board.mark("started")
        board.wait("go")

    refs = [hold.remote(), hold.remote()]
    board.wait("started")
    assert ray.get(ray.remote(scheduling_strategy=inside(pg))(lambda: "any").remote()) == "any"
    time.sleep(0.5)
    assert board.count("started") == 1
    board.mark("go")
    assert ray.get(refs) == [None, None]


def test_child_tasks_join_the_group_only_when_captured(ray, sub, group, inside):
    current = sub("util.placement_group").get_current_placement_group
    pg = group([{"CPU": 2}])
    child = ray.remote(lambda: current() is not None)
    parent = ray.remote(lambda: (current().id, ray.get(child.remote())))
    for capture in (False, True):
        strategy = inside(pg, placement_group_capture_child_tasks=capture)
        assert ray.get(parent.options(scheduling_strategy=strategy).remote()) == (pg.id, capture)
    assert current() is None


@pytest.mark.needs_own("pid")
@pytest.mark.slow_on_ray
def test_removing_a_group_kills_its_actors(ray, sub, own, group, inside, Runner, alive, eventually):
    pg = group([{"CPU": 1}])
    runner = own(Runner.options(num_cpus=1, scheduling_strategy=inside(pg)).remote())
    pid = ray.get(runner.run.remote(os.getpid))
    sub("util").remove_placement_group(pg)
    eventually(lambda: not alive(pid))
    with pytest.raises(sub("exceptions").RayActorError):
        ray.get(runner.run.remote(int))


def test_placement_group_misuse(ray, group, inside):
    for bundles, strategy in (([], "PACK"), ([{}], "PACK"), ([{"CPU": 1}], "NONSENSE")):
        with pytest.raises(ValueError):
            group(bundles, strategy=strategy)
    pg, f = group([{"CPU": 1}]), ray.remote(lambda: 1)
    with pytest.raises(ValueError):
        f.options(num_cpus=2, scheduling_strategy=inside(pg)).remote()
    with pytest.raises(ValueError):
        f.options(scheduling_strategy=inside(pg, placement_group_bundle_index=1)).remote()


def test_cluster_scheduling_strategies_work_on_one_node(ray, sub):
    affinity = sub("util.scheduling_strategies").NodeAffinitySchedulingStrategy
    node = ray.get_runtime_context().get_node_id()
    where = ray.remote(lambda: ray.get_runtime_context().get_node_id())
    for strategy in ("DEFAULT", "SPREAD", affinity(node_id=node, soft=False)):
        assert ray.get(where.options(scheduling_strategy=strategy, memory=10**6).remote()) == node
