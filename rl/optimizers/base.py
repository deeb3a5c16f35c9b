"""What all optimizers share: counters, stats, and the way weights reach the workers."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from rl import runtime
from rl.errors import ConfigError, unknown
from rl.optimizers.learners import LearnerGroup
from rl.optimizers.lr_schedule import LearningRateSchedule
from rl.optimizers.parameter_server import ParameterServer
from rl.rollout.worker_set import WorkerSet
from rl.rules import Rule
from rl.sample_batch import Batch, MultiAgentBatch


class PolicyOptimizer:
    """Decides how samples, gradients and weights move. A subclass defines `step`."""

    option_rules: ClassVar[Mapping[str, Rule]] = {}
    _num_learners: int | None = None
    _learners: LearnerGroup | None = None

    def __init__(self, workers: WorkerSet) -> None:
        self.workers = workers
        self.parameter_server = ParameterServer()
        self.num_steps_sampled = 0
        self.num_steps_trained = 0
        self.learner_stats: dict[str, Any] = {}
        self._shared_version: int | None = None
        self._shared_ref: Any = None
        self._versions_sent: dict[Any, int] = {}
        self._lr_schedule = LearningRateSchedule(workers.local_worker())
        self.follow_lr_schedule()

    @classmethod
    def check_options(cls, options: Mapping[str, Any]) -> None:
        """Check a config's `optimizer` section, which can be done before there are workers."""
        rules = {f"optimizer.{name}": rule for name, rule in cls.option_rules.items()}
        for name, value in options.items():
            key = f"optimizer.{name}"
            if key not in rules:
                raise unknown("config key", key, rules)
            rules[key].apply(key, value)

    def step(self) -> dict[str, Any]:
        """Sample and learn once, and return the learner's stats."""
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def stats(self) -> dict[str, Any]:
        return {
            "num_steps_sampled": self.num_steps_sampled,
            "num_steps_trained": self.num_steps_trained,
            "learner": {**self.learner_stats, **self._lr_schedule.stats()},
        }

    def save(self) -> dict[str, Any]:
        """A copy of the counters and generators, as plain data. A subclass adds its own."""
        return {
            "num_steps_sampled": self.num_steps_sampled,
            "num_steps_trained": self.num_steps_trained,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.num_steps_sampled = state["num_steps_sampled"]
        self.num_steps_trained = state["num_steps_trained"]
        self.follow_lr_schedule()

    def save_replay(self) -> list[Any] | None:
        """A copy of each part of the replay memory, or None if there is no memory."""
        return None

    def restore_replay(self, states: list[Any]) -> None:
        """Take over what `save_replay` gave, of however many parts and whatever capacity."""
        raise ValueError(f"{type(self).__name__} has no replay memory")

    def follow_lr_schedule(self) -> None:
        """Give the learner the `lr` that the config's schedule has for the steps sampled."""
        self._lr_schedule.follow(self.num_steps_sampled)

    def pause(self) -> None:
        """Hold any learning that goes on between steps: the weights stay still until the next."""

    def stop(self) -> None:
        """Release what the optimizer itself holds. The workers are their owner's to stop."""
        self._shared_version = self._shared_ref = None
        self._versions_sent.clear()
        if self._learners:
            self._learners.stop()

    def publish_weights(self) -> None:
        """Make the local worker's weights the parameter server's next version."""
        self.parameter_server.set_param(self.workers.local_worker().get_weights())

    def send_weights(self, remote_workers: list[Any]) -> list[Any]:
        """Send the published weights to the workers that lack them; return the calls' refs.

        A version enters the object store once, however many workers it goes to.
        """
        version = self.parameter_server.get_version()
        behind = [worker for worker in remote_workers if self._versions_sent.get(worker) != version]
        if behind and self._shared_version != version:
            self._shared_ref = runtime.current().put(self.parameter_server.get_param())
            self._shared_version = version
        calls = [worker.set_weights.remote(self._shared_ref) for worker in behind]
        self._versions_sent.update(dict.fromkeys(behind, version))
        if len(self._versions_sent) > len(current := self.workers.supervisor.actors):
            self._versions_sent = {w: v for w, v in self._versions_sent.items() if w in current}
        return calls

    def _use_learners(self, count: int) -> None:
        """Have so many learners compute the gradients, unless their number is settled already."""
        if self._num_learners is None:
            self._num_learners = count
            if count > 1:
                self._learners = LearnerGroup(self.workers.local_worker(), count)

    def _set_workers(self, workers: Sequence[Any] | WorkerSet) -> None:
        """RLlib's call for after `add_workers`. New workers are taken on without it."""
        given = workers.remote_workers() if isinstance(workers, WorkerSet) else list(workers)
        if given != self.workers.remote_workers():
            raise ValueError(
                "an optimizer samples with the remote workers of its own WorkerSet; "
                "start them with workers.add_workers(n)"
            )

    def _broadcast(self) -> dict[Any, list[Any]]:
        """Send the published weights to every worker; return each one's calls."""
        return {worker: self.send_weights([worker]) for worker in self.workers.remote_workers()}

    def _sample_round(self, updates: dict[Any, list[Any]]) -> list[Batch]:
        """A batch from every remote worker, in order, or else one from the local worker.

        The calls in `updates` are checked with the samples, and taken out of it.
        """
        workers = self.workers
        if not workers.supervisor.actors:
            return [workers.watchdog.run(workers.local_worker().sample)]
        return workers.supervisor.gather(
            lambda worker: [*updates.pop(worker, ()), worker.sample.remote()], is_work=True
        )

    def _update_on(self, batch: Batch, times: int) -> dict[str, Any]:
        """Learn from the whole batch so many times, and return the last update's stats."""
        learner = self.workers.local_worker()
        infos = [learner.learn_on_batch(batch) for _ in range(times)]
        read_stats = stats_by_policy if isinstance(batch, MultiAgentBatch) else learner_stats
        return read_stats(infos[-1])

    def _option(self, name: str, value: Any) -> Any:
        return self.option_rules[name].apply(name, value)


def learner_stats(info: Mapping[str, Any] | None) -> dict[str, Any]:
    """The stats in what a policy's `learn_on_batch` returned. A loss must be finite."""
    stats = dict((info or {}).get("learner_stats", {}))
    for name, value in stats.items():
        if "loss" in str(name) and not _is_finite(value):
            raise FloatingPointError(
                f"the policy's update gave a {name} that is not finite: {stats}"
            )
    return stats


def stats_by_policy(infos: Mapping[str, Any]) -> dict[str, Any]:
    return {policy_id: learner_stats(info) for policy_id, info in infos.items()}


def _is_finite(value: Any) -> bool:
    try:
        return math.isfinite(value.item() if hasattr(value, "item") else value)
    except (RuntimeError, TypeError, ValueError):  # not a single number
        return True


def require_remote_workers(name: str, num_workers: int) -> None:
    if num_workers < 1:
        raise ConfigError(f"{name} needs a remote worker: num_workers must be at least 1")
