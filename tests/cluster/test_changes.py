"""Tasks and actors, when nodes come and go. The head has no CPU."""

import concurrent.futures

import pytest

pytestmark = pytest.mark.slow_on_ray


def test_work_waits_for_a_node_that_suits_it(
    ray, where, resident, strategies, add_node, is_pending
):
    by_strategy = strategies.NodeLabelSchedulingStrategy({"zone": strategies.In("a")})
    refs = [
        where.remote(),
        where.options(num_cpus=0, resources={"disk": 1}).remote(),
        where.options(num_cpus=0, label_selector={"zone": "a"}).remote(),
        where.options(num_cpus=0, scheduling_strategy=by_strategy).remote(),
        resident(num_cpus=1).where.remote(),
    ]
    assert all(map(is_pending, refs))
    node = add_node(num_cpus=2, resources={"disk": 1}, labels={"zone": "a"})
    assert ray.get(refs) == [node.node_id] * len(refs)


def test_a_default_actor_goes_to_a_node_with_a_cpu(ray, resident, add_node):
    node = add_node()
    assert ray.get(resident().where.remote()) == node.node_id


@pytest.mark.slow
def test_a_long_wait_for_a_node_is_no_deadlock(ray, where, resident, add_node):
    add_node()
    ray.get(resident(num_cpus=1).where.remote())
    refs = [where.remote(), where.options(resources={"disk": 1}).remote()]
    with concurrent.futures.ThreadPoolExecutor() as threads:
        answers = threads.submit(ray.get, refs)
        assert not concurrent.futures.wait([answers], timeout=8).done
        node = add_node(resources={"disk": 1})
        assert answers.result() == [node.node_id] * 2


@pytest.mark.parametrize("graceful", [True, False])
def test_running_work_fails_with_its_node(
    ray, where, resident, add_node, remove_node, board, alive, eventually, graceful
):
    node = add_node()
    actor = resident()
    pid = ray.get(actor.pid.remote())
    task, call = where.options(max_retries=0).remote(gate="never"), actor.where.remote("never")
    board.wait("began", 2)
    remove_node(node, allow_graceful=graceful)
    with pytest.raises(
        ray.exceptions.NodeDiedError, match=f"node it was running on.*{node.node_id}"
    ):
        ray.get(task)
    died = ray.exceptions.ActorDiedError
    cause = f"its node has died.*{node.node_id}"
    # Ray may see the connection close before it learns that the node has died.
    cut_off = (ray.exceptions.ActorUnavailableError,) if ray.__name__ == "ray" else ()
    with pytest.raises((died, *cut_off)) as caught:
        ray.get(call)
    if not caught.errisinstance(cut_off):
        caught.match(cause)
    with pytest.raises(died, match=cause):
        ray.get(actor.where.remote())
    eventually(lambda: not alive(pid))
    [row] = [row for row in ray.nodes() if row["NodeID"] == node.node_id]
    assert row["DeathReason"] == (1 if graceful else 2)


def test_running_and_queued_tasks_move_to_another_node(
    ray, where, add_node, remove_node, board, on
):
    lost = add_node(num_cpus=2)
    running = [where.remote(gate="go"), where.options(**on(lost.node_id, True)).remote(gate="go")]
    board.wait("began", 2)
    queued = [where.options(max_retries=0).remote() for _ in range(3)]
    remove_node(lost)
    board.mark("go")
    new = add_node()
    assert ray.get(running + queued) == [new.node_id] * 5


def test_each_loss_costs_a_task_a_retry(ray, where, add_node, remove_node, board):
    ref = where.options(max_retries=1).remote(gate="never")
    for attempt in 1, 2:
        node = add_node()
        board.wait("began", attempt)
        remove_node(node)
    with pytest.raises(ray.exceptions.NodeDiedError):
        ray.get(ref)


def test_work_tied_to_a_lost_node_is_unschedulable(
    ray, where, resident, add_node, remove_node, board, on
):
    node = add_node()
    tied = on(node.node_id)
    actor = resident(max_restarts=-1, max_task_retries=-1, **tied)
    ray.get(actor.where.remote())
    running = where.options(**tied).remote(gate="never")
    board.wait("began")
    queued = where.options(**tied).remote()
    remove_node(node)
    by_label = where.options(label_selector={"ray.io/node-id": node.node_id}).remote()
    for ref in running, queued, where.options(**tied).remote(), by_label:
        with pytest.raises(ray.exceptions.TaskUnschedulableError):
            ray.get(ref)
    with pytest.raises(ray.exceptions.ActorUnschedulableError):
        ray.get(actor.where.remote())


def test_an_actor_restarts_on_another_node_while_it_may(
    ray, resident, add_node, remove_node, board
):
    first = add_node()
    actor = resident(num_cpus=1, max_restarts=1)
    running = actor.where.remote("never")
    board.wait("began")
    remove_node(first)
    with pytest.raises(ray.exceptions.ActorUnavailableError):
        ray.get(running)
    second = add_node()
    assert ray.get(actor.where.options(max_task_retries=-1).remote()) == second.node_id
    assert ray.get(
        actor.run.remote(lambda: ray.get_runtime_context().was_current_actor_reconstructed)
    )
    remove_node(second)
    with pytest.raises(ray.exceptions.ActorDiedError):
        ray.get(actor.where.options(max_task_retries=-1).remote())


def test_an_actor_ends_with_its_creators_node_unless_detached(
    ray, resident, add_node, remove_node, own, eventually
):
    @ray.remote(num_cpus=0, resources={"node:__internal_head__": 0.01})
    class Child:
        def ping(self):
            return True

    def create():
        children = [Child.options(lifetime=lifetime).remote() for lifetime in (None, "detached")]
        ray.get([child.ping.remote() for child in children])
        return children

    def is_dead(actor):
        try:
            return not ray.get(actor.ping.remote())
        except ray.exceptions.RayActorError as error:
            return isinstance(error, ray.exceptions.ActorDiedError)

    node = add_node()
    owned, detached = map(own, ray.get(resident(num_cpus=1).run.remote(create)))
    remove_node(node)
    eventually(lambda: is_dead(owned))
    assert not is_dead(detached)
