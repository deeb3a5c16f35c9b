"""Where the bundles of a placement group go."""

import pytest

pytestmark = pytest.mark.slow_on_ray

HEAD = {"num_cpus": 2, "labels": {"zone": "a"}}
NODES = {
    "second": {"num_cpus": 2, "labels": {"zone": "b"}},
    "third": {"num_cpus": 2, "resources": {"disk": 1}, "labels": {"zone": "b"}},
}
CPU, TWO_CPUS = {"CPU": 1}, {"CPU": 2}


@pytest.fixture
def nodes_of(ray, ids):
    def nodes(group):
        ray.get(group.ready())
        placed = ray.util.placement_group_table(group)["bundles_to_node_id"]
        return [placed[index] for index in range(group.bundle_count)]

    return nodes


@pytest.mark.parametrize(
    ("strategy", "bundles", "nodes"),
    [
        ("PACK", 2, 1),
        ("PACK", 3, 2),
        ("STRICT_PACK", 2, 1),
        ("SPREAD", 3, 3),
        ("SPREAD", 5, 3),
        ("STRICT_SPREAD", 3, 3),
    ],
)
def test_a_strategy_decides_how_many_nodes_are_used(group, nodes_of, strategy, bundles, nodes):
    assert len(set(nodes_of(group([CPU] * bundles, strategy)))) == nodes


@pytest.mark.parametrize("strategy", ["PACK", "SPREAD", "STRICT_SPREAD"])
def test_a_plain_bundle_leaves_the_only_suitable_node_to_another(ids, group, nodes_of, strategy):
    nodes = nodes_of(group([TWO_CPUS, TWO_CPUS, {"CPU": 1, "disk": 1}], strategy))
    assert nodes[2] == ids["third"] and set(nodes) == set(ids.values())


def test_work_runs_on_its_bundles_node(ray, group, nodes_of, where, resident, inside):
    spread = group([CPU] * 3, "STRICT_SPREAD")
    tasks = [where.options(**inside(spread, index)).remote() for index in range(3)]
    assert ray.get(tasks) == nodes_of(spread)
    actors = [resident(num_cpus=1, **inside(spread)) for _ in range(3)]
    assert set(ray.get([actor.where.remote() for actor in actors])) == set(nodes_of(spread))


@pytest.mark.parametrize(("strategy", "bundles"), [("STRICT_PACK", 3), ("STRICT_SPREAD", 4)])
def test_a_strict_group_takes_nothing_until_a_node_makes_it_possible(
    ray, group, nodes_of, add_node, is_pending, strategy, bundles
):
    strict = group([CPU] * bundles, strategy)
    assert is_pending(strict.ready())
    row = ray.util.placement_group_table(strict)
    assert (row["state"], row["stats"]["scheduling_state"]) == ("PENDING", "INFEASIBLE")
    assert ray.available_resources()["CPU"] == 6
    node = add_node(num_cpus=3)
    assert node.node_id in nodes_of(strict)


def test_a_group_waits_for_busy_nodes(ray, group, nodes_of, resident, on, ids, is_pending):
    occupant = resident(num_cpus=2, **on(ids["second"]))
    ray.get(occupant.where.remote())
    spread = group([CPU] * 3, "STRICT_SPREAD")
    assert is_pending(spread.ready())
    assert ray.util.placement_group_table(spread)["stats"]["scheduling_state"] == "NO_RESOURCES"
    ray.kill(occupant)
    assert set(nodes_of(spread)) == set(ids.values())


def test_each_bundle_follows_its_selector(ids, group, nodes_of):
    selectors = [{"zone": "b"}, {"zone": "!b"}, {}]
    nodes = nodes_of(group([CPU] * 3, "STRICT_SPREAD", bundle_label_selector=selectors))
    assert nodes[1] == ids["head"] and set(nodes) == set(ids.values())


def test_selectors_that_disagree_keep_a_strict_pack_waiting(group, ids, is_pending):
    selectors = [{"zone": "a"}, {"zone": "b"}]
    assert is_pending(group([CPU] * 2, "STRICT_PACK", bundle_label_selector=selectors).ready())


def test_a_soft_target_is_taken_if_it_has_room(ids, group, nodes_of):
    target = {"strategy": "STRICT_PACK", "_soft_target_node_id": ids["second"]}
    assert nodes_of(group([CPU] * 2, **target)) == [ids["second"]] * 2
    assert ids["second"] not in nodes_of(group([CPU], **target))


def test_a_topology_keeps_a_group_within_one_value_of_a_label(ids, group, nodes_of):
    topology = {"ray.io/node-id": "STRICT_SPREAD", "zone": "STRICT_PACK"}
    nodes = nodes_of(group([CPU] * 2, topology_strategy=topology))
    assert set(nodes) == {ids["second"], ids["third"]}


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"bundle_label_selector": [{}, {}]}, "should equal the length of `bundles`"),
        ({"bundle_label_selector": [{"zone": 1}]}, "must be a list of string dictionary"),
        ({"bundle_label_selector": [{"zone": "-a"}]}, "Invalid label selector"),
        ({"_soft_target_node_id": "1" * 56}, "only works with STRICT_PACK"),
        ({"_soft_target_node_id": "x", "strategy": "STRICT_PACK"}, "Invalid hex ID"),
        ({"topology_strategy": {}, "strategy": "PACK"}, "cannot both be specified"),
        ({"topology_strategy": {"zone": "SPREAD"}}, "only 'STRICT_PACK' is supported"),
        ({"topology_strategy": dict.fromkeys("ab", "STRICT_PACK")}, "at most one topology label"),
    ],
)
def test_a_bad_request_is_refused(group, options, text):
    with pytest.raises(ValueError, match=text):
        group([CPU], **options)


def test_only_a_lost_bundle_moves_and_its_actor_follows_it(
    ray, group, nodes_of, resident, where, inside, add_node, remove_node, is_pending, eventually
):
    lost = add_node(resources={"tape": 1})
    mixed = group([{"CPU": 1, "disk": 1}, {"CPU": 1, "tape": 1}])
    kept, _ = nodes_of(mixed)
    stayer = resident(**inside(mixed, 0))
    mover = resident(max_restarts=1, max_task_retries=-1, **inside(mixed, 1))
    pid, _ = ray.get([stayer.pid.remote(), mover.pid.remote()])

    remove_node(lost)
    eventually(lambda: ray.util.placement_group_table(mixed)["state"] == "RESCHEDULING")
    assert ray.util.placement_group_table(mixed)["bundles_to_node_id"] == {0: kept, 1: ""}
    assert not mixed.wait(0.1) and is_pending(mixed.ready())
    assert ray.get(where.options(**inside(mixed, 0)).remote()) == kept
    waiting = where.options(**inside(mixed, 1)).remote()
    assert is_pending(waiting)

    new = add_node(resources={"tape": 1}).node_id
    assert nodes_of(mixed) == [kept, new]
    assert ray.get([waiting, mover.where.remote(), stayer.pid.remote()]) == [new, new, pid]


def test_a_lost_bundle_of_a_strict_spread_avoids_the_others(
    ray, ids, group, nodes_of, add_node, remove_node, eventually
):
    lost = add_node()
    spread = group([CPU] * 4, "STRICT_SPREAD")
    nodes_of(spread)
    remove_node(lost)
    eventually(lambda: ray.util.placement_group_table(spread)["state"] == "RESCHEDULING")
    assert not spread.wait(0.1)
    new = add_node()
    assert spread.wait()
    assert set(nodes_of(spread)) == {*ids.values(), new.node_id}


def test_a_group_that_is_removed_while_it_waits_to_move_frees_the_rest(
    ray, group, nodes_of, add_node, remove_node, eventually
):
    lost = add_node(resources={"tape": 1})
    mixed = group([{"disk": 1}, {"tape": 1}])
    nodes_of(mixed)
    remove_node(lost)
    ray.util.remove_placement_group(mixed)
    eventually(lambda: ray.available_resources().get("disk") == 1)
    assert ray.util.placement_group_table(mixed)["state"] == "REMOVED"
