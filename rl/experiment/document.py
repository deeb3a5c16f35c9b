"""YAML and JSON as people and their editors write them, read into plain values or refused."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from rl.errors import ConfigError, shortened, shown

_MAX_BYTES = 1_000_000
_MAX_DEPTH = 32
_MAX_DIGITS = 1000
_TOO_LARGE = "larger than 1 MB"
_TOO_DEEP = f"nested more than {_MAX_DEPTH} deep"

# Text pasted from a web page has no-break spaces in its indents, after its keys and dashes, in its
# bracketed lists, and at the ends of its lines. Those within quotes are the user's own.
_MORE_NUMBERS = r"[ \xa0]+[-+.0-9][\w.+-]*,.*"
_LAYOUT = re.compile(
    rf"""^(?:{_MORE_NUMBERS}|[ \t\xa0]*(?:-[ \xa0]+)*(?:"?\w+"?:[ \xa0]+)?(?:[\[{{].*)?)""",
    re.MULTILINE,
)
_QUOTED = r"""("(?:\\.|[^"\\\n])*"?|'[^'\n]*')"""
_QUOTED_OR_NO_BREAK = re.compile(rf"{_QUOTED}|\xa0")
_QUOTED_OR_LINE_END = re.compile(rf"{_QUOTED}|(?<![ \xa0])[ \xa0]+(?=#\s|$)", re.MULTILINE)
_DIGITS = "[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_FLOAT = re.compile(rf"[-+]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?")
_BASED_INTEGER = re.compile("0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+")
_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL", "None"]),
    **dict.fromkeys(["true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON"], True),
    **dict.fromkeys(["false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF"], False),
    **dict.fromkeys([".inf", ".Inf", ".INF", "+.inf"], math.inf),
    **dict.fromkeys(["-.inf", "-.Inf", "-.INF"], -math.inf),
    **dict.fromkeys([".nan", ".NaN", ".NAN"], math.nan),
}
_STANDARD_TAG = "tag:yaml.org,2002:"

_Keys = tuple[Any, ...]


def read_document(path: Path) -> Any:
    """The file's value. It is JSON if its name says so, and otherwise YAML."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise ConfigError(_TOO_LARGE)
        text = _decode(data)
        is_json = path.suffix.lower() == ".json" and text.strip()
        return _read_json(text) if is_json else _read_yaml(text)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise ConfigError(f"{path}: {error}") from error


def _decode(data: bytes) -> str:
    # Bytes of another encoding do no harm in a comment. `_checked_text` refuses them elsewhere.
    text = data.decode(json.detect_encoding(data), "replace").lstrip("\ufeff").rstrip("\x1a")
    if "\0" in text:
        raise ConfigError("not text in UTF-8 or UTF-16")
    text = re.sub("\r+\n?", "\n", text)
    text = _LAYOUT.sub(lambda layout: _QUOTED_OR_NO_BREAK.sub(_plain_spaces, layout[0]), text)
    return _QUOTED_OR_LINE_END.sub(_plain_spaces, text)


def _plain_spaces(found: re.Match[str]) -> str:
    return found[1] or " " * len(found[0])


def _checked_text(text: str, keys: _Keys) -> str:
    if "\ufffd" in text:
        raise _error(keys, f"{shown(text)} is not UTF-8; save the file as UTF-8")
    return text


def _error(keys: _Keys, cause: str) -> ConfigError:
    return ConfigError(f"{shortened('.'.join(map(str, keys)), 200)}: {cause}" if keys else cause)


def _syntax_error(text: str, line: int, cause: str) -> ConfigError:
    lines = text.rstrip().split("\n")
    line = min(line, len(lines))
    if lines[line - 1].startswith("```"):
        cause = "this is a fence of Markdown; remove the lines that begin with ```"
    return ConfigError(f"line {line}, {lines[line - 1][:80]!r}: {shortened(cause, 200)}")


class _Pairs(list[tuple[str, Any]]):
    """A JSON object that still has its duplicate keys."""


def _read_json(text: str) -> Any:
    try:
        return _from_json(json.loads(text, object_pairs_hook=_Pairs), ())
    except json.JSONDecodeError as error:
        cause = f"not JSON at column {error.colno}: {error.msg}"
        if text[error.pos : error.pos + 1] in tuple("/#}],"):
            cause += "; JSON has no comments and no trailing commas"
        raise _syntax_error(text, error.lineno, cause) from error
    except RecursionError:
        raise ConfigError(_TOO_DEEP) from None


def _from_json(value: Any, keys: _Keys) -> Any:
    if not isinstance(value, list):
        return _checked_text(value, keys) if isinstance(value, str) else value
    if len(keys) >= _MAX_DEPTH:
        raise _error(keys[:3], _TOO_DEEP)
    if not isinstance(value, _Pairs):
        return [_from_json(item, (*keys, index)) for index, item in enumerate(value)]
    mapping = {}
    for key, item in value:
        if _checked_text(key, keys) in mapping:
            raise _error((*keys, key), "duplicate key")
        mapping[key] = _from_json(item, (*keys, key))
    return mapping


def _read_yaml(text: str) -> Any:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        return _YamlReader(yaml.parse(text, loader), len(text.encode())).document()
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml reads ahead, and has a limit too
            raise ConfigError(_TOO_DEEP) from error
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = _likely_slip("".join(text.split("\n")[line - 1 : line]))
        raise _syntax_error(text, line, f"not YAML: {error.problem}{hint}") from error
    except yaml.YAMLError as error:
        raise ConfigError(f"not YAML: {error}") from error


def _likely_slip(line: str) -> str:
    if "\t" in line:
        return "; YAML is indented with spaces, not tabs"
    return "; a key's colon needs a space after it" if re.search(r"\w:[\[{0-9]", line) else ""


class _Anchored(NamedTuple):
    value: Any
    size: int
    depth: int


class _YamlReader:
    """Builds values from the parser's events, so that a limit ends the work where it is passed.

    PyYAML's own constructor would read `1e-3` as text, `010` as 8 and `1:30` as 90, and keep the
    last of two equal keys. ruamel.yaml reads `no` and `None` as text, refuses a tab after a value,
    and lets aliases expand without limit.
    """

    def __init__(self, events: Iterator[Any], size: int) -> None:
        self._events = events
        self._size = size
        self._anchors: dict[str, _Anchored] = {}

    def document(self) -> Any:
        values = [
            self._value(next(self._events), ())[0]
            for event in self._events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        values = [value for value in values if value is not None]
        if len(values) > 1:
            raise ConfigError("holds several documents, divided by ---; a run takes one")
        return values[0] if values else None

    def _value(self, event: Any, keys: _Keys) -> tuple[Any, int]:
        """The value that begins with `event`, and how deep it is."""
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor, keys)
        size_before, last = self._size, event
        if isinstance(event, yaml.ScalarEvent):
            value, depth = _scalar(event, keys), 0
        elif len(keys) >= _MAX_DEPTH:
            raise _error(keys[:3], _TOO_DEEP)
        elif event.tag not in (None, f"{_STANDARD_TAG}map", f"{_STANDARD_TAG}seq"):
            raise _unsupported_tag(event.tag, keys)
        elif isinstance(event, yaml.SequenceStartEvent):
            value, depth, last = self._sequence(keys)
        else:
            value, depth, last = self._mapping(keys)
        if event.anchor:
            size = last.end_mark.index - event.start_mark.index + self._size - size_before
            self._anchors[event.anchor] = _Anchored(value, size, depth)
        return value, depth

    def _alias(self, name: str | None, keys: _Keys) -> tuple[Any, int]:
        if name not in self._anchors:
            raise _error(keys, f"*{name:.60} names no earlier anchor, or is nested in itself")
        value, size, depth = self._anchors[name]
        self._size += size
        if self._size > _MAX_BYTES:
            raise _error(keys[:3], f"{_TOO_LARGE} with its aliases expanded")
        if len(keys) + depth > _MAX_DEPTH:
            raise _error(keys[:3], f"{_TOO_DEEP} with its aliases expanded")
        return value, depth

    def _sequence(self, keys: _Keys) -> tuple[Any, int, Any]:
        items: list[Any] = []
        deepest = 0
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            item, depth = self._value(event, (*keys, len(items)))
            items.append(item)
            deepest = max(deepest, depth)
        return items, deepest + 1, event

    def _mapping(self, keys: _Keys) -> tuple[Any, int, Any]:
        mapping: dict[Any, Any] = {}
        deepest = 0
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            line = event.start_mark.line + 1
            if not isinstance(event, yaml.ScalarEvent):
                raise _error(keys, f"the key on line {line} is not a name")
            key = _scalar(event, keys)
            if type(key) is not int:
                key = event.value
            if key in mapping:
                raise _error((*keys, key), f"duplicate key on line {line}")
            mapping[key], depth = self._value(next(self._events), (*keys, key))
            deepest = max(deepest, depth)
        bases = mapping.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise _error(keys, "<< takes a mapping, or a list of them")
            mapping |= {key: value for key, value in base.items() if key not in mapping}
        return mapping, deepest + 1, event


def _scalar(event: Any, keys: _Keys) -> Any:
    text = _checked_text(event.value, keys)
    tag = event.tag and event.tag.removeprefix(_STANDARD_TAG)
    if tag == "str" or (event.style and not tag):
        return text
    if tag not in (None, "bool", "float", "int", "null"):
        raise _unsupported_tag(event.tag, keys)
    if len(text) > _MAX_DIGITS and (_INTEGER.fullmatch(text) or _BASED_INTEGER.fullmatch(text)):
        raise _error(keys, f"a number of more than {_MAX_DIGITS} digits is too large")
    if _INTEGER.fullmatch(text) and tag != "float":
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text)
    return int(text, 0) if _BASED_INTEGER.fullmatch(text) else _WORDS.get(text, text)


def _unsupported_tag(tag: str, keys: _Keys) -> ConfigError:
    return _error(keys, f"the tag {tag.replace(_STANDARD_TAG, '!!'):.80} is not supported")
