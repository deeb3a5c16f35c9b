"""Settings for a whole run: `job_config`, `working_dir` and `py_modules`."""

import pytest

pytestmark = pytest.mark.slow_on_ray


def test_job_config(driver):
    source = """
        import os
        config = ray.job_config.JobConfig(
            runtime_env={"env_vars": {"COLOUR": "red"}}, default_actor_lifetime="detached"
        )
        config.set_ray_namespace("mine")
        ray.init(**{**INIT, "namespace": None}, job_config=config)

        @ray.remote
        class Reader:
            def colour(self):
                return os.environ["COLOUR"]

        ray.get(Reader.options(name="kept").remote().colour.remote())
        print("RESULT", ray.get(ray.get_actor("kept", namespace="mine").colour.remote()))
    """
    assert driver(source).finish().results == ["red"]


def test_job_config_refuses_a_bad_lifetime(sub):
    with pytest.raises(ValueError, match="lifetime"):
        sub("job_config").JobConfig(default_actor_lifetime="for ever")


def test_working_dir_and_py_modules(driver, tmp_path):
    files = {
        "work/data.txt": "read",
        "work/local.py": "WORD = 'local'",
        "lib/package/__init__.py": "WORD = 'package'",
        "other/single.py": "WORD = 'single'",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    source = """
        env = {"working_dir": "work", "py_modules": ["lib/package", "other/single.py"]}
        ray.init(**INIT, runtime_env=env)

        def look(self=None):
            import local, package, single
            return " ".join([open("data.txt").read(), local.WORD, package.WORD, single.WORD])

        nested = ray.remote(lambda: ray.get(ray.remote(look).remote()))
        actor = ray.remote(type("Looker", (), {"look": look})).remote()
        for words in ray.get([nested.remote(), actor.look.remote()]):
            print("RESULT", words)
    """
    assert driver(source).finish().results == ["read local package single"] * 2
