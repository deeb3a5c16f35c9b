"""Which node a task or an actor goes to."""

import collections

import pytest

HEAD = {"num_cpus": 2, "labels": {"zone": "a"}}
NODES = {
    "gpu": {"num_cpus": 2, "num_gpus": 2, "labels": {"zone": "b", "kind": "gpu"}},
    "disk": {"num_cpus": 2, "resources": {"disk": 1}, "labels": {"zone": "b", "kind": "disk"}},
}
slow_on_ray = pytest.mark.slow_on_ray


def test_work_goes_where_its_resources_are(ray, ids, where, resident):
    assert ray.get(where.remote()) == ids["head"]
    assert ray.get(where.options(num_gpus=1).remote()) == ids["gpu"]
    assert ray.get(resident(resources={"disk": 1}).where.remote()) == ids["disk"]


@slow_on_ray
def test_a_worker_knows_its_node(ray, ids, resident):
    def describe():
        return ray.get_runtime_context().get_node_labels(), sorted(map(int, ray.get_gpu_ids()))

    labels, gpus = ray.get(resident(num_gpus=2).run.remote(describe))
    assert labels == {**NODES["gpu"]["labels"], "ray.io/node-id": ids["gpu"]}
    assert gpus == [0, 1]


@slow_on_ray
def test_one_request_is_never_split_between_nodes(ray, ids, where, is_pending):
    for options in {"num_cpus": 3}, {"num_gpus": 1, "resources": {"disk": 1}}:
        ref = where.options(**options).remote()
        assert is_pending(ref)
        ray.cancel(ref)


@slow_on_ray
def test_tasks_overflow_to_other_nodes(ray, ids, where, board):
    refs = [where.remote(gate="go") for _ in range(6)]
    board.wait("began", 6)
    board.mark("go")
    assert collections.Counter(ray.get(refs)) == dict.fromkeys(ids.values(), 2)


@slow_on_ray
def test_work_without_a_gpu_leaves_the_nodes_that_have_one_till_last(ray, ids, resident):
    nodes = [ray.get(resident(num_cpus=2).where.remote()) for _ in range(3)]
    assert nodes == [ids["head"], ids["disk"], ids["gpu"]]


@slow_on_ray
def test_a_nested_task_prefers_its_callers_node(ray, ids, where, resident, on):
    caller = resident(num_cpus=0, **on(ids["disk"]))
    assert ray.get(caller.run.remote(lambda: ray.get(where.remote()))) == ids["disk"]


@slow_on_ray
def test_a_task_goes_to_its_large_argument(ray, ids, where, on):
    large = ray.remote(lambda: bytes(1 << 20)).options(num_cpus=0, **on(ids["disk"])).remote()
    assert ray.get([where.remote(), where.remote(large)]) == [ids["head"], ids["disk"]]


@slow_on_ray
def test_spread_tasks_that_run_together_take_a_node_each(ray, ids, where, board):
    refs = [where.options(scheduling_strategy="SPREAD").remote(gate="go") for _ in range(3)]
    board.wait("began", 3)
    board.mark("go")
    assert set(ray.get(refs)) == set(ids.values())


@slow_on_ray
def test_spread_tasks_that_run_in_turn_visit_every_node(ray, ids, where):
    spread = where.options(scheduling_strategy="SPREAD")
    assert {ray.get(spread.remote()) for _ in range(9)} == set(ids.values())


@slow_on_ray
def test_spread_actors_take_a_node_each(ray, ids, resident):
    def nodes_of_three():
        actors = [resident(num_cpus=1, scheduling_strategy="SPREAD") for _ in range(3)]
        nodes = set(ray.get([actor.where.remote() for actor in actors]))
        for actor in actors:
            ray.kill(actor)
        return nodes

    # Ray only tries to spread: each node decides by its own view of the others, which lags.
    tries = 5 if ray.__name__ == "ray" else 1
    assert set(ids.values()) in (nodes_of_three() for _ in range(tries))


@slow_on_ray
def test_actors_that_ask_for_no_cpu_are_scattered_over_every_node(ray, ids, resident):
    assert ids["gpu"] in (ray.get(resident(num_cpus=0).where.remote()) for _ in range(40))


@slow_on_ray
def test_default_actors_are_scattered_over_the_nodes_without_a_gpu(ray, ids, resident):
    nodes = []
    while len(nodes) < 6 or (len(set(nodes)) < 2 and len(nodes) < 40):
        nodes.append(ray.get(resident().where.remote()))
    assert set(nodes) == {ids["head"], ids["disk"]}


def test_affinity_picks_the_node(ray, ids, where, resident, on):
    assert [ray.get(where.options(**on(id_)).remote()) for id_ in ids.values()] == [*ids.values()]
    assert ray.get(resident(**on(ids["disk"], soft=True)).where.remote()) == ids["disk"]


@pytest.mark.parametrize("why", ["unknown", "infeasible"])
def test_affinity_to_an_impossible_node_fails_if_hard_and_moves_if_soft(
    ray, ids, where, resident, on, why
):
    node = ray.NodeID.from_random().hex() if why == "unknown" else ids["head"]
    with pytest.raises(ray.exceptions.TaskUnschedulableError, match="NodeAffinitySchedulingStr"):
        ray.get(where.options(num_gpus=1, **on(node)).remote())
    with pytest.raises(ray.exceptions.ActorUnschedulableError, match="NodeAffinitySchedulingStr"):
        ray.get(resident(num_gpus=1, **on(node)).where.remote())
    assert ray.get(where.options(num_gpus=1, **on(node, soft=True)).remote()) == ids["gpu"]


@slow_on_ray
def test_affinity_to_a_full_node_waits_spills_or_fails(
    ray, ids, where, resident, on, is_pending, eventually
):
    full = ids["disk"]
    occupant = resident(num_cpus=2, **on(full))
    ray.get(occupant.where.remote())
    waiting = [where.options(**on(full, soft)).remote() for soft in (False, True)]
    assert all(map(is_pending, waiting))
    assert ray.get(where.options(**on(full, True, _spill_on_unavailable=True)).remote()) != full
    impatient = on(full, _fail_on_unavailable=True)
    with pytest.raises(ray.exceptions.TaskUnschedulableError):
        ray.get(where.options(**impatient).remote())
    with pytest.raises(ray.exceptions.ActorUnschedulableError):
        ray.get(resident(num_cpus=1, **impatient).where.remote())
    ray.kill(occupant)
    assert ray.get(waiting) == [full, full]
    assert (
        ray.get(where.options(**on(ids["gpu"], _fail_on_unavailable=True)).remote()) == ids["gpu"]
    )


def test_affinitys_flags_must_suit_its_softness(ids, on):
    with pytest.raises(ValueError, match="_spill_on_unavailable cannot be set when soft is False"):
        on(ids["head"], False, _spill_on_unavailable=True)
    with pytest.raises(ValueError, match="_fail_on_unavailable cannot be set when soft is True"):
        on(ids["head"], True, _fail_on_unavailable=True)


@slow_on_ray
def test_the_label_strategy_demands_hard_and_prefers_soft(ray, ids, where, strategies):
    s = strategies
    for hard, soft, node in [
        ({"kind": s.In("disk", "tape")}, None, "disk"),
        ({"zone": s.In("b"), "kind": s.NotIn("disk")}, None, "gpu"),
        ({"kind": s.DoesNotExist()}, None, "head"),
        ({"kind": s.NotIn("disk", "gpu")}, None, "head"),
        ({"kind": s.Exists()}, {"kind": s.In("gpu")}, "gpu"),
        ({}, {"kind": s.In("disk")}, "disk"),
        ({"zone": s.In("a")}, {"kind": s.In("disk")}, "head"),
    ]:
        strategy = s.NodeLabelSchedulingStrategy(hard, soft=soft)
        assert ray.get(where.options(scheduling_strategy=strategy).remote()) == ids[node]


@slow_on_ray
def test_a_soft_label_gives_way_when_its_node_is_full(ray, ids, resident, strategies):
    hard, soft = {"zone": strategies.In("b")}, {"kind": strategies.In("disk")}
    strategy = strategies.NodeLabelSchedulingStrategy(hard, soft=soft)
    for node in "disk", "gpu":
        actor = resident(num_cpus=2, scheduling_strategy=strategy)
        assert ray.get(actor.where.remote()) == ids[node]


def test_a_label_selector_picks_the_node(ray, ids, where, resident):
    for selector, node in [
        ({"kind": "disk"}, "disk"),
        ({"zone": "!b"}, "head"),
        ({"kind": "in(gpu, tape)"}, "gpu"),
        ({"zone": "b", "kind": "!in(gpu,tape)"}, "disk"),
        ({"kind": "!in(gpu,disk)"}, "head"),
        ({"ray.io/node-id": ids["gpu"]}, "gpu"),
    ]:
        assert ray.get(where.options(label_selector=selector).remote()) == ids[node]
    assert ray.get(resident(label_selector={"kind": "gpu"}).where.remote()) == ids["gpu"]


@slow_on_ray
def test_the_first_fallback_that_any_node_suits_is_taken(ray, ids, where, resident):
    def options(first, *others):
        fallbacks = [{"label_selector": {"kind": kind} if kind else {}} for kind in others]
        return {"label_selector": {"kind": first}, "fallback_strategy": fallbacks}

    assert ray.get(where.options(**options("gpu", "disk")).remote()) == ids["gpu"]
    assert ray.get(where.options(**options("tape", "drum", "disk", "gpu")).remote()) == ids["disk"]
    assert ray.get(where.options(num_gpus=1, **options("disk", "gpu")).remote()) == ids["gpu"]
    assert ray.get(where.options(**options("tape", None)).remote()) in ids.values()
    assert ray.get(resident(**options("tape", "gpu")).where.remote()) == ids["gpu"]


@slow_on_ray
def test_a_busy_node_is_a_reason_to_fall_back(ray, ids, where, resident):
    ray.get(resident(num_cpus=2, label_selector={"kind": "disk"}).where.remote())
    fallbacks = [{"label_selector": {"kind": "gpu"}}]
    ref = where.options(label_selector={"kind": "disk"}, fallback_strategy=fallbacks).remote()
    assert ray.get(ref) == ids["gpu"]


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"label_selector": {"-zone": "a"}}, "Invalid label key name"),
        ({"label_selector": {"a_/zone": "a"}}, "Invalid label key prefix"),
        ({"label_selector": {"zone": "in()"}}, "Invalid label selector value"),
        ({"label_selector": {"zone": "a" * 64}}, "Invalid label selector value"),
        ({"fallback_strategy": ["zone"]}, "must be a dictionary"),
        ({"fallback_strategy": [{}]}, "Empty dictionary"),
        ({"fallback_strategy": [{"num_cpus": 1}]}, "Unsupported option found: 'num_cpus'"),
        ({"fallback_strategy": [{"label_selector": "zone"}]}, "must be a dictionary"),
        ({"fallback_strategy": [{"label_selector": {"zone": "!"}}]}, "Invalid label selector val"),
    ],
)
def test_a_bad_selector_is_refused(where, options, text):
    with pytest.raises(ValueError, match=text):
        where.options(**options)
