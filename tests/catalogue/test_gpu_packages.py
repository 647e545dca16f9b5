"""The rows of GPU packages, and the maintainer's command that measures them."""

import os
import re
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import pytest
from conda.models.match_spec import MatchSpec
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from conda_gpu.catalogue import cuda
from conda_gpu.catalogue.frameworks import frameworks
from conda_gpu.catalogue.gpu_packages import GpuPackage, gpu_package, names
from conda_gpu.catalogue.library_code import Targets
from conda_gpu.catalogue.ranges import contains, has_no_upper_bound, lowest_version, order, overlap
from conda_gpu.catalogue.tables import convert, parse_toml
from conda_gpu.model import PLATFORMS, Capability
from support.binaries import Make
from support.wheel_index import isolated_environ, make_wheel, serve

TOOL = Path(__file__).parents[2] / "tools" / "measure_wheels.py"

every_package = pytest.mark.parametrize("name", sorted(names()))


@every_package
def test_a_file_loads_and_names_what_exists(name):
    package = gpu_package(name)
    assert all(each == canonicalize_name(each) for each in (name, *package.replaces))
    assert package.modules
    assert package.framework in (None, *frameworks())
    assert package.framework or ((package.releases or package.variants) and not package.links_framework)
    assert all(
        Requirement(each.requirement).name == each.name and cuda.toolkits(each.cuda) for each in package.variants
    )


@every_package
def test_a_platforms_rows_are_newest_first_and_do_not_overlap(name):
    for platform in PLATFORMS:
        ranges = [row.versions for row in gpu_package(name).releases if platform in row.platforms]
        assert not [pair for pair in combinations(ranges, 2) if overlap(*pair)]
        assert ranges == sorted(ranges, key=lambda versions: order(lowest_version(versions)), reverse=True)
        assert not ranges or has_no_upper_bound(ranges[0])


@every_package
def test_the_values_of_each_row_parse(name):
    package = gpu_package(name)
    for row in package.releases:
        assert row.platforms
        assert set(row.platforms) <= set(PLATFORMS)
        assert all(map(lowest_version, filter(None, [row.versions, row.cudnn, row.framework_versions])))
        assert row.framework_versions == "*" or package.framework
        assert not row.cuda or cuda.toolkits(row.cuda)
        assert not row.static_cuda or cuda.toolkits(f"{row.static_cuda}.*")
        targets = Targets.parse(row.code)
        assert str(targets) == row.code
        assert not targets.ptx_isa or cuda.toolkit_for_ptx("{}.{}".format(*targets.ptx_isa))
        assert all(Requirement(cap).specifier for cap in row.caps)
        assert all(MatchSpec(spec).name for spec in row.conda_needs)
        assert not (row.cpu_only and (row.code or row.cuda))


@every_package
def test_the_measured_versions_lie_in_their_row(name):
    for row in gpu_package(name).releases:
        assert row.evidence
        measured = re.search(r"measured: ([^;]*)", row.evidence)
        assert not measured or all(contains(row.versions, version) for version in measured[1].split(", "))


@pytest.mark.parametrize(
    ("name", "version", "card", "served"),
    [
        ("onnxruntime-gpu", "1.26.0", "6.1", True),
        ("onnxruntime-gpu", "1.27.0", "6.1", False),
        ("onnxruntime-gpu", "1.28.0", "10.0", True),
        ("onnxruntime-gpu", "1.29.0", "10.0", False),
        ("onnxruntime-gpu", "1.32.0", "7.5", True),
        ("xgboost", "3.2.0", "7.0", True),
        ("xgboost", "3.3.0", "7.0", False),
        ("vllm", "0.36.0", "12.0", True),
    ],
)
def test_the_releases_at_which_a_card_is_dropped(name, version, card, served):
    package = gpu_package(name)
    (code,) = package.facts(name, version, package.release(version, "linux-64")).code
    assert (code.support(Capability.parse(card)) != "none") == served


OLD_ROWS = """\
# A remark.
modules = ["net"]

[[release]]
versions = ">=1.0"
platforms = ["linux-64", "win-64"]
static_cuda = "12.5"
code = "61,75,80+80@8.5"
caps = ["numpy<2"]
evidence = "measured: 1.0; NumPy: inferred"
"""


@pytest.fixture
def measure(tmp_path):
    """Run the command against an index on loopback, which has a Linux wheel for each version in `releases`."""

    def measure(releases, *arguments):
        (tmp_path / "files").mkdir(exist_ok=True)
        (tmp_path / "scratch").mkdir(exist_ok=True)
        for version, libraries in releases.items():
            files = {f"net/{name}": Make.elf(Make().fatbin(sass, "80")) for name, sass in libraries.items()}
            make_wheel(tmp_path / "files", "net", version, tag="py3-none-manylinux2014_x86_64", files=files)
        environ = {**isolated_environ(os.environ), "TMPDIR": str(tmp_path / "scratch")}
        with serve(tmp_path / "files") as index:
            command = [sys.executable, TOOL, "--output", tmp_path, "-i", index.url, *arguments]
            done = subprocess.run(command, env=environ, capture_output=True, text=True)
        assert not list((tmp_path / "scratch").iterdir())
        return done

    return measure


def rows(text):
    return convert(parse_toml(text), GpuPackage, Path("net.toml")).releases


def test_named_versions_are_printed_and_a_missing_one_is_an_error(measure, tmp_path):
    done = measure({"1.0": {"libnet.so": "61 75 80"}}, "net", "1.0", "9.0")
    (row,) = rows(done.stdout)
    assert (row.versions, row.static_cuda, row.code) == ("==1.0", "12.5", "61,75,80+80@8.5")
    assert (done.returncode, "no wheel of net==9.0" in done.stderr) == (1, True)
    assert not (tmp_path / "net.toml").exists()


def test_new_releases_extend_the_newest_row_or_begin_another(measure, tmp_path):
    path = tmp_path / "net.toml"
    path.write_text(OLD_ROWS)
    releases = {version: {"libnet.so": "61 75 80"} for version in ("0.9", "1.0", "1.1")}
    releases |= {"2.0": {"libnet.so": "75 80"}, "2.1": {}, "3.0rc1": {"libnet.so": "80"}}
    assert measure(releases, "net").returncode == 0
    written = path.read_text()
    assert written.startswith('# A remark.\nmodules = ["net"]\n')
    assert [(*row.platforms, row.versions, row.code, row.cpu_only, row.evidence) for row in rows(written)] == [
        ("linux-64", ">=2.1", "", True, "measured: 2.1; NumPy: inferred"),
        ("linux-64", ">=2.0,<2.1", "75,80+80@8.5", False, "measured: 2.0; NumPy: inferred"),
        ("linux-64", ">=1.0,<2.0", "61,75,80+80@8.5", False, "measured: 1.0, 1.1; NumPy: inferred"),
        ("win-64", ">=1.0", "61,75,80+80@8.5", False, "measured: 1.0; NumPy: inferred"),
    ]
    assert {row.caps for row in rows(written)} == {("numpy<2",)}
    again = measure({}, "net", "--platform", "linux-64", "--platform", "win-64")
    assert (again.returncode, path.read_text()) == (0, written)


def test_a_package_with_a_library_for_each_cuda_lists_their_minor_versions(measure, tmp_path):
    path = tmp_path / "net.toml"
    path.write_text("optional_libraries = true\n")
    measure({"1.0": {"libnet_cuda118.so": "61 80", "libnet_cuda128.so": "80 120"}}, "net")
    (row,) = rows(path.read_text())
    assert (row.versions, row.cuda, row.code) == (">=1.0", "11.8.*|12.8.*", "61,80,120+80")
