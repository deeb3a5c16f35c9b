"""`util.accelerators`."""

import importlib

import pytest


def test_the_names_are_rays(both_runtimes):
    def names(runtime):
        module = importlib.import_module(f"{runtime}.util.accelerators.accelerators")
        return {name: value for name, value in vars(module).items() if name[0] != "_"}

    ours, rays = map(names, both_runtimes)
    assert ours["NVIDIA_TESLA_V100"] == "V100"
    assert all(ours[name] == rays[name] for name in ours.keys() & rays.keys())


def test_the_old_name_of_the_a100_warns(sub):
    accelerators = sub("util.accelerators")
    with pytest.warns(DeprecationWarning, match="NVIDIA_A100"):
        assert accelerators.NVIDIA_TESLA_A100 == accelerators.NVIDIA_A100
