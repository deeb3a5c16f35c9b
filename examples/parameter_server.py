"""A plain parameter server feeds ten actors that each take their own time.

    python examples/parameter_server.py [--runtime miniray|ray] [--ticks N]

Each tick the actors add one to the parameter and the driver keeps the largest answer, so the
values read 1, 2, 3, ...
"""

import argparse
import random
import time

import rl

NUM_WORKERS = 10


class Worker:
    def __init__(self, worker_id: int) -> None:
        self.worker_id = worker_id
        self.value = 0

    def work(self, param: int) -> None:
        time.sleep(random.uniform(0.05, 0.25))
        self.value = param + 1

    def get_id(self) -> int:
        return self.worker_id

    def get_value(self) -> int:
        return self.value


def main(runtime: str | None, ticks: int) -> None:
    ray = rl.init(runtime, num_cpus=NUM_WORKERS)
    server = rl.ParameterServer(0)
    worker_class = ray.remote(Worker)
    workers = [worker_class.remote(worker_id) for worker_id in range(NUM_WORKERS)]

    for tick in range(1, ticks + 1):
        for worker in workers:
            worker.work.remote(server.get_param())  # returns at once
        # An actor runs its calls in order, so these are answered after `work`.
        ids = ray.get([worker.get_id.remote() for worker in workers])
        values = ray.get([worker.get_value.remote() for worker in workers])
        server.set_param(max(values))
        print(f"tick {tick}: ids {ids} values {values}")

    rl.shutdown()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--runtime", choices=["miniray", "ray"], help="default: $RL_RUNTIME, or else miniray"
    )
    parser.add_argument("--ticks", type=int, default=5)
    args = parser.parse_args()
    main(args.runtime, args.ticks)
