"""`experimental.tqdm_ray`."""

import importlib

import pytest


def test_a_bar_counts_what_it_yields(ray, sub):
    name = sub("experimental.tqdm_ray").__name__

    @ray.remote
    def count():
        bar = importlib.import_module(name).tqdm("abc", desc="letters")
        letters = list(bar)
        bar.update(2)
        bar.close()
        return letters, bar.n, bar.total

    assert ray.get(count.remote()) == (["a", "b", "c"], 5, 3)
    with pytest.raises(ValueError, match="No iterable"):
        list(sub("experimental.tqdm_ray").tqdm(total=1))


@pytest.mark.parametrize("has_tqdm", [False, True])
def test_the_driver_draws_a_workers_bar(driver, runtime_name, has_tqdm):
    if runtime_name == "ray":
        pytest.skip("Ray draws later, and nothing without tqdm")
    if has_tqdm:
        pytest.importorskip("tqdm")
    source = f"""
        import sys
        from miniray.experimental import tqdm_ray
        if not {has_tqdm}:
            sys.modules["tqdm.auto"] = None

        @ray.remote
        class Worker:
            def begin(self):
                self.bar = tqdm_ray.tqdm(desc="rows", total=9, flush_interval_s=1000)
                self.bar.update(4)
                self.bar.update(3)
                print("RESULT said", file=sys.stderr)

            def end(self):
                self.bar.close()

        worker = Worker.remote()
        ray.get(worker.begin.remote())
        [group] = tqdm_ray.instance().bar_groups.values()
        print("RESULT", [each.bar.n for each in group.bars_by_uuid.values()])
        ray.get(worker.end.remote())
        tqdm_ray.safe_print("RESULT", len(group.bars_by_uuid))
    """
    done = driver(source).finish()
    assert done.results == ["[4]", "0"]
    assert all(text in done.stderr for text in ("rows:", "4/9", "7/9", "RESULT said"))
    assert "progress__" not in done.stderr
