"""The ways that docs/testing.md gives to install a project that requires `ray`, without Ray."""

import sys
import venv
import zipfile

import pytest

OFFLINE = "--no-index", "--find-links", "wheels"
WHEEL = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_wheel(folder, name, version, requires=""):
    folder.mkdir(exist_ok=True)
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"
    files = {f"{name}.py": "", f"{info}/METADATA": metadata, f"{info}/WHEEL": WHEEL}
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
        wheel.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in files))


@pytest.fixture
def modules(project):
    """An empty environment, and wheels of Ray and of an app that pins it. Lists what is in it."""
    write_wheel(project.folder / "wheels", "ray", "2.55.1", "Provides-Extra: default\n")
    write_wheel(project.folder / "wheels", "app", "1", "Requires-Dist: ray[default]==2.55.1\n")
    venv.create(project.folder / ".venv", symlinks=True)
    return lambda: sorted(path.stem for path in project.folder.glob(".venv/lib/*/site-*/*.py"))


@pytest.fixture
def uv(project):
    pytest.importorskip("uv")
    options = *OFFLINE, "--python", ".venv/bin/python"
    variables = {"UV_CACHE_DIR": str(project.folder / "cache")}
    return lambda *arguments: project.python("-m", "uv", *arguments, *options, env=variables)


def test_pip_takes_the_placeholder_for_ray(project, modules):
    pytest.importorskip("pip")
    pip = "-m", "pip", "--isolated", "--python", ".venv/bin/python", "install", *OFFLINE
    wheel = project.python("-m", "miniray", "placeholder", "2.55.1").stdout.strip()
    project.python(*pip, wheel, env={"PYTHONPATH": ""})
    project.python(*pip, "app", env={"PYTHONPATH": ""})
    assert modules() == ["app"]


def test_the_placeholder_has_the_mirrored_version_unless_told(project):
    assert project.python("-m", "miniray", "placeholder").stdout == "ray-2.61.0-py3-none-any.whl\n"
    assert "not '../x'" in project.python("-m", "miniray", "placeholder", "../x", status=1).stderr


@pytest.mark.slow
def test_uv_pip_excludes_ray(project, modules, uv):
    project.write({"no-ray.txt": "ray"})
    uv("pip", "install", "--excludes", "no-ray.txt", "app")
    assert modules() == ["app"]
    uv("pip", "install", "app")
    assert modules() == ["app", "ray"]


@pytest.mark.slow
def test_uv_sync_excludes_ray(project, modules, uv):
    project.write({
        "pyproject.toml": f"""
            [project]
            name = "mine"
            version = "1"
            requires-python = ">={sys.version_info[0]}.{sys.version_info[1]}"
            dependencies = ["app"]

            [tool.uv]
            exclude-dependencies = ["ray"]
        """
    })  # fmt: skip
    uv("sync")
    assert modules() == ["app"]
