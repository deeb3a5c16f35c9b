"""Each driver's job, and which workers end with it."""

from __future__ import annotations

from miniray._head.requests import Origin, Worker
from miniray._head.scheduler import Scheduler
from miniray._wire.messages import Job


class Jobs:
    def __init__(self, scheduler: Scheduler, clients: set[int], founder: Job) -> None:
        self._scheduler = scheduler
        self._clients = clients
        self.by_number = {0: Job(), founder.number: founder}  # including ended jobs

    def begin(self, wanted: Job) -> Job:
        scheduler, number = self._scheduler, len(self.by_number) if wanted.number else 0
        job = wanted._replace(number=number, driver=scheduler.next_client())
        self.by_number.setdefault(number, job)
        self._clients.add(job.driver)
        scheduler.drivers[job.driver] = Origin(number, scheduler.nodes.head.node.id)
        return job

    def end(self, driver: int) -> list[Worker]:
        """Returns the job's workers, except detached actors and those who work for them."""
        job = self._scheduler.drivers.pop(driver).job
        return [
            worker
            for worker in self._scheduler.workers.values()
            if job and worker.environment.job == job and not worker.environment.detached
        ]

    def running(self) -> list[Job]:
        return [
            job for job in self.by_number.values() if job.number and job.driver in self._clients
        ]

    def clients_at_work(self) -> set[int]:
        """All but those that only keep or watch the runtime."""
        return {client for client in self._clients if self._scheduler.origin_under(client).job}
