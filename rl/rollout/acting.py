"""Asking a policy for actions, and carrying what it remembers from one step to the next."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl import observations
from rl.envs.creation import clip_actions
from rl.policy.base import Policy
from rl.policy.protocols import initial_state, is_built_in

# What a policy is told of the step before, with a row for each env or agent:
# `state_in_0` and so on, `prev_actions` and `prev_rewards`.
Past = dict[str, np.ndarray]

_PREVIOUS = {"prev_action_batch": "prev_actions", "prev_reward_batch": "prev_rewards"}


class Choice(NamedTuple):
    """`columns` are the policy's own, and for a recurrent policy its past and its new state."""

    actions: np.ndarray
    env_actions: np.ndarray
    states: list[np.ndarray]
    columns: Mapping[str, Any]


class Acting:
    """Config keys: `clip_actions`, `clip_rewards`."""

    def __init__(
        self, policy: Policy, space: gym.Space[Any], config: Mapping[str, Any], explore: bool = True
    ) -> None:
        self._policy, self.space = policy, space
        self._clips_actions, self._reward_limit = config["clip_actions"], config["clip_rewards"]
        self._options: dict[str, Any] = {} if explore else {"explore": False}
        states = {f"state_in_{i}": part[None] for i, part in enumerate(initial_state(policy))}
        self.state_names = list(states)
        self._blank = {
            **states,
            "prev_actions": _no_action(space),
            "prev_rewards": np.zeros(1, np.float32),
        }
        ignores_past = not states and is_built_in(policy.compute_actions)
        self._wanted = [] if ignores_past else _wanted_past(policy.compute_actions)
        self.needs_past = bool(states or self._wanted)

    def blank_past(self, rows: int) -> Past:
        """The past at the start of an episode."""
        return {name: row.repeat(rows, 0) for name, row in self._blank.items()}

    def choose(self, seen: np.ndarray, past: Past) -> Choice:
        options: dict[str, Any] = {keyword: past[name] for keyword, name in self._wanted}
        options |= self._options
        states_in = [past[name].copy() for name in self.state_names]
        chosen, states, extra = self._policy.compute_actions(seen, states_in, **options)
        actions = self._as_rows(chosen, len(seen))
        env_actions = clip_actions(actions, self.space) if self._clips_actions else actions
        states, columns = self._as_states(states, states_in), extra or {}
        if states:
            outputs = {f"state_out_{index}": part for index, part in enumerate(states)}
            columns = {**past, **outputs, **columns}
        return Choice(actions, env_actions, states, columns)

    def past_after(self, choice: Choice, rewards: np.ndarray) -> Past:
        past = {name: choice.states[i] for i, name in enumerate(self.state_names)}
        past["prev_actions"] = choice.actions.copy()
        past["prev_rewards"] = self.clipped(rewards.astype(np.float32))
        return past

    def forget(self, past: Past, rows: np.ndarray) -> None:
        for name, blank in self._blank.items():
            past[name][rows] = blank

    def clipped(self, rewards: np.ndarray) -> np.ndarray:
        limit = self._reward_limit
        if limit is True:
            return np.sign(rewards)
        return np.clip(rewards, -limit, limit) if limit else rewards

    def _as_rows(self, chosen: Any, count: int) -> np.ndarray:
        blank = self._blank["prev_actions"]
        shape = (count, *blank.shape[1:])
        if blank.dtype.names and getattr(chosen, "dtype", None) != blank.dtype:
            chosen = observations.as_column(self.space, chosen, "action")
        actions = np.array(chosen, blank.dtype)
        if actions.size != count * blank.size:
            raise ValueError(
                f"compute_actions() gave actions of shape {actions.shape}, but {count} "
                f"env(s) with the space {self.space} need {shape}"
            )
        return actions.reshape(shape)

    def _as_states(self, given: Any, before: list[np.ndarray]) -> list[np.ndarray]:
        if not before and (given is None or not len(given)):
            return []
        states = [np.array(part) for part in (() if given is None else given)]
        shapes, wanted = [part.shape for part in states], [part.shape for part in before]
        if shapes != wanted:
            raise ValueError(
                f"compute_actions() gave states of shapes {shapes}, but by "
                f"{type(self._policy).__name__}.get_initial_state() they must have {wanted}"
            )
        return states


def _wanted_past(compute_actions: Any) -> list[tuple[str, str]]:
    parameters = inspect.signature(compute_actions).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return [item for item in _PREVIOUS.items() if takes_any or item[0] in parameters]


def _no_action(space: gym.Space[Any]) -> np.ndarray:
    """The previous action at an episode's start: zeros, or a Discrete space's `start`."""
    row = observations.zeros(space, 1, "action")
    for path, leaf in observations.leaves(space):
        observations.field(row, path)[...] = getattr(leaf, "start", 0)
    return row


def act_once(
    acting: Acting, seen: np.ndarray, state: Sequence[Any] | None, action: Any, reward: Any
) -> Choice:
    """For one observation, with what its caller remembers of the step before."""
    past = acting.blank_past(1)
    if acting.state_names or state:
        shapes = [past[name].shape[1:] for name in acting.state_names]
        if state is None or [np.shape(part) for part in state] != shapes:
            raise ValueError(
                f"this policy needs a state of arrays with the shapes {shapes}: pass "
                "state=policy.get_initial_state() at first, and then the state that comes back"
            )
        past.update(zip(acting.state_names, (np.array(part)[None] for part in state), strict=True))
    if action is not None:
        past["prev_actions"] = observations.as_column(acting.space, [action], "previous action")
    if reward is not None:
        past["prev_rewards"] = acting.clipped(np.array([reward], np.float32))
    return acting.choose(seen, past)
