"""A suite can start and end a runtime for every test."""

import pytest

from tests.support.marks import slow

CYCLES = """
    import gc, os, sys, threading
    import miniray, psutil

    @miniray.remote
    def size(data):
        return len(data)

    @miniray.remote
    class Actor:
        def pid(self):
            return os.getpid()

    def cycle():
        miniray.init(num_cpus=1)
        actor = Actor.remote()
        assert miniray.get(size.remote(miniray.put(bytes(1 << 20)))) == 1 << 20
        miniray.get(actor.pid.remote())
        processes = me.children(recursive=True)
        miniray.shutdown()
        assert len(processes) >= 4 and not any(each.is_running() for each in processes)

    def usage():
        gc.collect()
        counts = me.num_fds(), me.num_threads(), threading.active_count()
        return counts, len(gc.get_objects()), me.memory_info()

    me = psutil.Process()
    for _ in range(3):
        cycle()
    counts, objects, memory = usage()
    for _ in range({cycles}):
        cycle()
    counts_after, objects_after, memory_after = usage()
    assert counts_after == counts, (counts, counts_after)
    assert objects_after - objects < {cycles}, (objects, objects_after)
    assert memory_after.rss - memory.rss < 8 << 20, (memory, memory_after)
    assert memory_after.vms - memory.vms < 256 << 20, (memory, memory_after)
"""


@pytest.mark.timeout(300)
@pytest.mark.parametrize("cycles", [8, slow(300)])
def test_cycles_leak_no_process_descriptor_thread_or_memory(project, cycles):
    project.script(CYCLES.format(cycles=cycles))
