"""What can be imported, what is loaded late, and what points to real Ray."""

import importlib

import pytest

import miniray
from tests.support.scripts import CHECKOUT, run_python

CORNERS = {
    "_private.services": "get_node_ip_address",
    "_private.state": "cluster_resources",
    "_private.worker": "BaseContext",
    "_private.test_utils": "SignalActor",
    "_raylet": "ObjectRef",
    "util.client.common": "ClientObjectRef",
    "data": "from_pandas_refs",
    "cloudpickle": "dumps",
    "types": "ObjectRef",
    "job_config": "JobConfig",
    "runtime_env": "RuntimeEnv",
    "util.annotations": "PublicAPI",
}
PRELUDES = {"miniray": "import miniray", "ray": "import miniray; miniray.install(); import ray"}


def run(*lines):
    return run_python("-c", "\n".join(lines), cwd=CHECKOUT)


@pytest.mark.parametrize("root", PRELUDES)
@pytest.mark.parametrize("order", [1, -1], ids=["import first", "attribute first"])
def test_names_are_reached_by_import_and_by_attribute(root, order):
    lines = [PRELUDES[root]]
    for module, name in list(CORNERS.items())[::order]:
        ways = [f"from {root}.{module} import {name} as a", f"b = {root}.{module}.{name}"]
        lines += [*ways[::order], "assert a is b"]
    assert run(*lines, f"print({root}._raylet.ObjectRef is {root}.ObjectID)") == "True\n"


def test_importing_miniray_loads_none_of_them():
    loaded = set(run("import miniray, sys", "print(*sys.modules)").split())
    late = {*CORNERS, "_common", "_private", "_api.worker_view", "util.joblib", "util.debug"}
    late |= {"exceptions._unraised", "_api.decorator_types"}
    assert "miniray.actor" in loaded
    assert not loaded & {"joblib", "typing_extensions", *(f"miniray.{name}" for name in late)}


ABSENT = (
    "tune", "serve.handle", "rllib.algorithms.ppo", "util.iter", "experimental.channel",
    "data.block", "_private.gcs_utils", "util.client.worker",
)  # fmt: skip


@pytest.mark.parametrize("root", PRELUDES)
def test_importing_an_absent_part_points_to_real_ray(root):
    ways = []
    for name in [f"{root}.{name}" for name in ABSENT]:
        ways += [f"import {name}", f"from {name} import x", f"importlib.import_module({name!r})"]
    ways += [f"from {root} import tune", f"from {root}.util import iter"]
    if root == "ray":
        ways += ["from ray.actor import nonsense", "import ray.runtime_env.nonsense"]
    tries = [f"try: {way}\nexcept ImportError as error: print(error)" for way in ways]
    said = run(PRELUDES[root], "import importlib", *tries).splitlines()
    assert ["Use real Ray" in line for line in said] == [True] * len(ways)
    assert "has no ray.tune." in said[0]


@pytest.mark.parametrize("root", PRELUDES)
def test_a_probe_for_an_absent_part_gets_a_plain_no(root):
    assert run(
        PRELUDES[root],
        "from importlib.util import find_spec",
        f"print(find_spec('{root}.tune'), find_spec('{root}.util.iter'), hasattr({root}, 'tune'))",
        f"print(__import__('{root}.util', fromlist=['dummy']) is miniray.util)",
        f"print(__import__('{root}', fromlist=['']) is {root})",
        f"try: import {root}.tune",
        "except ModuleNotFoundError as error: print(error.name)",
    ).split() == ["None", "None", "False", "True", "True", f"{root}.tune"]


def test_data_imports_and_refuses_when_used():
    from miniray.data import Dataset, from_pandas_refs

    assert not isinstance([], Dataset)
    with pytest.raises(NotImplementedError, match=r"from_pandas_refs.*real Ray"):
        from_pandas_refs([])
    with pytest.raises(NotImplementedError, match=r"ray\.data\.range.*real Ray"):
        miniray.data.range(3)


def test_a_wrapper_can_pass_on_names_that_it_never_uses():
    from miniray import ClientBuilder, Language

    assert ClientBuilder is miniray.ClientBuilder and not hasattr(Language, "JAVA")
    with pytest.raises(NotImplementedError, match=r"no ray\.ClientBuilder\. Use real Ray"):
        ClientBuilder("ray://somewhere")


@pytest.mark.parametrize("module", ["miniray", "miniray.util", "miniray.exceptions"])
def test_an_unknown_name_is_an_attribute_error(module):
    assert not hasattr(importlib.import_module(module), "nonsense")
