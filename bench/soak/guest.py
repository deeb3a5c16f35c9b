"""Another driver. It checks work until its stdin ends, and leaves some behind for the runtime."""

import select
import sys
from pathlib import Path

import miniray as ray
from bench.soak import programs
from bench.soak.work import Work


def main(address: str, seed: int) -> None:
    ray.init(address, log_to_driver=False)
    work = Work(seed, Path()).for_bystanders(seed)
    ray.util.placement_group([{"memory": 1}])
    unfinished = programs.never_end.options(num_cpus=0).remote(False)
    print("Joined.", flush=True)
    while not select.select([sys.stdin], [], [], 0)[0]:
        for name, claim in [(each.__name__, each()) for each in work.choose(4)]:
            if (seen := claim.observe()) != claim.expected:
                sys.exit(f"{name}, in another driver, gave {seen}, and not {claim.expected}")
    del unfinished


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
