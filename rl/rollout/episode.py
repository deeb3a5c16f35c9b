"""An episode under way, as the sampler keeps it and as callbacks see it."""

from dataclasses import dataclass, field
from typing import Any

from rl.sample_batch import SampleBatch


@dataclass(slots=True, eq=False)
class Episode:
    """`user_data` is a callback's scratch space; numbers in `custom_metrics` reach the results."""

    episode_id: int
    length: int = 0
    total_reward: float = 0.0
    user_data: dict[Any, Any] = field(default_factory=dict)
    custom_metrics: dict[str, Any] = field(default_factory=dict)
    # The observation, action and info; kept up to date only while there are callbacks.
    latest: tuple[Any, Any, Any] = (None, None, None)
    # Rows from earlier calls, kept back until the episode is whole.
    held: list[SampleBatch] = field(default_factory=list, repr=False)

    def last_observation_for(self) -> Any:
        """As the env gave it, before any filter."""
        return self.latest[0]

    def last_action_for(self) -> Any:
        """As the env got it; None before the first step."""
        return self.latest[1]

    def last_info_for(self) -> Any:
        return self.latest[2]
