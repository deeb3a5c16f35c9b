"""A trained policy as a file that runs without this library: `torch.export` or ONNX."""

import copy
import io
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from rl import observations
from rl.errors import ConfigError, require, unknown
from rl.policy.base import DEFAULT_POLICY_ID
from rl.policy.gradient_policy import GradientPolicy
from rl.rollout.acting import Acting
from rl.rollout.worker import RolloutWorker
from rl.training import _output
from rl.training._greedy import Greedy, parts_of

_ROWS_TO_CHECK = 64
# Rounding may tip a tie between two actions.
_LEAST_AGREEMENT = 0.9
# Without a limit, torch 2.5 cannot trace a slice of the rows.
_MOST_ROWS = 2**31 - 1


def write_policy(worker: RolloutWorker, path: Path, policy_id: str | None) -> None:
    """In the format that the file's ending names. None stands for the only policy."""
    if policy_id is None and len(worker.policy_map) > 1:
        raise ConfigError(f"policy_id is required: one of {', '.join(worker.policy_map)}")
    export = _Export(worker, next(iter(worker.policy_map)) if policy_id is None else policy_id)
    ending = path.suffix.lower()
    _output.write(path, export.as_onnx() if ending == ".onnx" else export.as_torch_file())
    if ending not in (".onnx", ".pt2"):
        warnings.warn(
            f"{path} is a torch.export file, whatever its name suggests; "
            "end the name in .pt2 for that, or in .onnx for ONNX",
            stacklevel=3,
        )


def export_policy(
    worker: RolloutWorker, policy_id: str = DEFAULT_POLICY_ID
) -> torch.export.ExportedProgram:
    """From a batch of the env's observations, of any size, to greedy actions inside the space.

    A recurrent policy's program also takes the state, and the previous actions and rewards if the
    policy uses them. It returns `(actions, state)`.
    """
    return _Export(worker, policy_id).as_program()


class _Export:
    """Traces a policy on random observations, and checks that the result acts like it."""

    def __init__(self, worker: RolloutWorker, policy_id: str) -> None:
        if policy_id not in worker.policy_map:
            raise unknown("policy", policy_id, worker.policy_map)
        self._worker, self._policy_id = worker, policy_id
        self._policy = policy = worker.get_policy(policy_id)
        self._name = type(policy).__name__
        if not isinstance(policy, GradientPolicy):
            raise ConfigError(
                f"cannot export {self._name}: only the networks of the built-in policies are "
                "known, with or without a custom_model"
            )
        space, self._action_space = worker.spaces[policy_id]
        config = {**worker.policy_configs[policy_id], "clip_actions": True}
        acting, rows = Acting(policy, self._action_space, config, explore=False), _examples(space)
        past = acting.blank_past(len(rows))
        self._inputs = {"observations": _as_tensors(space, rows)}
        if acting.state_names:
            self._inputs["state"] = [torch.tensor(past[name]) for name in acting.state_names]
            if config["model"]["use_lstm"] and config["model"]["lstm_use_prev_action_reward"]:
                self._inputs["prev_actions"] = _as_tensors(self._action_space, past["prev_actions"])
                self._inputs["prev_rewards"] = torch.tensor(past["prev_rewards"])
        choice = acting.choose(worker.filters[policy_id](rows), past)
        actions = observations.as_value(self._action_space, choice.env_actions)
        self._expected = _by_name({"actions": actions, "next_state": choice.states})

    def as_program(self) -> torch.export.ExportedProgram:
        inputs, batch = tuple(self._inputs.values()), torch.export.Dim("batch", max=_MOST_ROWS)
        shapes = [_for_each_tensor(lambda _: {0: batch}, each) for each in inputs]
        try:
            with torch.no_grad():
                module = Greedy(self._worker, self._policy_id, self._policy)
                program = torch.export.export(module, inputs, dynamic_shapes=shapes, strict=False)
        except Exception as error:
            raise ConfigError(f"torch.export cannot trace {self._name}: {_cause(error)}") from error
        _tidy(program)
        given = program.module()(*inputs)
        actions, state = given if "state" in self._inputs else (given, [])
        outputs = [*parts_of(self._action_space, actions), *state]
        if not _agree([part.numpy(force=True) for part in outputs], self._expected.values()):
            raise ConfigError(
                f"cannot export {self._name}: its compute_actions() does not give its network's "
                "actions"
            )
        return program

    def as_torch_file(self) -> bytes:
        content = io.BytesIO()
        torch.export.save(self.as_program(), content)
        return content.getvalue()

    def as_onnx(self) -> bytes:
        require("onnx", "onnx", "onnxruntime", "onnxscript")
        from rl.training import _onnx

        program, state = self.as_program(), self._policy.get_initial_state()
        inputs = {name: part.numpy() for name, part in _by_name(self._inputs).items()}
        refusal = f"cannot export {self._name} as ONNX (a .pt2 file would work)"
        try:
            model = _onnx.convert(program, list(inputs), list(self._expected), state)
            many = _onnx.run(model, inputs)
            one = _onnx.run(model, {name: part[:1] for name, part in inputs.items()})
        except Exception as error:
            raise ConfigError(f"{refusal}: {_cause(error.__cause__ or error)}") from error
        if not (_agree(many, self._expected.values()) and _agree(one, [it[:1] for it in many])):
            raise ConfigError(f"{refusal}: onnxruntime does not give the policy's actions")
        return model


def _agree(given: Iterable[np.ndarray], expected: Iterable[np.ndarray]) -> bool:
    return all(
        ours.shape == theirs.shape
        and np.isclose(ours, theirs, rtol=1e-3, atol=1e-3).mean() >= _LEAST_AGREEMENT
        for ours, theirs in zip(given, expected, strict=True)
    )


def _cause(error: BaseException) -> str:
    return " ".join(str(error).split())[:500] or type(error).__name__


def _by_name(nested: Any, name: str = "") -> dict[str, Any]:
    """The arrays in nested dicts, lists and tuples, each under its keys joined by dots."""
    if not isinstance(nested, Mapping | list | tuple):
        return {name: nested}
    named: dict[str, Any] = {}
    for key, item in nested.items() if isinstance(nested, Mapping) else enumerate(nested):
        for own, array in _by_name(item, f"{name}.{key}" if name else str(key)).items():
            while own in named:  # a key may have a dot of its own
                own += "_"
            named[own] = array
    return named


def _examples(space: gym.Space[Any]) -> np.ndarray:
    """Random observations, in which every action is allowed."""
    space = copy.deepcopy(space)
    space.seed(0)
    rows = observations.as_column(space, [space.sample() for _ in range(_ROWS_TO_CHECK)])
    for path, _ in observations.leaves(space):
        if path[:1] == observations.mask_path(space):
            observations.field(rows, path)[...] = 1
    return rows


def _for_each_tensor(change: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _for_each_tensor(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_for_each_tensor(change, item) for item in value)
    return change(value)


def _as_tensors(space: gym.Space[Any], rows: np.ndarray) -> Any:
    return _for_each_tensor(torch.tensor, observations.as_value(space, rows))


def _tidy(program: torch.export.ExportedProgram) -> None:
    """Let observations have any dtype, and leave out the paths of this machine's files."""
    for node in list(program.graph.nodes):
        node.meta.pop("stack_trace", None)
        if "_assert_tensor_metadata" in str(node.target):
            program.graph.erase_node(node)
    program.graph_module.recompile()
