"""Label selectors as users write them: `{"zone": "a", "kind": "!spot", "gpu": "in(T4,L4)"}`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from miniray._wire.labels import Condition, Selector

_NAME = r"[a-zA-Z0-9](?:[\w.-]{0,61}[a-zA-Z0-9])?"
_DOMAIN_PART = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_KEY = rf"(?:(?=[^/]{{1,253}}/){_DOMAIN_PART}(?:\.{_DOMAIN_PART})*/)?{_NAME}"
_VALUE = rf"(!?)(?:(?:in|IN)\(({_NAME}(?:, ?{_NAME})*)\)|({_NAME})?)"


def parse(selector: Mapping[str, str] | None) -> Selector:
    return tuple(_condition(key, value) for key, value in (selector or {}).items())


def _condition(key: object, value: object) -> Condition:
    if not isinstance(key, str) or not re.fullmatch(_KEY, key, re.ASCII):
        raise ValueError(
            f"Invalid label key {key!r}. A key is a name of up to 63 letters, digits, '-', '_' and"
            " '.', which may follow a domain and '/'."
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
        if not isinstance(each["label_selector"], dict):
            raise ValueError('The value of "label_selector" must be a dictionary.')
    return tuple(parse(each["label_selector"]) for each in fallbacks or ())
