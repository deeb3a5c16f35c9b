"""Each step's info as a value of its own, which later steps do not change."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import compress, repeat
from typing import Any

import cloudpickle
import numpy as np

# Where an env's own returns are recorded, beneath wrappers that may change its rewards.
OWN_STATISTICS = "own_episode"
STATISTICS_KEYS = ("episode", OWN_STATISTICS)

_UNCHANGING = (int, float, str, bytes, type(None), np.generic)


def own_copy(info: Any, must_travel: bool) -> Any:
    """Containers and arrays are copied. With `must_travel`, what cannot be pickled becomes text."""
    kind = type(info)
    if kind is dict:
        if not info:
            return {}
        return {
            key: value if isinstance(value, _UNCHANGING) else own_copy(value, must_travel)
            for key, value in info.items()
        }
    if isinstance(info, _UNCHANGING):
        return info
    if kind in (list, tuple):
        return kind([own_copy(item, must_travel) for item in info])
    if kind is np.ndarray and not info.dtype.hasobject:
        return info.copy()
    if must_travel:
        try:
            cloudpickle.dumps(info)
        except Exception as error:
            warnings.warn(
                f"an env's info holds a {kind.__name__} that cannot leave its worker ({error}), "
                "so batches have its repr() instead",
                stacklevel=1,
            )
            return repr(info)
    return info.copy() if isinstance(info, dict | list | set | np.ndarray) else info


def by_env(infos: Mapping[Any, Any], count: int, must_travel: bool) -> list[dict[Any, Any]]:
    """A vector env's dict of columns as a dict for each env. The column `_x` says who has `x`."""
    keys = [key for key in infos if not (str(key).startswith("_") and key[1:] in infos)]
    if not keys:
        return [{}] * count
    columns = [_column(infos[key], count, must_travel) for key in keys]
    masks = [
        np.asarray(infos[f"_{key}"]).tolist() if f"_{key}" in infos else repeat(True)
        for key in keys
    ]
    # Built-in functions alone, so that no Python runs for each env.
    items = map(zip, repeat(keys), zip(*columns, strict=True))
    return list(map(dict, map(compress, items, zip(*masks, strict=False))))


def recorded_return(info: Any, keys: Sequence[str] = STATISTICS_KEYS) -> Any:
    """The env's own return, if `RecordEpisodeStatistics` or the like has put it in `info`."""
    for key in reversed(keys) if isinstance(info, Mapping) else ():
        if isinstance(episode := info.get(key), Mapping) and "r" in episode:
            return episode["r"]
    return None


def _column(values: Any, count: int, must_travel: bool) -> list[Any]:
    if isinstance(values, Mapping):
        return by_env(values, count, must_travel)
    if isinstance(values, np.ndarray) and values.shape[:1] == (count,):
        if values.dtype.hasobject:
            return [own_copy(value, must_travel) for value in values]
        return values.tolist() if values.ndim == 1 else list(values.copy())
    copied = own_copy(values, must_travel)
    return copied if isinstance(copied, list) and len(copied) == count else [copied] * count
