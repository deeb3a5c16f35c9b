"""The explorer finds the bug in each program, and none in its corrected twin."""

from functools import partial

import pytest

from miniray.testing import ScheduleFailure, explore
from tests.explore.programs import faults, ordering, races, waiting
from tests.support.marks import slow

FAULTS, SLOW_WORKERS = {"faults": True}, {"slow_workers": True}
DEADLOCK, WRONG_RESULT = "(?i)deadlock", "AssertionError"

# Each program, the options that it is explored with, and what its failure says.
PROGRAMS = {
    races.lost_update: ({}, WRONG_RESULT),
    races.check_then_create: ({}, "already taken"),
    races.stale_weights: ({}, WRONG_RESULT),
    races.await_inside_invariant: ({}, WRONG_RESULT),
    races.threaded_actor_race: ({}, WRONG_RESULT),
    races.fire_and_forget: ({}, WRONG_RESULT),
    races.queue_checked_then_read: ({}, "Empty"),
    races.read_before_configured: ({}, WRONG_RESULT),
    ordering.results_in_order: ({}, WRONG_RESULT),
    ordering.pool_assumed_ordered: ({}, WRONG_RESULT),
    ordering.generator_yields_before_storing: ({}, "KeyError"),
    waiting.three_party_deadlock: ({}, DEADLOCK),
    waiting.lock_order_deadlock: ({}, DEADLOCK),
    waiting.missed_signal: ({}, DEADLOCK),
    waiting.timeout_assumed_enough: (SLOW_WORKERS, WRONG_RESULT),
    waiting.sleep_assumed_enough: (SLOW_WORKERS, WRONG_RESULT),
    faults.double_charge_on_task_retry: (FAULTS, WRONG_RESULT),
    faults.double_charge_on_actor_retry: (FAULTS, WRONG_RESULT),
    faults.state_lost_at_restart: (FAULTS, WRONG_RESULT),
    faults.job_lost_with_its_worker: (FAULTS, WRONG_RESULT),
}

pytestmark = pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)


def test_the_plain_order_hides_the_bug(program):
    options, _ = PROGRAMS[program]
    assert explore(partial(program, fixed=False), 1, **options) == (1, None)


@pytest.mark.parametrize("seed", [0, slow(1), slow(2)])
def test_the_bug_is_found_and_its_token_replays_it(program, seed):
    options, symptom = PROGRAMS[program]
    buggy = partial(program, fixed=False)
    with pytest.raises(ScheduleFailure, match=symptom) as found:
        explore(buggy, 200, seed=seed, **options)
    token = found.value.token
    assert f"--miniray-replay={token}" in str(found.value)

    with pytest.raises(ScheduleFailure, match=symptom) as replayed:
        explore(buggy, replay=token)
    assert replayed.value.token == token


@pytest.mark.parametrize("schedules", [40, slow(2000)])
def test_the_twin_passes(program, schedules):
    options, _ = PROGRAMS[program]
    assert explore(partial(program, fixed=True), schedules, **options) == (schedules, None)
