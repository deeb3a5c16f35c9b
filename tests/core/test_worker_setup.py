"""`worker_process_setup_hook`, `LoggingConfig`, and keys of `runtime_env` that nobody knows."""

import json
import re

import pytest

pytestmark = pytest.mark.slow_on_ray


@pytest.mark.parametrize("hook", ["lambda: __import__('hooks').mark()", "'hooks.mark'"])
def test_a_hook_runs_once_before_any_call(driver, tmp_path, hook):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "hooks.py").write_text("marks = []\ndef mark(): marks.append(1)")
    source = f"""
        env = {{"worker_process_setup_hook": {hook}, "py_modules": ["app/hooks.py"]}}
        ray.init(**INIT, runtime_env=env)
        count = lambda self=None: len(__import__("hooks").marks)
        nested = ray.remote(lambda: ray.get(ray.remote(count).remote()))
        actor = ray.remote(type("Counter", (), {{"count": count}})).remote()
        print("RESULT", ray.get([nested.remote(), actor.count.remote(), actor.count.remote()]))
    """
    assert driver(source).finish().results == ["[1, 1, 1]"]


def test_hooks_that_fail(driver):
    source = """
        import threading
        lock = threading.Lock()
        for hook in (lambda: 1 / 0), "os.nonsense", (lambda: lock), 7:
            try:
                ray.init(**INIT, runtime_env={"worker_process_setup_hook": hook})
                try:
                    ray.get(ray.remote(max_retries=0)(lambda: 1).remote())
                except ray.exceptions.WorkerCrashedError:
                    print("RESULT crashed")
                ray.get(ray.remote(type("A", (), {})).remote().__ray_ready__.remote())
            except Exception as error:
                causes = "ZeroDivisionError", "no attribute", "Failed to export", "be a function"
                print("RESULT", type(error).__name__, *[c for c in causes if c in str(error)])
            ray.shutdown()
    """
    assert driver(source).finish().results == [
        "crashed",
        "ActorDiedError ZeroDivisionError",
        "crashed",
        "ActorDiedError no attribute",
        "RuntimeEnvSetupError Failed to export",
        "TypeError be a function",
    ]


LOGGING = """
    import logging, time
    config = ray.LoggingConfig("{encoding}", "INFO", ["name"])
    ray.init(**INIT, logging_config=config)

    def speak(self=None):
        logging.getLogger("app").debug("hello, unseen")
        logging.getLogger("app").info("hello", extra={{"colour": "red"}})

    speak()
    ray.get(ray.remote(speak).remote())
    ray.get(ray.remote(type("A", (), {{"speak": speak}})).options(name="a").remote().speak.remote())
    while open("stderr.txt").read().count("hello") < 3:
        time.sleep(0.05)
"""


def test_json_records_say_where_they_arose(driver):
    lines = driver(LOGGING.format(encoding="JSON")).finish().stderr.splitlines()
    records = sorted((json.loads(line) for line in lines if "hello" in line), key=len)
    anywhere = {"asctime", "levelname", "message", "filename", "lineno", "process", "name"}
    anywhere |= {"colour", "job_id", "worker_id", "node_id", "timestamp_ns"}
    in_task = anywhere | {"task_id", "task_name", "task_func_name"}
    assert list(map(set, records)) == [anywhere, in_task, in_task | {"actor_id", "actor_name"}]
    assert [records[2][key] for key in ("name", "colour", "actor_name")] == ["app", "red", "a"]


def test_text_records(driver):
    text = driver(LOGGING.format(encoding="TEXT")).finish().stderr
    form = (
        r"(?m)^[\d :,-]+\tINFO main.py:\d+ -- hello name=app colour=red job_id=.* timestamp_ns=\d+$"
    )
    assert len(re.findall(form, text)) == 3


def test_a_job_config_sets_up_the_workers_logging(driver):
    source = """
        import logging
        job = ray.job_config.JobConfig()
        job.ensure_logging_config({"log_level": "DEBUG", "unknown": 1})
        job.ensure_logging_config({"log_level": "ERROR"})
        ray.init(**INIT, job_config=job)
        print("RESULT", ray.get(ray.remote(lambda: logging.getLogger().level).remote()))
    """
    assert driver(source).finish().results == ["10"]


@pytest.mark.parametrize("fields", [{"encoding": "XML"}, {"additional_log_standard_attrs": ["x"]}])
def test_a_bad_logging_config(sub, fields):
    with pytest.raises(ValueError):
        sub("job_config").LoggingConfig(**fields)


def test_an_unknown_key_is_kept(driver, runtime_name):
    source = """
        ray.init(**INIT, runtime_env={"FLAG": [1]})
        look = ray.remote(lambda: ray.get_runtime_context().runtime_env["FLAG"])
        print("RESULT", ray.get(look.remote()))
    """
    done = driver(source).finish()
    assert done.results == ["[1]"]
    assert ("UserWarning: runtime_env['FLAG']" in done.stderr) == (runtime_name == "miniray")
