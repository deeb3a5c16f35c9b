"""A model worker, which runs tasks or is an actor."""

import functools

from miniray._wire import messages
from miniray._wire.payloads import ids_in
from tests.simulation.caller import FAILURE, Caller


class Worker(Caller):
    def __init__(self, world, id_):
        super().__init__(world, id_)
        self.callers = []
        self.running = self.actor = None
        self.started = self.blocked = self.has_left = self.retiring = self.dismissed = False

    def wishes(self):
        if not self.running:
            return []
        return [*super().wishes(), *([] if self.actor else [self.toggle_blocked] * 3)]

    def duties(self):
        if not self.started:
            yield self.start
            return
        yield from super().duties()
        if self.running:
            yield self.toggle_blocked if self.blocked else self.finish
        elif (self.dismissed and not self.has_left) or (self.retiring and self.actor):
            yield self.leave
        elif self.retiring and not self.calls:
            yield self.die
        elif not self.has_left:
            yield from (functools.partial(self.begin, link) for link in self.callers if link.calls)

    def mishap(self, chance):
        return not self.world.winding_down and self.rng.random() < chance

    def start(self):
        self.started = True
        self.tell(messages.WorkerReady(self.id, "no such folder" if self.mishap(0.03) else None))

    def leave(self):
        self.tell(messages.Leaving(self.id, FAILURE if self.actor else None))
        self.has_left, self.retiring = True, False
        self.alive = not self.actor

    def begin(self, link):
        call = link.calls.popleft()
        call.runs_left -= 1
        assert call.runs_left >= 0, f"run more often than its retries allow: {call}"
        assert call.actor == (self.actor or 0), f"run by the wrong worker: {call}"
        jobs = self.world.jobs
        assert self.actor or jobs[self.id] == jobs[call.caller.id], f"run for another job: {call}"
        self.running = link, call
        yield from self.load(call.arguments, call.caller)

    def toggle_blocked(self):
        self.blocked = not self.blocked
        self.tell(messages.SetBlocked(self.id, self.blocked))

    def finish(self):
        link, call = self.running
        payload = yield from self.encode(self.some_refs(below=self.world.ranks[call.id]))
        anchor = self.next_id() if ids_in(payload) else 0
        if anchor:
            yield from self.hand_over(messages.HandOver(anchor, link.caller.id, ids_in(payload)))
        link.replies.append((call, payload, anchor))
        self.running = None
        if self.mishap(0.08):  # `max_calls`, or `exit_actor`
            self.leave()

    def hand_over(self, message):
        yield from self.ask(message)

    def on_new_caller(self, _, link):
        self.callers.append(link)

    def on_construct(self, message):
        assert self.actor is None and not self.callers, "an actor needs a fresh worker"
        creation = messages.CreateActor(*message.creation)
        self.actor = creation.actor
        for payload in creation.arguments, *(payload for _, payload in message.dependencies):
            yield from self.load(payload, sender=self)
        if self.mishap(0.05):
            self.leave()
        else:
            self.tell(messages.Constructed(self.id))

    def on_dismiss(self, _):
        self.dismissed = True

    def on_retire(self, _):
        self.retiring = True
