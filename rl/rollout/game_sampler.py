"""The rollout loop for envs of several agents, who may act in turns, and come and go."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from rl import observations
from rl.envs import checks, petting_zoo, wrappers
from rl.envs.games import Games
from rl.envs.infos import own_copy
from rl.envs.multi_agent import ALL, AgentId, Turn
from rl.errors import ConfigError
from rl.rollout.columns import flaw
from rl.rollout.episode import Episode, episode_callbacks
from rl.rollout.metrics import GameMetrics, as_numbers
from rl.rollout.roster import Roster
from rl.rollout.trajectory import Seat, Trajectory
from rl.sample_batch import SampleBatch
from rl.seeding import EnvSeeds

_NOTHING_YET = None, None, None


class Fragment(NamedTuple):
    """Consecutive rows of one agent."""

    agent: AgentId
    policy_id: str
    rows: SampleBatch


@dataclass
class _Play:
    """An episode under way in one env. An agent that comes back has a new trajectory."""

    env: Any
    episode: Episode
    trajectories: list[Trajectory] = field(default_factory=list)
    latest: dict[AgentId, Trajectory] = field(default_factory=dict)
    policy_ids: dict[AgentId, str] = field(default_factory=dict)
    is_announced: bool = False

    def take_fragments(self) -> list[Fragment]:
        taken = ((each, each.take_rows(self.episode.episode_id)) for each in self.trajectories)
        return [Fragment(t.agent, t.seat.policy_id, rows) for t, rows in taken if rows is not None]


class GameSampler:
    """As `Sampler`. A step is one step of one env, however many agents act in it."""

    _ended: list[_Play]

    def __init__(
        self,
        games: Games,
        roster: Roster,
        horizon: int | None,
        config: Mapping[str, Any],
        explore: bool = True,
    ) -> None:
        if horizon and not games.can_reset:
            name = type(games.members[0]).__name__
            raise ConfigError(
                f"horizon cannot end the episodes of {name}, which has no try_reset()"
            )
        self._games, self._roster, self._horizon = games, roster, horizon
        self.count = games.count
        self._seats = {name: Seat(roster, name, explore) for name in roster.policies}
        self._callbacks = episode_callbacks(config)
        self._worker_index = config["worker_index"]
        self._seeds = EnvSeeds(config["seed"], self._worker_index, len(games.members))
        self._forget_episodes()

    def sample(self, steps: int, whole: bool) -> tuple[list[tuple[Episode, list[Fragment]]], int]:
        """Each episode's new rows, and the number of steps, which is at least `steps`.

        With `whole`, only episodes that have ended count.
        """
        taken = 0
        while taken < steps:
            ended_before, stepped = len(self._ended), self._step()
            ended = self._ended[ended_before:]
            taken += sum(play.episode.length for play in ended) if whole else stepped
        plays, self._ended = [*self._ended, *(() if whole else self._plays.values())], []
        return [(play.episode, play.take_fragments()) for play in plays], taken

    def play(self, shares: Sequence[int]) -> Iterator[GameMetrics]:
        """The first `sum(shares)` episodes to begin, since a BaseEnv's envs may come and go."""
        left = sum(shares)
        first_unwanted = self._seeds.first_episode_id + left
        while left:
            self._step()
            self._ended.clear()
            for episode in self._take_finished():
                if episode.episode_id < first_unwanted:
                    left -= 1
                    yield _metrics(episode)

    def take_finished(self) -> list[GameMetrics]:
        return [_metrics(episode) for episode in self._take_finished()]

    def get_state(self) -> list[Any]:
        return self._seeds.get_state()

    def set_state(self, state: Sequence[Any]) -> None:
        self._seeds.set_state(state)
        self._forget_episodes()

    def _forget_episodes(self) -> None:
        self._episode_ids = count(self._seeds.first_episode_id)
        self._plays: dict[Hashable, _Play] = {}
        self._waiting: dict[Hashable, list[Trajectory]] = {}
        self._ended = []
        self._finished: list[Episode] = []
        self._to_restart: list[Hashable] = []
        self._has_begun = False

    def _take_finished(self) -> list[Episode]:
        finished, self._finished = self._finished, []
        return finished

    def _step(self) -> int:
        """Act wherever an env waits, and hear from those that are ready. Returns their steps."""
        if not self._has_begun:
            self._games.begin(self._seeds.rngs)
            self._has_begun = True
        while self._to_restart:
            env_id = self._to_restart.pop(0)
            if (first := self._games.restart(env_id)) is not None:
                self._take_turn(env_id, first)
        if self._waiting:
            self._games.send(self._choose())
        return sum(self._take_turn(env_id, turn) for env_id, turn in self._games.poll().items())

    def _choose(self) -> dict[Hashable, dict[AgentId, Any]]:
        waiting, self._waiting = self._waiting, {}
        by_seat: dict[Seat, list[tuple[Hashable, Trajectory]]] = {}
        for env_id, trajectories in waiting.items():
            if not (play := self._plays[env_id]).is_announced:
                play.is_announced = True
                self._notify("on_episode_start", play)
            for trajectory in trajectories:
                by_seat.setdefault(trajectory.seat, []).append((env_id, trajectory))
        # In the order of the observations, whatever the order of the policies.
        actions = {key: dict.fromkeys(each.agent for each in waiting[key]) for key in waiting}
        for seat, group in by_seat.items():
            chosen = self._act(seat, [trajectory for _, trajectory in group])
            for (env_id, trajectory), row in zip(group, chosen, strict=True):
                agent, latest = trajectory.agent, self._plays[env_id].episode._latest_by_agent
                actions[env_id][agent] = action = observations.as_value(seat.action_space, row)
                latest[agent] = latest[agent][0], action, latest[agent][2]
        return actions

    def _act(self, seat: Seat, group: list[Trajectory]) -> np.ndarray:
        names = group[0].past if seat.acting.needs_past else ()
        past = {name: np.concatenate([each.past[name] for each in group]) for name in names}
        choice = seat.acting.choose(np.concatenate([each.seen for each in group]), past)
        if not (finite := observations.finite_rows(choice.actions)).all():
            raise FloatingPointError(
                f"worker {self._worker_index}: policy {seat.policy_id!r} gave an action"
                f"{flaw(choice.actions[finite.argmin()])}"
            )
        columns = {"actions": choice.actions.copy(), **choice.columns}
        columns = {name: np.asarray(values) for name, values in columns.items()}
        past = seat.acting.past_after(choice, np.zeros(len(group))) if names else {}
        for index, trajectory in enumerate(group):
            own = slice(index, index + 1)
            trajectory.act(
                {name: values[own].copy() for name, values in columns.items()},
                {name: values[own] for name, values in past.items()},
            )
        return choice.env_actions

    def _take_turn(self, env_id: Hashable, turn: Turn) -> bool:
        """Take in what an env says. False if that is the start of an episode, not a step."""
        is_step = env_id in self._plays
        if not is_step:
            episode = Episode(next(self._episode_ids))
            self._plays[env_id] = _Play(self._games.env_at(env_id), episode)
        play = self._plays[env_id]
        play.episode.length += is_step
        ends = turn.ends
        if play.episode.length == self._horizon:
            ends = {ALL: True, **ends}
        self._add_rewards(play, turn.rewards)
        waiting = self._observe(play, turn, ends)
        if is_step:
            self._notify("on_episode_step", play)
        if ALL in ends:
            if recorder := wrappers.recorder_of(play.env):  # a gymnasium env, with one agent
                own = play.episode.total_reward = float(recorder.episode_returns)
                play.episode.agent_rewards = dict.fromkeys(play.episode.agent_rewards, own)
            self._notify("on_episode_end", play)
            self._ended.append(self._plays.pop(env_id))
            self._finished.append(play.episode)
            self._to_restart.append(env_id)
        else:
            self._waiting[env_id] = waiting
        return is_step

    def _add_rewards(self, play: _Play, rewards: Mapping[AgentId, Any]) -> None:
        for agent, given in rewards.items():
            if given is None:
                continue
            is_plain = isinstance(given, int | float)
            reward = given if is_plain else checks.one_number(play.env, "a reward", given)
            if not math.isfinite(reward):
                raise FloatingPointError(
                    f"worker {self._worker_index}: {play.env}.step() gave agent {agent!r} "
                    f"a reward that is not finite: {reward}"
                )
            if reward:
                play.episode.total_reward += reward
                play.episode.agent_rewards[agent, self._policy_id(play, agent)] += reward
                if agent in play.latest:
                    play.latest[agent].earn(reward)

    def _observe(self, play: _Play, turn: Turn, ends: Mapping[AgentId, bool]) -> list[Trajectory]:
        """Close the rows of the agents that observe or are done. Returns those who act next."""
        waiting, latest = [], play.episode._latest_by_agent
        done = play.latest if ALL in ends else ends
        for agent in (*turn.obs, *(agent for agent in done if agent not in turn.obs)):
            end, trajectory = ends.get(agent, ends.get(ALL)), play.latest.get(agent)
            if trajectory is None or trajectory.has_ended:
                if end is not None:
                    continue
                seat = self._seats[self._policy_id(play, agent)]
                if seat.lacks_mask:
                    petting_zoo.refuse_mask_in_info(play.env, turn.infos.get(agent))
                trajectory = play.latest[agent] = Trajectory(agent, len(play.trajectories), seat)
                play.trajectories.append(trajectory)
            info = turn.infos.get(agent, {})
            if agent in turn.obs:
                latest[agent] = turn.obs[agent], latest.get(agent, _NOTHING_YET)[1], info
                try:
                    trajectory.observe(turn.obs[agent], will_act=end is None)
                except checks.Breach as breach:
                    raise breach.by(f"for agent {agent!r}, {play.env}") from None
            trajectory.close_row(own_copy(info, self._worker_index > 0), end)
            if end is None:
                waiting.append(trajectory)
        return waiting

    def _policy_id(self, play: _Play, agent: AgentId) -> str:
        if agent not in play.policy_ids:
            policy_id = play.policy_ids[agent] = self._roster.policy_for(agent)
            play.episode.agent_rewards[agent, policy_id] = 0.0
        return play.policy_ids[agent]

    def _notify(self, name: str, play: _Play) -> None:
        if callback := self._callbacks.get(name):
            callback({"env": play.env, "policy": self._roster.policies, "episode": play.episode})


def _metrics(episode: Episode) -> GameMetrics:
    by_policy: dict[str, list[float]] = {}
    for (_, policy_id), reward in episode.agent_rewards.items():
        by_policy.setdefault(policy_id, []).append(float(reward))
    custom = as_numbers(episode.custom_metrics)
    return GameMetrics(episode.length, float(episode.total_reward), custom, by_policy)
