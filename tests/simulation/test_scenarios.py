"""Orders of events that the simulation found, spelled out so that no seed has to reach them."""

import pytest

from miniray._wire import messages
from tests.simulation.world import RESOURCES, World


@pytest.mark.parametrize("no_restart", [True, False])
def test_callers_hear_of_an_actor_killed_just_before_its_environment_fails(no_restart):
    world = World(seed=0)
    world.winding_down = True
    driver = world.driver
    actor, shape = driver.mint(rank=1), messages.Shape((), "{}", 0, -1, False)
    creation = messages.CreateActor(actor, 0, "A", shape, None, "", False, 1, b"", b"", b"", ())
    world.actors[actor] = creation
    driver.take_handle(actor)
    driver.tell(creation)
    world.act(driver, driver.call_actor)
    while driver.action:
        world.receive(driver)
        if driver.answers:
            world.resume(driver)
    driver.tell(messages.KillActor(actor, no_restart))
    while driver.outbox:
        world.receive(driver)
    worker = world.processes[1]
    worker.tell(messages.WorkerReady(worker.id, "no such folder"))
    worker.die()
    world.come_to_rest()
    assert [call.endings for call in world.calls] == [1]


def test_surplus_workers_go_once_nothing_depends_on_them():
    world = World(seed=0)
    world.winding_down = True
    scheduler, shape = world.head.scheduler, messages.Shape((), "{}", 0, -1, False)

    def tell(message):
        world.head.handle(0, message, lambda _: None)

    for worker in range(1, 7):
        tell(messages.RequestLease(worker, shape, 0, "task"))
        tell(messages.CreateGroup(worker, worker, [()], "PACK", "", "", False))
    for worker in range(1, 7):
        tell(messages.ReturnLease(worker, True))
    world.come_to_rest()
    assert len(scheduler.workers) == 6
    for group in range(1, 7):
        tell(messages.RemoveGroup(group))
    world.come_to_rest()
    assert len(scheduler.workers) == RESOURCES["CPU"]
