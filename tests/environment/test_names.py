"""A conda package and a wheel may share a name and be different software."""

from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
from conda.models.records import PackageRecord

from conda_gpu.conda_api.installed import Distribution, Installed
from conda_gpu.environment.changes import plan_changes
from conda_gpu.environment.guard.holds import conda_holds, pip_constraints
from conda_gpu.errors import Refusal
from conda_gpu.facts.locks import with_stacks
from conda_gpu.model import Lock, Package


def from_conda(name, version, **dependencies):
    url = f"https://example.org/forge/linux-64/{name}-{version}-0.conda"
    return Package(name, version, "conda", url, build="0", dependencies=dependencies)


def wheel(name, version, **dependencies):
    return Package(name, version, "pip", f"https://example.org/{name}-{version}.whl", dependencies=dependencies)


def lock_of(*packages):
    return with_stacks(Lock("linux-64", (), (PYTHON, *packages), (), ()))


def installed(*packages, **wheels):
    records = {}
    for each in (PYTHON, *packages):
        fields = {"url": each.url, "fn": Path(each.url).name, "depends": each.depends, "subdir": "linux-64"}
        records[each.name] = PackageRecord(name=each.name, version=each.version, build="0", build_number=0, **fields)
    return Installed(records, wheels)


PYTHON = from_conda("python", "3.12.8")
LIBRARY = from_conda("zstd", "1.5.7")
BINDING = from_conda("python-zstd", "1.5.5", python="")
OWN_BUILD = Distribution("9.0", frozenset(), direct=True)


@pytest.mark.parametrize("order", [(LIBRARY, BINDING), (BINDING, LIBRARY)])
def test_a_binding_is_held_beside_its_library(order):
    framework = from_conda("pytorch", "2.10.0", python="", zstd=">=1.5.7", **{"python-zstd": "<1.5.6"})
    lock = lock_of(framework, *order)
    holds = {hold.name: hold.versions for hold in conda_holds(lock)}
    assert (holds.get("python-zstd"), holds.get("zstd")) == ("<1.5.6", None)
    assert "zstd<1.5.6" in pip_constraints(lock)


def test_the_name_of_a_wheel_is_not_translated():
    lock = lock_of(wheel("torch", "2.8.0", **{"docker-py": "<2"}), wheel("docker-py", "1.10.6"))
    assert "docker-py<2" in pip_constraints(lock)


def test_removing_a_wheel_does_not_relink_the_library_of_that_name():
    earlier = lock_of(LIBRARY, wheel("zstd", "1.5.5"))
    present = installed(LIBRARY, zstd=Distribution("1.5.5", frozenset(), direct=False))
    found = plan_changes(lock_of(LIBRARY), present, earlier, mock.Mock())
    assert (found.uninstall, found.unlink, found.add) == (("zstd",), (), ())


def test_the_users_build_of_a_binding_does_not_hold_its_library_back():
    earlier = lock_of(LIBRARY, wheel("zstd", "1.5.5"))
    present = installed(LIBRARY, zstd=OWN_BUILD)
    newer = replace(LIBRARY, version="1.5.8")
    assert plan_changes(lock_of(newer), present, earlier, mock.Mock()).add == (newer,)
    assert plan_changes(lock_of(LIBRARY), present, earlier, mock.Mock(), damaged=["zstd"]).add == (LIBRARY,)
    with pytest.raises(Refusal, match="your own build"):
        plan_changes(lock_of(LIBRARY, BINDING), present, earlier, mock.Mock())
