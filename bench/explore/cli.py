"""`python -m bench explore`: schedules a second, for a test of twenty calls."""

import argparse
from collections.abc import Callable
from time import perf_counter
from typing import Any

import miniray
from bench.compare import Row, interleaved, summarise, table
from miniray.testing import explore

_LEAST_SCHEDULES_A_SECOND = 100
_ROW = Row("twenty_calls", "A test of twenty calls, with its init and shutdown", "runs/s")


@miniray.remote
class Account:
    def __init__(self) -> None:
        self.balance = 0

    def add(self, amount: int) -> None:
        self.balance += amount

    def read(self) -> int:
        return self.balance


@miniray.remote
def deposit(account: Any) -> None:
    for _ in range(3):
        miniray.get(account.add.remote(1))


def twenty_calls() -> None:
    """Four tasks that make three calls each, and four reads."""
    miniray.init(num_cpus=4)
    account = Account.remote()  # type: ignore[attr-defined]
    deposits = [deposit.remote(account) for _ in range(4)]
    early = [account.read.remote() for _ in range(3)]
    miniray.get([*deposits, *early])
    assert miniray.get(account.read.remote()) == 12
    miniray.shutdown()


def _explored() -> int:
    return explore(twenty_calls, 300).schedules


def _in_processes() -> int:
    for _ in range(runs := 5):
        twenty_calls()
    return runs


_CONTENDERS: dict[str, Callable[[], int]] = {"explored": _explored, "processes": _in_processes}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench explore", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    if (rounds := parser.parse_args(argv).rounds) < 1:
        parser.error("--rounds must be at least 1")
    samples: dict[str, list[float]] = {name: [] for name in _CONTENDERS}
    for _, name in interleaved(list(_CONTENDERS), rounds):
        start = perf_counter()
        runs = _CONTENDERS[name]()
        samples[name].append(runs / (perf_counter() - start))
    summary = summarise(_ROW, samples, "explored")
    print(table([summary], list(_CONTENDERS), "processes"))
    is_short = summary["results"]["explored"]["median"] < _LEAST_SCHEDULES_A_SECOND
    print(
        f"{'Short of' if is_short else 'At least'} {_LEAST_SCHEDULES_A_SECOND} schedules a second."
    )
    return int(is_short)
