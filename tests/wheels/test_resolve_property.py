"""Over random small indexes, a resolution holds what is needed, nothing else, and meets every requirement.

It is the same whether the single pass finds it, or resolvelib does.
"""

import tempfile
from pathlib import Path
from unittest import mock

import requests
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from conda_gpu.wheels import IndexSettings, Target, Unresolvable, Wanted, WheelIndex, resolve, resolver
from support.wheel_index import make_wheel

NAMES, VERSIONS = "abcde", "123"
TARGET = Target("linux-64", "3.9.7", "2.28")

names = st.sampled_from(NAMES)
ranges = st.sampled_from(["", "", "", ">=2", "<3", "!=2", "==1", "==2", "==3"])
requirements = st.tuples(names, st.sampled_from(["", "", "[x]"]), ranges).map("".join)
markers = st.sampled_from(["", "", "; extra == 'x'", "; os_name == 'nt'"])
dependencies = st.lists(st.tuples(requirements, markers).map("".join), max_size=3)
indexes = st.fixed_dictionaries({(name, version): dependencies for name in NAMES for version in VERSIONS})


def needed(projects, wanted, versions, provided):
    """The names that `wanted` reaches, or None if `versions` breaks a requirement on the way."""
    waiting, seen = [Requirement(text) for text in wanted], set()
    while waiting:
        requirement = waiting.pop()
        name = requirement.name
        if name not in versions or versions[name] not in requirement.specifier:
            return None
        for extra in {"", *requirement.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                if extra:
                    applying = [text for text in projects[name, versions[name]] if "extra" in text]
                else:
                    applying = [text for text in projects[name, versions[name]] if ";" not in text]
                waiting += map(Requirement, applying if extra or name not in provided else [])
    return {name for name, _ in seen}


@settings(derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck))
@given(
    indexes,
    st.lists(requirements, min_size=1, max_size=3),
    st.lists(st.tuples(names, ranges).map("".join).map(Requirement), max_size=1),
    st.dictionaries(names, st.sampled_from(VERSIONS), max_size=1),
)
def test_every_requirement_is_met(projects, wanted, constraints, provided):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary, "wheels")
        for (name, version), requires in projects.items():
            make_wheel(folder, name, version, requires=requires)
        local = IndexSettings(folder.as_uri(), no_index=True, find_links=(folder.as_uri(),))
        with WheelIndex(local, lambda url: requests.Session(), Path(temporary, "cache")) as index:
            request = [Wanted(Requirement(text)) for text in wanted]
            try:
                packages = resolve(index, TARGET, request, constraints=constraints, provided=provided)
            except Unresolvable as error:
                assert error.demands
                assert all(requirement.name == error.name for requirement, _ in error.demands)
                return
            with mock.patch.object(resolver, "choose_without_backtracking", return_value=None):
                assert packages == resolve(index, TARGET, request, constraints=constraints, provided=provided)
    versions = {package.name: package.version for package in packages}
    reached = needed(projects, wanted, {**versions, **provided}, provided)
    assert reached is not None
    assert versions.keys() == reached - provided.keys()
    assert all({**versions, **provided}[c.name] in c.specifier for c in constraints if c.name in reached)
