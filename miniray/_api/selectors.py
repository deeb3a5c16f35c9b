"""Label selectors as users write them: `{"zone": "a", "kind": "!spot", "gpu": "in(T4,L4)"}`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from miniray._wire.labels import Condition, Selector

_NAME = r"[a-zA-Z0-9](?:[\w.-]{0,61}[a-zA-Z0-9])?"
_PREFIX = r"[a-zA-Z0-9](?:[\w.-]{0,251}[a-zA-Z0-9])?"
_VALUE = rf"(?!!$)(!?)(?:(?:in)?\(({_NAME}(?:, ?{_NAME})*)\)|({_NAME})?)"


def parse(selector: Mapping[str, str] | None) -> Selector:
    return tuple(_condition(key, value) for key, value in (selector or {}).items())


def _condition(key: object, value: object) -> Condition:
    prefix, slash, name = str(key).rpartition("/")
    if slash and not re.fullmatch(_PREFIX, prefix, re.ASCII):
        raise ValueError(f"Invalid label key prefix `{prefix}`. It must be a domain's name.")
    if not isinstance(key, str) or not re.fullmatch(_NAME, name, re.ASCII):
        raise ValueError(
            f"Invalid label key name `{name}`. It must be a string of up to 63 letters, digits,"
            " '-', '_' and '.', with a letter or a digit at each end."
        )
    match = re.fullmatch(_VALUE, value, re.ASCII) if isinstance(value, str) else None
    if match is None:
        raise ValueError(
            f"Invalid label selector value {value!r}. The forms are 'value', '!value', 'in(a,b)'"
            " and '!in(a,b)'."
        )
    negated, several, one = match.groups()
    return key, not negated, tuple(map(str.strip, (several or one or "").split(",")))


def parse_fallbacks(fallbacks: Sequence[Any] | None) -> tuple[Selector, ...]:
    for each in fallbacks or ():
        if not isinstance(each, dict):
            raise ValueError("Each element in fallback_strategy must be a dictionary.")
        if not each:
            raise ValueError("Empty dictionary found in `fallback_strategy`.")
        if unknown := each.keys() - {"label_selector"}:
            raise ValueError(
                f"Unsupported option found: {unknown.pop()!r}. Only 'label_selector' is supported."
            )
        if not isinstance(each["label_selector"] or {}, dict):
            raise ValueError('The value of "label_selector" must be a dictionary.')
    return tuple(parse(each["label_selector"]) for each in fallbacks or ())


def parse_for_bundles(given: object, count: int) -> list[Selector]:
    if given is None:
        return []
    if not isinstance(given, list) or not all(
        isinstance(each, dict) and all(isinstance(text, str) for text in [*each, *each.values()])
        for each in given
    ):
        raise ValueError(
            f"bundle_label_selector must be a list of string dictionary selectors, not {given!r}."
        )
    if len(given) != count:
        raise ValueError(
            "The length of `bundle_label_selector` should equal the length of `bundles`."
        )
    return list(map(parse, given))
