import os

import psutil

import miniray as ray


def test_actors_in_turn_get_fresh_processes_and_the_spare_one_ends(eventually):
    @ray.remote
    class Brief:
        def visit(self):
            seen = "VISITED" in os.environ
            os.environ["VISITED"] = "1"
            return seen

    with ray.init(num_cpus=1):
        idle = len(psutil.Process().children(recursive=True))
        for _ in range(5):
            actor = Brief.remote()
            assert ray.get(actor.visit.remote()) is False
            ray.kill(actor)
        eventually(lambda: len(psutil.Process().children(recursive=True)) <= idle)
