"""Hosting each worker in a process, which a template starts."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import socket
import sys

from miniray._head.connection import Connection
from miniray._head.effects import Environment
from miniray._head.meter import Meter
from miniray._head.server import Server
from miniray._hooks.runtime_env import EMPTY, expand
from miniray._wire import messages
from miniray._wire.ids import FOUNDER

THREAD_VARIABLE = "OMP_NUM_THREADS"
_READ_AT_INTERPRETER_START = ("PYTHON", "LD_", "DYLD_", "MALLOC_", "LC_", "LANG")


class Processes:
    def __init__(self, server: Server, template: socket.socket, threads_fixed: bool) -> None:
        """`threads_fixed`: the user has set the thread count, so it does not follow the CPUs."""
        self._server = server
        self._threads_fixed = threads_fixed
        self._templates: dict[tuple[str, ...], Connection] = {(): self._adopt(template)}
        self._meter = Meter(server.head, server.settings.tuning["memory_monitor_refresh_ms"] / 1000)
        self._parents: dict[int, Connection] = {}
        self._imports: dict[str, tuple[str, ...]] = {}

    def start(self, worker: int, environment: Environment, label: str) -> int:
        server = self._server
        node = server.head.scheduler.nodes.by_id[environment.node].node
        job = server.head.jobs.by_number[environment.job]
        output = server.outputs.get(environment.job, [])
        if job.driver != FOUNDER and not output:
            job = job._replace(log_to_driver=False)
        try:
            variables = self._variables(environment, node)
            fresh = server.settings.portable or any(
                name.startswith(_READ_AT_INTERPRETER_START) for name in variables
            )
            plain = not variables and not fresh and environment.runtime_env == EMPTY
            with contextlib.ExitStack() as undo:
                template = self._template(self._imports.get(label, ()) if plain else ())
                link, far_link = map(undo.enter_context, socket.socketpair())
                answers, far_answers = map(undo.enter_context, socket.socketpair())
                pipes = []
                for fd in output:
                    pipes.append(os.dup(fd))
                    undo.callback(os.close, pipes[-1])
                undo.pop_all()
        except Exception as error:  # no descriptors, or a runtime_env that no client would send
            asyncio.get_running_loop().call_soon(server.worker_exited, worker, str(error))
            return worker
        server.attach(worker, link, answers, lambda: self.kill(worker))
        welcome = messages.Welcome(worker, server.settings, job, node, environment.runtime_env)
        server.send(worker, welcome)
        order = messages.encode(messages.StartWorker(worker, variables, fresh, bool(pipes)))
        fds = [far_link.detach(), far_answers.detach(), *pipes]
        template.writer.send_with_descriptors(order, fds)
        self._parents[worker] = template
        self._meter.start()
        return worker

    def kill(self, worker: int) -> None:
        """The worker's parent does it, since only it knows that the pid has not been reused."""
        if template := self._parents.get(worker):
            template.writer.send(messages.encode(messages.KillWorker(worker)))

    def note_imports(self, message: messages.Imported) -> None:
        self._imports[message.label] = tuple(message.modules)

    def close(self) -> None:
        self._parents.clear()
        for template in self._templates.values():
            template.close()

    def _variables(self, environment: Environment, node: messages.NodeSpec) -> dict[str, str]:
        variables = {}
        if environment.threads != 1 and not self._threads_fixed:
            variables[THREAD_VARIABLE] = str(environment.threads)
        if environment.gpus:
            names = node.gpu_names
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(names[i] for i in environment.gpus)
        return (
            variables
            | node.variables
            | expand(json.loads(environment.runtime_env).get("env_vars", {}))
        )

    def _template(self, modules: tuple[str, ...]) -> Connection:
        """A warm template is made for the second worker that would import these modules."""
        if modules not in self._templates:
            near, far = socket.socketpair()
            order = messages.encode(messages.StartTemplate(modules))
            self._templates[()].writer.send_with_descriptors(order, [far.detach()])
            self._templates[modules] = self._adopt(near)
        return self._templates[modules]

    def _adopt(self, sock: socket.socket) -> Connection:
        template = Connection(sock, self._server.settings.portable)
        template.listen(self._exited, self._template_died)
        return template

    def _exited(self, message: messages.WorkerExited, _: int) -> None:
        del self._parents[message.worker]
        self._server.worker_exited(message.worker, message.reason)

    def _template_died(self) -> None:
        print("miniray: the process that starts workers has died", file=sys.stderr, flush=True)
        self._server.stop()
