"""Rows that look several steps ahead."""

import numpy as np

from rl.sample_batch import SampleBatch


def n_step(fragment: SampleBatch, n: int, gamma: float) -> SampleBatch:
    """A batch in which each row spans up to `n` steps, and `discounts` is gamma**(steps spanned).

    `rewards` becomes their discounted sum; `new_obs` and the flags are the last step's. A row
    stops short at the end of its episode or of the fragment, which is left as it was.
    """
    if n < 1 or n != int(n):
        raise ValueError(f"n_step must be a whole number of at least 1, not {n!r}")
    columns, count = dict(fragment.items()), fragment.count
    if n == 1 or count <= 1:
        columns["discounts"] = np.full(count, gamma, np.float32)
        return SampleBatch._unchecked(columns)

    rows = np.arange(count)
    ends = _last_rows(fragment)
    last = np.minimum(rows + (int(n) - 1), ends[ends.searchsorted(rows)])
    ahead = last - rows
    rewards = fragment["rewards"]
    sums = rewards.astype(np.float64)
    for k in range(1, min(int(n), count)):
        sums[:-k] += np.where(ahead[:-k] >= k, rewards[k:], 0) * np.float64(gamma) ** k
    columns["rewards"] = sums.astype(np.result_type(rewards.dtype, np.float32))
    for name in columns.keys() & {"new_obs", "terminateds", "truncateds", "dones"}:
        columns[name] = fragment[name][last]
    columns["discounts"] = (gamma ** (ahead + 1.0)).astype(np.float32)
    return SampleBatch._unchecked(columns)


def _last_rows(fragment: SampleBatch) -> np.ndarray:
    is_last = np.logical_or(fragment["terminateds"], fragment.get("dones", False))
    if "eps_id" in fragment:
        is_last[:-1] |= fragment["eps_id"][1:] != fragment["eps_id"][:-1]
    is_last[-1] = True
    return is_last.nonzero()[0]
