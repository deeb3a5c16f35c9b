"""From sampled rows to a batch for learning: the policies' own processing, and its callback."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rl.policy.base import Policy
from rl.rollout.episode import Episode
from rl.rollout.game_sampler import Fragment
from rl.sample_batch import MultiAgentBatch, SampleBatch

Callback = Callable[[dict[str, Any]], object] | None


def postprocessed(
    policy: Policy,
    rows: SampleBatch,
    callback: Callback,
    about: Mapping[str, Any],
    options: Mapping[str, Any],
) -> SampleBatch:
    """`about` is for the callback, and `options` for the policy."""
    given = rows.copy() if callback else rows
    processed = as_batch(policy.postprocess_trajectory(given, **options), "postprocess_trajectory")
    if callback:
        callback({**about, "pre_batch": rows, "post_batch": processed})
    return processed


def of_games(
    policies: Mapping[str, Policy],
    episodes: Sequence[tuple[Episode, list[Fragment]]],
    steps: int,
    callback: Callback,
) -> MultiAgentBatch:
    """A policy gets `other_agent_batches` and `episode`, as in RLlib, if it names them."""
    named = {
        name: inspect.signature(policy.postprocess_trajectory).parameters
        for name, policy in policies.items()
    }
    parts: dict[str, list[SampleBatch]] = {name: [] for name in policies}
    for episode, fragments in episodes:
        for agent, name, rows in fragments:
            options: dict[str, Any] = {"episode": episode} if "episode" in named[name] else {}
            if "other_agent_batches" in named[name]:
                options["other_agent_batches"] = {
                    other.agent: (policies[other.policy_id], other.rows)
                    for other in fragments
                    if other.agent != agent
                }
            about = {"episode": episode, "agent_id": agent}
            own = SampleBatch(rows)
            parts[name].append(postprocessed(policies[name], own, callback, about, options))
    batches = {name: SampleBatch.concat_samples(each) for name, each in parts.items() if each}
    return MultiAgentBatch(batches, steps)


def as_batch(processed: Any, method: str) -> SampleBatch:
    if processed is None:
        raise TypeError(f"{method}() must return the batch")
    return processed if isinstance(processed, SampleBatch) else SampleBatch(processed)
