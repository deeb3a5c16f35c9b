"""The rollout loop: a policy steps several envs in lockstep, writing into whole columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rl import observations
from rl.envs.batch import EnvBatch, EnvList
from rl.envs.creation import Env
from rl.policy.base import Policy
from rl.policy.protocols import FiltersWhenLearning
from rl.rollout.acting import Acting
from rl.rollout.columns import (
    NO_ROW,
    Columns,
    empty_columns,
    flatten,
    hold_back,
    joined,
    over_time,
    refuse_non_finite,
    split,
    use_filtered,
)
from rl.rollout.episode import Episode
from rl.rollout.filters import MeanStdFilter, NoFilter
from rl.rollout.ledger import Ledger, open_ledger
from rl.rollout.metrics import EpisodeMetrics
from rl.sample_batch import SampleBatch
from rl.seeding import EnvSeeds

_STEPS_PER_CHUNK = 100


class Sampler:
    """Episodes carry on from one call to the next. Config keys: `seed`, `clip_*`, `callbacks`.

    Without `explore`, actions are greedy and the filter learns nothing.
    """

    def __init__(
        self,
        envs: Sequence[Env] | EnvBatch,
        policy: Policy,
        horizon: int | None,
        config: Mapping[str, Any],
        observation_filter: NoFilter | None = None,
        explore: bool = True,
    ) -> None:
        self._envs: EnvBatch = EnvList(envs) if isinstance(envs, Sequence) else envs
        self.count = self._envs.count
        self._policy, self._horizon, self._config = policy, horizon, config
        self._filter = observation_filter if isinstance(observation_filter, MeanStdFilter) else None
        self._keeps_raw = isinstance(policy, FiltersWhenLearning)
        self._explore = explore
        self._acting = Acting(policy, self._envs.action_space, config, explore)
        self._obs = observations.zeros(self._envs.observation_space, self._envs.count)
        self._seeds = EnvSeeds(config["seed"], config["worker_index"], len(self._envs.members))
        self._ledger = Ledger(self._envs, 0)
        self._surplus: list[Columns] = []
        self._has_begun = False

    def rows(self, steps: int) -> SampleBatch:
        """Exactly `steps` rows for each env, on average. Each env's rows are together, in order."""
        self._begin()
        envs, parts = self._envs.count, self._surplus
        missing, self._surplus = steps * envs - sum(map(_count_rows, parts)), []
        while missing > 0:
            parts.append(self._run(-(-missing // envs)))
            missing -= _count_rows(parts[-1])
        if missing:
            self._surplus = [hold_back(parts[-1], -missing)]
        return flatten(joined(parts))

    def fragments(self, steps: int, until_episode_ends: bool = False) -> list[SampleBatch]:
        """As `rows`, split by episode. With `until_episode_ends`, it stops at the first end."""
        if until_episode_ends:
            return flatten(self._run(steps, stop_after_rows=1)).split_by_episode()
        return self.rows(steps).split_by_episode()

    def whole_episodes(self, rows: int) -> list[SampleBatch]:
        """Step until episodes with at least `rows` rows have ended, and return each of them."""
        episodes: list[SampleBatch] = []
        steps = -(-rows // self._envs.count)
        while (missing := rows - sum(episode.count for episode in episodes)) > 0:
            for index, fragment in split(self._run(steps, stop_after_rows=missing)):
                self._held.setdefault(index, []).append(fragment)
                if fragment["dones"][-1]:
                    episodes.append(SampleBatch.concat_samples(self._held.pop(index)))
        return episodes

    def one_episode(self) -> EpisodeMetrics:
        """Step a single env to the end of its episode, and keep no rows."""
        while not (finished := self.take_finished()):
            self._run(_STEPS_PER_CHUNK, stop_after_rows=1)
        return finished[0]

    def play(self, shares: Sequence[int]) -> Iterator[EpisodeMetrics]:
        """So many episodes of each env, keeping no rows."""
        left = list(shares)
        while any(left):
            self._run(1 + _STEPS_PER_CHUNK // len(left), stop_after_rows=1)
            for index, episode in zip(*self._ledger.take_finished(), strict=True):
                if left[index]:
                    left[index] -= 1
                    yield episode

    def take_finished(self) -> list[EpisodeMetrics]:
        return self._ledger.take_finished()[1]

    def episode_of(self, fragment: SampleBatch) -> Episode:
        """The episode of rows that were sampled since `take_finished`."""
        return self._ledger.episode(int(fragment["eps_id"][0]))

    def get_state(self) -> list[Any]:
        """The state of the generators that seed the envs."""
        return self._seeds.get_state()

    def set_state(self, state: Sequence[Any]) -> None:
        """An env's own state cannot be saved, so new episodes begin, from new seeds."""
        self._seeds.set_state(state)
        self._ledger, self._has_begun = Ledger(self._envs, 0), False

    def _begin(self) -> None:
        """Begin the first episodes. Not done at construction: a learner's envs never run."""
        if self._has_begun:
            return
        self._obs[...] = self._envs.reset(self._seeds.rngs)
        first_id = self._seeds.first_episode_id
        self._ledger = open_ledger(self._envs, first_id, self._policy, self._config)
        self._past = self._acting.blank_past(self._envs.count)
        self._held: dict[int, list[SampleBatch]] = {}
        self._surplus = []
        self._has_begun = True

    def _run(self, steps: int, stop_after_rows: float = np.inf) -> Columns:
        """Take `steps` steps, or stop once the episodes that ended have `stop_after_rows` rows."""
        self._begin()
        envs = self._envs
        columns = empty_columns(self._obs, observations.zeros(envs.action_space, envs.count), steps)
        if self._filter:
            columns["filtered"] = over_time(self._filter(self._obs), steps)
        taken = ended_rows = 0
        try:
            while taken < steps and ended_rows < stop_after_rows:
                ended_rows += self._step(columns, taken)
                taken += 1
        finally:
            # Also after an error, which a policy or an env may have raised on meeting a NaN.
            refuse_non_finite(columns, envs.members, self._config["worker_index"])
        if taken < steps:
            columns = {name: column[:, :taken] for name, column in columns.items()}
        columns["rewards"] = self._acting.clipped(columns["rewards"])
        columns["dones"] = columns["terminateds"] | columns["truncateds"]
        if self._keeps_raw:
            columns.pop("filtered", None)
        elif self._filter:
            use_filtered(columns, self._filter)
        return columns

    def _step(self, columns: Columns, t: int) -> int:
        """Write one step, with the policy's own columns. Returns the rows of episodes it ended."""
        envs, ledger, acting = self._envs, self._ledger, self._acting
        columns["obs"][:, t], columns["eps_id"][:, t] = self._obs, ledger.ids
        columns["t"][:, t] = ledger.lengths
        ledger.before_step()
        if self._filter:
            seen = columns["filtered"][:, t] = self._filter(self._obs, update=self._explore)
        else:
            seen = self._obs.copy()
        choice = acting.choose(seen, self._past)
        columns["actions"][:, t] = choice.actions
        for name, values in choice.columns.items():
            if t == 0:
                columns[name] = over_time(np.asarray(values), columns["t"].shape[1])
            columns[name][:, t] = values

        new_obs, rewards, terminateds, truncateds, infos = envs.step(choice.env_actions)
        columns["new_obs"][:, t] = new_obs
        columns["infos"][:, t] = np.fromiter(infos, object, envs.count)
        if acting.needs_past:
            self._past = acting.past_after(choice, rewards)
        ended = terminateds | truncateds
        if envs.resets_on_next_step:
            were_reset = ledger.lengths == NO_ROW
            rewards[were_reset], ended[were_reset] = 0, False
            acting.forget(self._past, were_reset)
        columns["rewards"][:, t] = rewards
        ledger.after_step(rewards, choice.env_actions)
        if self._horizon:
            truncateds = truncateds | ((ledger.lengths == self._horizon) & ~terminateds)
            ended |= truncateds
        indices = ended.nonzero()[0]
        if not indices.size:
            self._obs[...] = new_obs
            return 0
        columns["terminateds"][:, t], columns["truncateds"][:, t] = terminateds, truncateds
        return self._next_episodes(indices, new_obs)

    def _next_episodes(self, indices: np.ndarray, new_obs: np.ndarray) -> int:
        rows = int(self._ledger.lengths[indices].sum())
        self._ledger.close(indices)
        if self._envs.resets_on_next_step:
            # The next action is ignored, so it may as well be chosen where one is legal.
            before = self._obs[indices]
            self._obs[...] = new_obs
            self._obs[indices] = before
        else:
            self._obs[...] = self._envs.restart(indices)
            self._acting.forget(self._past, indices)
        return rows


def _count_rows(columns: Columns) -> int:
    return int(np.count_nonzero(columns["t"] != NO_ROW))
