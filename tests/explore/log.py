"""An actor that shows the order in which its calls came."""

import miniray as ray


@ray.remote
class Log:
    def __init__(self):
        self.items = ()

    def add(self, item):
        self.items += (item,)

    def read(self):
        return self.items


@ray.remote
def send(log, *items):
    ray.get([log.add.remote(item) for item in items])
