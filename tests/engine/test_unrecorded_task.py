import pytest

import miniray as ray
from miniray._client.peer import Peer


def test_a_task_that_was_sent_as_ctrl_c_came_does_not_keep_its_worker(board, monkeypatch):
    def send_and_be_interrupted(peer, call, ticket):
        peer.writer.send(peer.frame(call, ticket))
        interrupted.append(call)
        raise KeyboardInterrupt

    interrupted = []
    step = ray.remote(lambda endless: board.wait("never") if endless else "ran")
    with ray.init(num_cpus=1):
        while not interrupted:  # only a task that finds an idle lease is sent by this thread
            ray.get(step.remote(False))
            with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
                patch.setattr(Peer, "send", send_and_be_interrupted)
                ray.cancel(step.remote(True))
                raise KeyboardInterrupt
        assert ray.get(step.remote(False), timeout=15) == "ran"
