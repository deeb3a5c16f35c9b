"""How a trainer takes a checkpoint back: whole, under new settings, or as a new run's start."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rl import runtime
from rl.checkpoints import CheckpointError, folders
from rl.checkpoints.description import from_manifest
from rl.policy.base import DEFAULT_POLICY_ID
from rl.policy.gradient_policy import GradientPolicy
from rl.rollout.worker import RolloutWorker
from rl.training.comparison import Comparison

if TYPE_CHECKING:
    from rl.training.trainer import Trainer

_EXPLORATION_SCHEDULE = (
    "exploration_final_eps",
    "exploration_fraction",
    "pure_exploration_steps",
    "schedule_max_timesteps",
)
# A replay memory's rows hold what these made of the rewards when the rows were sampled.
_IN_STORED_ROWS = ("clip_rewards", "gamma", "n_step")
# A trainer made by hand takes adapted values from the checkpoint, except those of these settings,
# if it was given them. Unlike the other starting settings, they are not part of the weights.
RESTARTED_IF_GIVEN = frozenset({"kl_coeff"})


@dataclass(frozen=True)
class Opening:
    """Marks a trainer that was just made from the checkpoint's own config, under overrides.

    Every setting that differs from the checkpoint's is then one that the user wants changed.
    """

    fork: bool  # it begins a new run, with only the checkpoint's agent
    only_acts: bool = False  # it will not train
    restarts: frozenset[str] = frozenset()  # settings that count as changed, whatever their value


def restore(trainer: Trainer, path: folders.PathLike) -> None:
    path, manifest, state = folders.read(path, "manifest", "state")
    comparison = Comparison(trainer, from_manifest(Path(path), manifest))
    opening = trainer._opening
    with trainer._started_anew(comparison.settings_to_adopt(refuse=bool(opening))):
        if problem := comparison.mismatch():
            raise CheckpointError(f"{path} does not fit this trainer: {problem}")
        if opening:
            comparison.refuse_idle_settings()
        trainer.optimizer.pause()
        before = driver_state(trainer)
        try:
            _keep_own_parts(trainer, comparison, state, before)
            if state["replay"] is not None:
                _set_driver_state(trainer, state)
                trainer.optimizer.restore_replay(state["replay"])
            # Set last, because restoring the memory replaces the optimizer's random stream.
            _set_driver_state(trainer, state)
        except BaseException as error:
            _set_driver_state(trainer, before)
            if not isinstance(error, Exception):
                raise
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            cause = "; ".join([*comparison.other_shapes(), cause])
            raise CheckpointError(f"{path} does not fit this trainer: {cause}") from error
        _restore_remote_workers(trainer, state["remote_workers"])
        if (random := state["local_worker"]["random"]) is not None:
            trainer.workers.local_worker()._resume_sampling(random)
        if opening and comparison.changed(DEFAULT_POLICY_ID, _EXPLORATION_SCHEDULE):
            # Apply the new schedule now: a trainer that only acts never takes a training step.
            trainer._perform_duties("before_train_step", {})


def _keep_own_parts(
    trainer: Trainer, comparison: Comparison, state: dict[str, Any], own: Mapping[str, Any]
) -> None:
    """Put into the saved `state` those parts of the trainer's `own` that are to stay."""
    opening, learner = trainer._opening, state["local_worker"]
    forks = bool(opening and opening.fork)
    for name, policy in trainer.workers.local_worker().policy_map.items():
        saved, fresh = learner["policies"][name], own["local_worker"]["policies"][name]
        if not (isinstance(policy, GradientPolicy) and isinstance(saved, dict)):
            continue
        for key in policy._run_state_keys if forks else ():
            if key in fresh:
                saved[key] = fresh[key]
        restarts = opening.restarts & set(policy._starting_settings) if opening else ()
        for setting in {*comparison.changed(name, policy._starting_settings), *restarts}:
            if opening or setting in RESTARTED_IF_GIVEN & trainer._given_keys:
                policy._start_again(setting, saved)
        if opening and comparison.has_new_seed and "rng" in fresh:
            saved["rng"] = fresh["rng"]
    if forks:
        state.update(optimizer=own["optimizer"], trainer=own["trainer"])
    if opening and state["replay"] is not None and not _keeps_memory(trainer, opening, comparison):
        state["replay"] = None
    if forks or (opening and comparison.has_new_seed):
        learner["random"], state["remote_workers"] = None, []
        if "rng" in own["optimizer"]:
            state["optimizer"]["rng"] = own["optimizer"]["rng"]


def _keeps_memory(trainer: Trainer, opening: Opening, comparison: Comparison) -> bool:
    if opening.fork or opening.only_acts:
        return False
    for name in trainer.workers.local_worker().policies_to_train:
        if changed := comparison.changed(name, _IN_STORED_ROWS):
            warnings.warn(
                "the replay memory starts empty, because the checkpoint's rows were made with "
                f"the earlier {' and '.join(changed)}",
                stacklevel=1,
            )
            return False
    return True


def driver_state(trainer: Trainer) -> dict[str, Any]:
    return {
        "local_worker": trainer.workers.local_worker().get_state(),
        "optimizer": trainer.optimizer.save(),
        "trainer": trainer._get_progress(),
    }


def _set_driver_state(trainer: Trainer, state: Mapping[str, Any]) -> None:
    """Set only what can be undone. That leaves out the envs, whose episodes would be lost."""
    trainer.workers.local_worker().set_state({**state["local_worker"], "random": None})
    trainer.optimizer.restore(state["optimizer"])
    trainer._set_progress(state["trainer"])


def _restore_remote_workers(trainer: Trainer, states: Sequence[Any]) -> None:
    """Workers beyond those saved keep their own random streams."""
    if not trainer.workers.remote_workers():
        return
    local, all_workers = trainer.workers.local_worker(), trainer.workers.remote_workers
    learned = runtime.current().put(
        (local.get_weights(), local.get_filters(), local._get_wrapper_statistics())
    )
    by_place = dict(enumerate(states))
    trainer.workers.supervisor.gather(
        lambda w: [w.apply.remote(_resume, learned, by_place.get(all_workers().index(w)))]
    )


def _resume(worker: RolloutWorker, learned: tuple[Any, Any, Any], state: Any) -> None:
    weights, filters, statistics = learned
    if state is not None:
        worker._set_sampling_state(state)
    worker.get_metrics()  # discards the episodes that ended before the restore
    worker.set_weights(weights)
    worker.set_filters(filters)
    worker._set_wrapper_statistics(statistics)
