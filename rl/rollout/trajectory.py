"""One agent's experience in one episode. A row is whole when the agent next observes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rl import observations
from rl.envs import checks
from rl.envs.multi_agent import AgentId
from rl.policy.protocols import FiltersWhenLearning
from rl.rollout.acting import Acting, Past
from rl.rollout.columns import flaw
from rl.rollout.roster import Roster
from rl.sample_batch import SampleBatch


class Seat:
    """What the agents that one policy plays have in common."""

    def __init__(self, roster: Roster, policy_id: str, explore: bool) -> None:
        self.policy_id, self._explore = policy_id, explore
        self._space, self.action_space = roster.spaces[policy_id]
        policy, self._filter = roster.policies[policy_id], roster.filters[policy_id]
        self.acting = Acting(policy, self.action_space, roster.configs[policy_id], explore)
        self._keeps_raw = isinstance(policy, FiltersWhenLearning)
        wants_masks = roster.configs[policy_id]["mask_actions"]
        self.lacks_mask = wants_masks and observations.mask_path(self._space) is None
        self._as_row = checks.row_maker(self._space)
        self._blank = observations.zeros(self._space, 1)

    def look(self, observation: Any, will_act: bool) -> tuple[np.ndarray, np.ndarray]:
        """The observation as one row, twice: as the policy sees it, and as batches keep it."""
        raw = self._blank.copy()
        raw[0] = self._as_row(observation)
        if not observations.finite_rows(raw, 0):
            raise checks.Breach(flaw(raw[0]).lstrip())
        seen = self._filter(raw, update=will_act and self._explore)
        return seen, raw if self._keeps_raw else seen


class Trajectory:
    """`index` tells it from the others of its episode."""

    seen: np.ndarray
    _kept: np.ndarray

    def __init__(self, agent: AgentId, index: int, seat: Seat) -> None:
        self.agent, self.index, self.seat = agent, index, seat
        self.past: Past = seat.acting.blank_past(1)
        self.has_ended = False
        self._open: dict[str, Any] | None = None
        self._rows: list[dict[str, Any]] = []
        self._reward, self._steps = 0.0, 0

    def act(self, columns: Mapping[str, np.ndarray], past: Past) -> None:
        """Open a row. Each column has one row."""
        self._open = {"obs": self._kept, **columns}
        self.past, self._reward = past, 0.0

    def earn(self, reward: float) -> None:
        self._reward += reward

    def observe(self, observation: Any, will_act: bool) -> None:
        self.seen, self._kept = self.seat.look(observation, will_act)

    def close_row(self, info: Any, was_cut_off: bool | None) -> None:
        """`was_cut_off` is None while the agent goes on."""
        self.has_ended = was_cut_off is not None
        if (row := self._open) is None:
            return
        reward = self.past["prev_rewards"] = self.seat.acting.clipped(
            np.array([self._reward], np.float32)
        )
        row.update(new_obs=self._kept, rewards=reward, infos=info, t=self._steps, end=was_cut_off)
        self._rows.append(row)
        self._open, self._steps = None, self._steps + 1

    def take_rows(self, episode_id: int) -> SampleBatch | None:
        if not (rows := self._rows):
            return None
        self._rows = []
        values = {name: [row[name] for row in rows] for name in rows[0]}
        ends = values.pop("end")
        columns = {
            "infos": np.fromiter(values.pop("infos"), object, len(rows)),
            "t": np.array(values.pop("t")),
            "terminateds": np.array([end is False for end in ends]),
            "truncateds": np.array([end is True for end in ends]),
            "eps_id": np.full(len(rows), episode_id),
            "agent_index": np.full(len(rows), self.index),
        }
        return SampleBatch(
            {name: np.concatenate(parts) for name, parts in values.items()} | columns
        )
