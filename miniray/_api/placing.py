"""From the options of a task or an actor to the shape of the worker that it needs."""

from __future__ import annotations

from miniray._api.options import Options, value_or
from miniray._client.scope import Scope
from miniray._hooks import runtime_env as _runtime_env
from miniray._wire.messages import Shape
from miniray._wire.quantities import demand_of


class Strategy:
    """A scheduling strategy other than the two that are named by strings."""

    def _place(self, shape: Shape, scope: Scope) -> Shape:
        raise NotImplementedError


def shape_of(scope: Scope, options: Options, default_cpus: float) -> Shape:
    resources = {
        **value_or(options, "resources", {}),
        "CPU": value_or(options, "num_cpus", default_cpus),
        "GPU": value_or(options, "num_gpus", 0),
        "memory": int(value_or(options, "memory", 0)),
    }
    if accelerator := options.get("accelerator_type"):
        resources[f"accelerator_type:{accelerator}"] = 0.001
    inherited = scope.inherited
    runtime_env = _runtime_env.merge(inherited.runtime_env, options.get("runtime_env", {}))
    shape = Shape(demand_of(resources), runtime_env, 0, -1, False)
    strategy = options.get("scheduling_strategy")
    group = options.get("placement_group", "default")
    if group not in ("default", None):
        index = options.get("placement_group_bundle_index", -1)
        strategy = group._strategy(index, options.get("placement_group_capture_child_tasks"))
    if isinstance(strategy, Strategy):
        return strategy._place(shape, scope)
    if inherited.group and strategy is None and group == "default":
        return shape._replace(group=inherited.group, captures_children=True)
    return shape
