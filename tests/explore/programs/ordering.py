"""Programs that assume an order of results which Ray does not promise."""

import miniray as ray
from miniray.util import ActorPool


def results_in_order(fixed):
    """`wait` gives results as they finish."""
    ray.init(num_cpus=4)

    @ray.remote
    def translate(word):
        return word.upper()

    refs = [translate.remote(word) for word in ["one", "two", "three"]]
    pending, finished = refs, {}
    while pending:
        [ref], pending = ray.wait(pending)
        finished[ref] = ray.get(ref)
    words = [finished[ref] for ref in refs] if fixed else list(finished.values())
    assert words == ["ONE", "TWO", "THREE"]


def pool_assumed_ordered(fixed):
    """The results of `map_unordered` are paired with the inputs."""
    ray.init(num_cpus=4)

    @ray.remote
    class Model:
        def predict(self, text):
            return len(text)

    pool = ActorPool([Model.remote() for _ in range(2)])
    texts = ["a", "bb", "ccc", "dddd"]
    run = pool.map if fixed else pool.map_unordered
    scores = run(lambda model, text: model.predict.remote(text), texts)
    assert dict(zip(texts, scores, strict=True)) == {"a": 1, "bb": 2, "ccc": 3, "dddd": 4}


def generator_yields_before_storing(fixed):
    """A generator announces a shard, and its reader looks for it before it is stored."""
    ray.init(num_cpus=4)

    @ray.remote
    class Store:
        def __init__(self):
            self.shards = {}

        def save(self, key, rows):
            self.shards[key] = rows

        def load(self, key):
            return self.shards[key]

    @ray.remote
    def write_shards(store, count):
        for key in range(count):
            saved = store.save.remote(key, [key] * 2)
            if fixed:
                ray.get(saved)
            yield key
            ray.get(saved)

    store = Store.remote()
    shards = [ray.get(store.load.remote(key)) for key in write_shards.remote(store, 3)]
    assert shards == [[0, 0], [1, 1], [2, 2]]
