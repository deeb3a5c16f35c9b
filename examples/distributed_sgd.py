"""Synchronous and asynchronous SGD against a parameter-server actor, on linear regression.

python examples/distributed_sgd.py    # RL_RUNTIME=ray moves it to real Ray
"""

from typing import Any

import numpy as np

import rl

TRUE_WEIGHTS = np.linspace(-2, 2, 10)
LEARNING_RATE = 0.05
NUM_WORKERS = 2
NUM_GRADIENTS = 200


class Server(rl.ParameterServer):
    def apply(self, *gradients: np.ndarray) -> np.ndarray:
        self.set_param(self.get_param() - LEARNING_RATE * np.mean(gradients, axis=0))
        return self.get_param()


class Worker:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        """Of the squared error, on a new minibatch of noisy data."""
        x = self.rng.normal(size=(32, len(weights)))
        y = x @ TRUE_WEIGHTS + self.rng.normal(scale=0.1, size=len(x))
        return 2 * x.T @ (x @ weights - y) / len(x)


def synchronous(ray: Any, server: Any, workers: list[Any]) -> None:
    """Each update averages a gradient from every worker. Only refs pass through the driver."""
    weights = server.get_param.remote()
    for _ in range(NUM_GRADIENTS // len(workers)):
        weights = server.apply.remote(*[worker.gradient.remote(weights) for worker in workers])
    ray.get(weights)


def asynchronous(ray: Any, server: Any, workers: list[Any]) -> None:
    """Each gradient is applied as it arrives, and its worker goes on from the new weights."""
    weights = server.get_param.remote()
    pending = {worker.gradient.remote(weights): worker for worker in workers}
    for _ in range(NUM_GRADIENTS):
        (gradient,), _ = ray.wait(list(pending))
        worker = pending.pop(gradient)
        weights = server.apply.remote(gradient)
        pending[worker.gradient.remote(weights)] = worker
    ray.get([weights, *pending])


def main() -> None:
    ray = rl.init()
    server = Server.as_remote().remote()
    workers = [ray.remote(Worker).remote(seed) for seed in range(NUM_WORKERS)]
    for train in (synchronous, asynchronous):
        start = np.zeros_like(TRUE_WEIGHTS)
        server.set_param.remote(start)
        train(ray, server, workers)
        end = ray.get(server.get_param.remote())
        before, after = (np.linalg.norm(weights - TRUE_WEIGHTS) for weights in (start, end))
        print(f"{train.__name__}: distance from the true weights {before:.3f} -> {after:.3f}")
    rl.shutdown()


if __name__ == "__main__":
    main()
