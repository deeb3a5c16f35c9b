"""A worker's policies, and which of them plays each agent."""

from collections.abc import Callable, Mapping
from typing import Any

from rl import observations
from rl.config import COMMON_CONFIG, check_common, merge, resolve, with_common_config
from rl.envs.multi_agent import AgentId, DeclaredSpaces, Game, Spaces
from rl.errors import ConfigError, unknown
from rl.policy.base import DEFAULT_POLICY_ID, Policy
from rl.policy.protocols import FiltersWhenLearning
from rl.rollout.filters import NoFilter, make_filter
from rl.seeding import policy_seed

# Of the common keys, the ones in which a policy may differ from the others.
_OWN_TO_A_POLICY = {
    *("clip_actions", "clip_rewards", "gamma", "lr", "lr_schedule", "mask_actions", "model"),
    *("observation_filter", "seed"),
}
# The keys that an algorithm's trainer or optimizer reads, once for all policies.
_OF_THE_ALGORITHM = {
    *("buffer_size", "learning_starts", "num_sgd_iter", "sgd_minibatch_size"),
    *("prioritized_replay", "prioritized_replay_alpha", "prioritized_replay_beta"),
    *("exploration_final_eps", "exploration_fraction", "schedule_max_timesteps"),
    *("per_worker_exploration", "pure_exploration_steps", "target_network_update_freq"),
}
_FOR_ALL = (COMMON_CONFIG.keys() - _OWN_TO_A_POLICY) | _OF_THE_ALGORITHM


class Roster:
    """Each dict is by policy id. `spaces` are the env's, from before any filter."""

    def __init__(
        self, default: type[Policy], config: dict[str, Any], env: Game | DeclaredSpaces | Spaces
    ) -> None:
        self.policies: dict[str, Policy] = {}
        self.filters: dict[str, NoFilter] = {}
        self.spaces: dict[str, Spaces] = {}
        self.configs: dict[str, dict[str, Any]] = {}
        section = config["multiagent"]
        self._env = None if isinstance(env, tuple) else env
        self._mapping: Callable[[AgentId], str] | None = section["policy_mapping_fn"]
        self._specs = section["policies"]
        if isinstance(env, tuple):
            self._add(DEFAULT_POLICY_ID, default, env, config)
        elif self._specs:
            for index, (name, (cls, *spaces, own)) in enumerate(self._specs.items()):
                own = _own_config(name, cls or default, config, own, index)
                self._add(name, cls or default, self._filled_in(name, env, *spaces), own)
        else:
            for index, (name, shared) in enumerate(_shared_policies(env).items()):
                self._add(name, default, shared, _own_config(name, default, config, {}, index))
        if self._mapping and not self._specs:
            raise ConfigError("multiagent.policy_mapping_fn needs multiagent.policies to map to")
        chosen = section["policies_to_train"]
        self.to_train: list[str] = list(self.policies if chosen is None else chosen)
        for name in self.to_train:
            if name not in self.policies:
                raise unknown("policy in multiagent.policies_to_train", name, self.policies)

    def policy_for(self, agent: AgentId) -> str:
        """Asked once for each agent in each episode, so the answer may change between episodes."""
        spaces = self._env.spaces_of(agent) if self._env else None
        if not self._specs:
            for name, own in self.spaces.items():
                if spaces == own:
                    return name
            raise ConfigError(f"no policy has the spaces of agent {agent!r}: {spaces}")
        own = self.spaces[name := self._mapped(agent)]
        if spaces and spaces != own and _outline(spaces) != _outline(own):
            raise ConfigError(
                f"agent {agent!r} has the spaces {spaces}, but its policy {name!r} has {own}"
            )
        return name

    def _mapped(self, agent: AgentId) -> str:
        if self._mapping:
            name = self._mapping(agent)
            if not (isinstance(name, str) and name in self._specs):
                raise unknown(f"policy, from policy_mapping_fn({agent!r}),", name, self._specs)
            return name
        if len(self._specs) == 1:
            return str(next(iter(self._specs)))
        if str(agent) in self._specs:
            return str(agent)
        raise ConfigError(
            f"multiagent.policy_mapping_fn is needed, since no policy is named {agent!r}"
        )

    def _filled_in(
        self, name: str, env: Game | DeclaredSpaces, observation: Any, action: Any
    ) -> Spaces:
        """A policy's spaces, with those that were left out taken from its agents."""
        if observation is not None and action is not None:
            return observation, action
        found = _spaces_by_agent(env)
        if len({_outline(spaces) for spaces in found.values()}) > 1 or name in map(str, found):
            found = {a: spaces for a, spaces in found.items() if self._mapped(a) == name} or found
        if len({_outline(spaces) for spaces in found.values()}) != 1:
            raise ConfigError(
                f"the env does not tell the spaces of policy {name!r}; give them in "
                "multiagent.policies, as (class, observation_space, action_space, config)"
            )
        theirs = next(iter(found.values()))
        return (
            theirs[0] if observation is None else observation,
            theirs[1] if action is None else action,
        )

    def _add(self, name: str, cls: type[Policy], spaces: Spaces, config: dict[str, Any]) -> None:
        observation_filter = make_filter(
            config["observation_filter"], spaces[0], keeps_mask=config["mask_actions"]
        )
        policy = cls(observation_filter.space, spaces[1], config)
        if isinstance(policy, FiltersWhenLearning):
            policy.filter_when_learning(observation_filter)
        self.policies[name], self.filters[name] = policy, observation_filter
        self.spaces[name], self.configs[name] = spaces, config


def full_config(policy: type[Policy], config: Mapping[str, Any] | None) -> dict[str, Any]:
    """`config` over the policy's defaults over the common keys. It may add keys of its own."""
    if not callable(policy):
        raise ConfigError(f"policy must be a Policy class, not {policy!r}")
    defaults = with_common_config(getattr(policy, "default_config", {}))
    return check_common(merge(defaults, config or {}))


def _own_config(
    name: str, cls: type[Policy], config: Mapping[str, Any], own: Mapping[str, Any], index: int
) -> dict[str, Any]:
    shared = full_config(cls, {**config, "seed": policy_seed(config["seed"], index)})
    try:
        for key in own.keys() & _FOR_ALL & config.keys():
            if own[key] != config[key]:
                raise ConfigError(f"{key} is one for all policies")
        # A user's policy that declares no defaults may have any keys.
        if not hasattr(cls, "default_config"):
            return full_config(cls, merge(shared, own))
        return resolve(shared, own)
    except ConfigError as error:
        raise ConfigError(f"in the config of policy {name!r}: {error}") from error


def _shared_policies(env: Game | DeclaredSpaces) -> dict[str, Spaces]:
    """A policy for each pair of spaces. Of several, each is named after its first agent."""
    found: dict[str, Spaces] = {}
    for agent, spaces in _spaces_by_agent(env).items():
        if spaces not in found.values():
            found[str(agent)] = spaces
    if not found:
        raise ConfigError(
            f"env {type(env.env).__name__} must have gymnasium spaces as observation_space and "
            "action_space, or the config must give them in multiagent.policies"
        )
    return found if len(found) > 1 else {DEFAULT_POLICY_ID: next(iter(found.values()))}


def _spaces_by_agent(env: Game | DeclaredSpaces) -> dict[AgentId, Spaces]:
    found = {agent: env.spaces_of(agent) for agent in env.known_agents() or [None]}
    return {agent: spaces for agent, spaces in found.items() if spaces}


def _outline(spaces: Spaces) -> tuple[str, ...]:
    return tuple(map(observations.outline, spaces))
