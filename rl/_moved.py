"""Modules that still import under an earlier path, which programs and checkpoints may name."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_NEW_PATHS = {
    "rl.optimizers.in_flight": "rl.supervision.in_flight",
    "rl.policy.autograd": "rl.learning.autograd",
    "rl.policy.convolution": "rl.networks.convolution",
    "rl.policy.custom_model": "rl.networks.custom",
    "rl.policy.device": "rl.learning.device",
    "rl.policy.distributions": "rl.networks.distributions",
    "rl.policy.encoding": "rl.networks.encoding",
    "rl.policy.features": "rl.networks.features",
    "rl.policy.models": "rl.networks.mlp",
    "rl.policy.weights": "rl.learning.weights",
    "rl.rollout.envs": "rl.envs.creation",
    "rl.rollout.supervisor": "rl.supervision.supervisor",
    "rl.rollout.watchdog": "rl.supervision.watchdog",
}


class MovedModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _NEW_PATHS else None

    def exec_module(self, module: ModuleType) -> None:
        # An import gives whatever stands in `sys.modules` once the module has run.
        sys.modules[module.__name__] = import_module(_NEW_PATHS[module.__name__])
