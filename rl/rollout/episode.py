"""An episode under way, as callbacks see it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rl.sample_batch import DEFAULT_POLICY_ID


@dataclass(slots=True, eq=False)
class Episode:
    """`user_data` is a callback's scratch space; numbers in `custom_metrics` reach the results.

    With several agents, the methods take an agent's id, and `total_reward` is the sum over all.
    """

    episode_id: int
    length: int = 0
    total_reward: float = 0.0
    user_data: dict[Any, Any] = field(default_factory=dict)
    custom_metrics: dict[str, Any] = field(default_factory=dict)
    # The observation, action and info of a lone agent.
    latest: tuple[Any, Any, Any] = (None, None, None)
    # Unused. It stays because programs may pass or read it.
    held: list[Any] = field(default_factory=list, repr=False)
    # By (agent id, policy id).
    agent_rewards: dict[tuple[Hashable, str], float] = field(default_factory=dict)
    _latest_by_agent: dict[Hashable, tuple[Any, Any, Any]] = field(default_factory=dict, repr=False)

    def last_observation_for(self, agent_id: Hashable = None) -> Any:
        """As the env gave it, before any filter."""
        return self._latest_for(agent_id)[0]

    def last_action_for(self, agent_id: Hashable = None) -> Any:
        """As the env got it; None before the first step."""
        return self._latest_for(agent_id)[1]

    def last_info_for(self, agent_id: Hashable = None) -> Any:
        return self._latest_for(agent_id)[2]

    def policy_for(self, agent_id: Hashable = None) -> str:
        """The id of the policy that plays an agent which has been seen."""
        policy_ids = dict(self.agent_rewards.keys())
        return policy_ids[agent_id] if policy_ids else DEFAULT_POLICY_ID

    def _latest_for(self, agent_id: Hashable) -> tuple[Any, Any, Any]:
        by_agent = self._latest_by_agent
        if agent_id is None and len(by_agent) == 1:
            return next(iter(by_agent.values()))
        return by_agent.get(agent_id, self.latest)


def episode_callbacks(config: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the config's callbacks that are given an episode."""
    return {
        name: callback
        for name, callback in config.get("callbacks", {}).items()
        if callback and name not in ("on_sample_end", "on_train_result")
    }
