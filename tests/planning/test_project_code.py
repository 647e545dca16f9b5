"""Plans from a project's folder, whose code limits the releases."""

from dataclasses import replace
from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from conda_gpu.conda_api import settings
from conda_gpu.errors import Cause, Refusal
from conda_gpu.machine import choose_machines
from conda_gpu.model import Origin
from conda_gpu.projects.code.releases import range_that_holds
from conda_gpu.projects.inputs import read_inputs
from conda_gpu.wheels import WheelIndex, pip_settings
from conda_gpu.workflows.planning import Planner
from support.wheel_index import make_wheel, serve

CONTRIB = "import tensorflow as tf\ntf.contrib.layers\n"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Serve `lib`, which gains a module in 2.0 and loses one in 4.0, and some packages that use it."""
    folder = tmp_path_factory.mktemp("library")
    for major, year in ((1, 2020), (2, 2023), (3, 2024), (4, 2025), (5, 2026)):
        files = {"lib/__init__.py": "", "lib/core.py": "def helper(): ..." if major < 3 else ""}
        files |= {"lib/new.py": ""} if major >= 2 else {}
        files |= {"lib/old/__init__.py": ""} if major < 4 else {}
        make_wheel(folder, "lib", f"{major}.0", files=files, uploaded=datetime(year, 1, 1, tzinfo=timezone.utc))
    make_wheel(folder, "aliased", "1.0", files={"aliased/__init__.py": "", "aliased/old.py": ""})
    make_wheel(folder, "aliased", "2.0", files={"aliased/__init__.py": "sys.modules['aliased.old'] = new"})
    make_wheel(folder, "lazy", "1.0", files={"lazy/__init__.py": "tool = 1", "lazy/part.py": ""})
    make_wheel(folder, "lazy", "2.0", files={"lazy/__init__.py": "def __getattr__(name): ..."})
    for version, text in (("1.0", "kept = gone = 1"), ("2.0", "kept = 1")):
        make_wheel(folder, "star", version, files={"star/__init__.py": "from .a import *", "star/a.py": text})
    make_wheel(folder, "uses-lib", "1.0", requires=["lib"])
    make_wheel(folder, "needs-new-lib", "1.0", requires=["lib>=5"])
    make_wheel(folder, "imgaug", "0.4.0", requires=["numpy"])
    with serve(folder) as index:
        yield index


@pytest.fixture
def plan(planner, library, tmp_path):
    def plan(requirements, code=None, specs="", gpu="RTX 3060"):
        if requirements:
            (tmp_path / "requirements.txt").write_text("\n".join(requirements.split()))
        (tmp_path / "train.py").write_text(code or "")
        path = tmp_path if code else tmp_path / "requirements.txt"
        request = read_inputs(Origin((str(path),), (), tuple(specs.split()), ()), cpu=False)
        machines = choose_machines(files=[], gpus=[gpu], driver=None, platform="linux-64", glibc=None)
        chosen = replace(pip_settings(), extra_index_urls=(library.url,))
        with WheelIndex(chosen, settings.session_for, tmp_path / ".cache") as index:
            return Planner(index).plan(request, machines)

    return plan


def versions(plan):
    return {package.name: package.version for package in plan.lock.packages}


def why(plan, name):
    return next(reason.why for reason in plan.reasons if reason.name == name)


def refusal(plan, *arguments, **options):
    with pytest.raises(Refusal) as caught:
        plan(*arguments, **options)
    return caught.value


def test_the_code_chooses_the_framework_and_the_plan_gives_the_line(plan):
    made = plan("tensorflow>=1.12", CONTRIB, gpu="GTX 1080")
    assert made.lock.stacks[0].version == "1.15.5"
    assert why(made, "tensorflow") == "train.py:2 uses tf.contrib, which ended with TensorFlow 1.15"
    assert "Read requirements.txt." in made.advice


@pytest.mark.parametrize("requirements", ["tensorflow", "keras"])
def test_a_card_that_the_codes_stack_cannot_use_is_refused_with_the_line(plan, requirements):
    refused = refusal(plan, requirements, CONTRIB)
    assert refused.cause is Cause.CARD_TOO_NEW
    assert "train.py:2 uses tf.contrib" in refused.message
    assert "The code must then be changed: train.py:2" in refused.alternatives[0].note


@pytest.mark.parametrize(("requirements", "specs"), [("tensorflow==2.8.0", ""), ("tensorflow", "tensorflow=2.8")])
def test_a_pin_and_the_command_line_win_with_a_warning(plan, requirements, specs):
    made = plan(requirements, CONTRIB, specs)
    assert made.lock.stacks[0].version == "2.8.0"
    assert any("tf.contrib" in each and "has TensorFlow 2.8.0" in each for each in made.warnings)


@pytest.mark.parametrize(
    ("requirements", "code", "name", "version"),
    [
        ("tensorflow", "import numpy as np\nnp.float", "numpy", "1.21.6"),
        ("tensorflow", "from collections import Mapping", "python", "3.9.8"),
        ("tensorflow imgaug", None, "numpy", "1.21.6"),
        ("tensorflow lib", "import lib.old", "lib", "3.0"),
        ("tensorflow lib", "from lib import old\nfrom lib.core import helper", "lib", "2.0"),
        ("tensorflow uses-lib", "import lib.old", "lib", "3.0"),
        ("tensorflow==2.8.0 lib", "import lib.new", "lib", "2.0"),
        ("tensorflow lib", "try:\n    import lib.old\nexcept ImportError:\n    pass", "lib", "5.0"),
        ("tensorflow lib", "import lib.never", "lib", "5.0"),
        ("tensorflow lazy", "from lazy import part", "lazy", "1.0"),
        ("tensorflow lazy", "from lazy import tool", "lazy", "2.0"),
        ("tensorflow star", "from star import gone", "star", "1.0"),
        ("tensorflow star", "from star import kept", "star", "2.0"),
        ("tensorflow aliased", "import aliased.old", "aliased", "2.0"),
    ],
)
def test_the_newest_release_in_which_the_imports_hold(plan, requirements, code, name, version):
    made = plan(requirements, code)
    assert versions(made)[name] == version
    assert not [each for each in made.warnings if "will fail" in each]


def test_a_limit_joins_its_packages_entry_so_that_a_later_change_keeps_both(plan):
    request = plan("tensorflow lib[fast]>=2 python>=3.8", "import lib.old\nfrom collections import Set").lock.request
    assert request.pip == ("lib[fast]<4.0,>=2",)
    assert request.specs == ("tensorflow", "python[version='>=3.8,<3.10']")


def test_wheels_are_of_the_time_of_a_framework_that_its_cuda_holds_back(plan):
    made = plan("tensorflow cudatoolkit=10.1 lib", "import lib", gpu="GTX 1080")
    assert (made.lock.stacks[0].version, versions(made)["lib"]) == ("2.3.4", "1.0")


def test_only_the_limit_that_clashes_with_another_package_gives_way(plan):
    made = plan("tensorflow needs-new-lib", "import lib.old\nimport numpy as np\nnp.float")
    assert (versions(made)["lib"], versions(made)["numpy"]) == ("5.0", "1.21.6")
    assert any(each.startswith("train.py:1 imports lib.old, which lib 4.0 no longer has") for each in made.warnings)


def test_no_package_is_guessed_from_an_import(plan):
    made = plan("einops", CONTRIB + "import lib.old")
    assert not {"tensorflow", "tensorflow-gpu", "lib"} & versions(made).keys()
    assert "train.py:1 imports tensorflow, which no file lists. Add tensorflow to the command." in made.warnings


def test_a_folder_with_no_file_needs_specs(plan):
    assert "The code imports tensorflow." in refusal(plan, "", CONTRIB).message
    assert plan("", CONTRIB, "tensorflow", gpu="GTX 1080").lock.stacks[0].version == "1.15.5"


def test_an_old_floor_is_warned_of_only_where_no_code_was_read(plan):
    assert any("tensorflow>=1.11 (now 2.22.0)." in each for each in plan("tensorflow>=1.11 lib>=5 einops").warnings)
    assert not any("major version" in each for each in plan("tensorflow>=1.11", "import tensorflow").warnings)


def test_a_package_that_is_held_back_by_date_is_named(plan):
    assert any("lib 1.0 (5.0 would fit)" in each for each in plan("tensorflow==2.8.0 lib").advice)
    assert not any("would fit" in each for each in plan("tensorflow lib").advice)


@hypothesis_settings(derandomize=True, deadline=None)
@given(st.integers(2, 300), st.data())
def test_the_search_finds_the_release_in_which_a_module_came_or_went(count, data):
    releases = [Version(str(number)) for number in range(count)]
    change = data.draw(st.integers(1, count - 1))
    came = data.draw(st.booleans())
    working, failing = (releases[change:], releases[:change]) if came else (releases[:change], releases[change:])
    found = range_that_holds(data.draw(st.sampled_from(failing)), releases, working.__contains__)
    assert list(SpecifierSet(found).filter(releases)) == working
