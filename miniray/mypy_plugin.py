"""Tells mypy that a class under `@remote` has `remote` and `options`.

mypy ignores what a class decorator returns. Enable this with `plugins = ["miniray.mypy_plugin"]`.
"""

from __future__ import annotations

from collections.abc import Callable

from mypy.nodes import ARG_STAR, ARG_STAR2, Argument, Var
from mypy.plugin import ClassDefContext, Plugin
from mypy.plugins.common import add_method_to_class
from mypy.types import AnyType, TypeOfAny
from mypy.typevars import fill_typevars_with_any

_RESULTS = {
    "remote": "miniray._api.handles.ActorHandle",
    "options": "miniray._api.actor_class.ActorClass",
}


class _ActorPlugin(Plugin):
    def get_class_decorator_hook_2(self, fullname: str) -> Callable[[ClassDefContext], bool] | None:
        return _add_methods if fullname == "miniray._api.control.remote" else None


def _add_methods(context: ClassDefContext) -> bool:
    anything = AnyType(TypeOfAny.explicit)
    for name, result in _RESULTS.items():
        if name not in context.cls.info.names:
            arguments = [
                Argument(Var("args"), anything, None, ARG_STAR),
                Argument(Var("kwargs"), anything, None, ARG_STAR2),
            ]
            returned = context.api.named_type(result, [fill_typevars_with_any(context.cls.info)])
            add_method_to_class(
                context.api, context.cls, name, arguments, returned, is_classmethod=True
            )
    return True


def plugin(version: str) -> type[Plugin]:
    return _ActorPlugin
