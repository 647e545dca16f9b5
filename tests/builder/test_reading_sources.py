"""What a source's files say of it, and what a build is told."""

import io
import json
import random
import sys
import tarfile
import zipfile

import pytest

from conda_gpu.builder import metadata, msvc, toolchain, trees, variables, wheel_files
from conda_gpu.builder.inspecting import inspect
from conda_gpu.catalogue.code import Code
from conda_gpu.catalogue.source_packages import _packages
from conda_gpu.errors import Cause, Refusal
from conda_gpu.model import Capability, Package
from conda_gpu.projects.source_entries import as_typed, typed_entry
from support.binaries import Make
from support.wheel_index import make_wheel

SCIKIT = '[build-system]\nrequires = ["scikit-build-core"]\nbuild-backend = "scikit_build_core.build"\n'
EXTENSION = "from torch.utils.cpp_extension import CUDAExtension\n"


def project(folder, files, encoding="utf-8"):
    return Make.folder(folder, {name: text.encode(encoding) for name, text in files.items()})


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"setup.py": "setup()", "ops/kernel.cu": "", "ops/setup.py": EXTENSION}, ("nothing", None, None, ())),
        ({"setup.py": "setup(ext_modules=[])", "a.c": "", "examples/b.cu": ""}, ("c++", None, None, ())),
        ({"setup.py": f"# {EXTENSION}setup()", "a.cu": ""}, ("nothing", None, None, ())),
        ({"setup.py": EXTENSION, "a.cu": "#include <cufft.h>"}, ("cuda", "pytorch", None, ("libcufft-dev",))),
        ({"setup.py": EXTENSION, "a.cu": "", "CMakeLists.txt": "CUDA::cublas"}, ("cuda", "pytorch", None, ())),
        ({"setup.py": f"{EXTENSION}'-std=c++14', '/std:c++17'", "a.cu": ""}, ("cuda", "pytorch", 17, ())),
        (
            {"setup.py": f"{EXTENSION}if HIP_BUILD:\n    '-std=c++17'\nelse:\n", "a.cu": ""},
            ("cuda", "pytorch", None, ()),
        ),
        (
            {"pyproject.toml": SCIKIT, "CMakeLists.txt": "project(a LANGUAGES CXX CUDA)", "a.cu": ""},
            ("cuda", None, None, ("cmake",)),
        ),
    ],
)
def test_a_build_is_told_from_the_projects_files(tmp_path, files, expected):
    recipe = inspect(project(tmp_path, files), "it")
    assert (recipe.compiles, recipe.framework, recipe.cxx_standard, recipe.tools) == expected


def test_a_placeholder_that_would_download_its_wheel_is_refused(tmp_path):
    with pytest.raises(Refusal, match="placeholder"):
        inspect(project(tmp_path, {"pyproject.toml": '[build-system]\nbuild-backend = "wheel_stub.buildapi"'}), "it")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "files",
    [
        {
            "pyproject.toml": '[project]\r\nname = "My_Lib"\nversion = "1.0"\ndependencies = ["a>=1"]\n'
            'optional-dependencies.x = ["b"]'
        },
        {"setup.py": "setup(name='My_Lib', version='1.0', install_requires=['a>=1'], extras_require={'x': ['b']})"},
        {
            "setup.cfg": "[metadata]\nname = My_Lib\nversion = 1.0\n[options]\ninstall_requires =\n a>=1\n"
            "[options.extras_require]\nx = b"
        },
        {"PKG-INFO": "Name: My_Lib\r\nVersion: 1.0\r\n", "my_lib.egg-info/requires.txt": "a>=1\n\n[x]\nb\n"},
    ],
)
def test_each_kind_of_file_gives_the_same_metadata(tmp_path, files, encoding):
    expected = metadata.Metadata("my-lib", "1.0", ("a>=1", 'b; extra == "x"'))
    assert metadata.of_folder(project(tmp_path, files, encoding)) == expected


@pytest.mark.parametrize("script", ["setup(name='a', install_requires=read())", "setup(**facts)", "print 'Python 2'"])
def test_requirements_that_are_computed_are_left_to_the_build(tmp_path, script):
    assert metadata.of_folder(project(tmp_path, {"setup.py": script})).requires is None


def test_a_folders_hash_follows_its_source_and_not_what_tools_write(tmp_path):
    before = trees.digest(trees.hashes(project(tmp_path, {"setup.py": "", "a/kernel.cu": "one"})))
    written = ["build/a.o", "a/_C.so", "a.egg-info/x", ".git/HEAD", "conda-lock.yml", "env/conda-meta/x", "env/bin/y"]
    assert trees.digest(trees.hashes(project(tmp_path, dict.fromkeys(written, "x")))) == before
    assert trees.digest(trees.hashes(project(tmp_path, {"a/kernel.cu": "two"}))) != before


def test_an_archive_is_unpacked_only_inside_its_folder_and_within_the_limit(tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("../outside"), io.BytesIO())
    with pytest.raises(Refusal, match=r"Cannot unpack a\.tar\.gz"):
        trees.unpack(tmp_path / "a.tar.gz", tmp_path / "into")
    assert not (tmp_path / "outside").exists()
    monkeypatch.setattr(trees, "MAX_FILES", 0)
    with pytest.raises(Refusal, match="more than the limit"):
        trees.unpack(make_wheel(tmp_path, "a", "1.0"), tmp_path / "into")


def test_a_wheel_of_old_setuptools_becomes_an_editable_one(tmp_path):
    folder = project(tmp_path / "work", {"src/a/__init__.py": "", "src/a.egg-info/PKG-INFO": ""})
    wheel = make_wheel(tmp_path, "a", "1.0", files={"a/__init__.py": "", "a/_C.so": "binary"})
    with zipfile.ZipFile(wheel_files.as_editable(wheel, folder)) as archive:
        assert archive.read("__editable__.a.pth").decode().strip() == str(folder / "src")
        recorded = [line.split(",")[0] for line in archive.read("a-1.0.dist-info/RECORD").decode().splitlines()]
        assert recorded == archive.namelist() and "a/__init__.py" not in recorded
    assert (folder / "src/a/_C.so").read_text() == "binary"


@pytest.mark.parametrize(
    "text",
    ["./a", "-e ./a[x,y]", '-e "./a b"', "./a ; python_version > '3'", "lib>=1 -C k=v", "lib --no-binary lib",
     "git+https://ann:s3cret@example.org/a.git@v1#subdirectory=py", "lib @ https://example.org/main.zip"],
)  # fmt: skip
def test_an_entry_can_be_typed_again_from_any_folder(tmp_path, monkeypatch, text):
    monkeypatch.chdir(project(tmp_path, {"a/setup.py": "", "a b/setup.py": ""}))
    entry = typed_entry(text)
    monkeypatch.chdir(tmp_path / "a")
    again = typed_entry(as_typed(entry))
    assert entry.source and (again.source, as_typed(again)) == (entry.source, as_typed(entry))
    assert "s3cret" not in f"{entry} {as_typed(entry)}"


@pytest.mark.parametrize("seed", range(20))
def test_the_architectures_of_a_build_serve_every_card_that_its_row_does(seed):
    choose = random.Random(seed)
    name = choose.choice([name for name, row in _packages().items() if row.architectures])
    offered = Code.parse(_packages()[name].architectures)
    known = [Capability(*divmod(number, 10)) for number in (75, 80, 86, 89, 90, 100, 103, 120, 121)]
    cards = [card for card in choose.sample(known, 3) if offered.support(card) == "native"]
    chosen = variables.architectures(Package(name, "0", "pip", ""), cards)
    assert set(chosen) <= set(offered.sass)
    assert all(Code(tuple(chosen)).support(card) == "native" for card in cards)


@pytest.mark.parametrize(
    ("cuda", "card", "expected"),
    [
        ("12.6", "8.6", "12.6"),
        ("12.5", "8.6", "12.4"),
        ("12.1", "8.6", "12.4"),
        ("12.6", "12.0", "12.9"),
        ("11.8", "8.6", None),
    ],
)
def test_the_nearest_nvcc_is_of_the_same_major_version_and_knows_the_card(cuda, card, expected):
    assert toolchain.nearest_nvcc(["13.0", "12.9", "12.6", "12.4"], cuda, [Capability.parse(card)]) == expected


def test_jobs_are_bounded_by_memory_and_cores():
    assert [variables.job_count(10, free, 16) for free in (5, 35, 900, None)] == [1, 3, 16, 4]


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are shell scripts")
def test_a_systems_compilers_are_found_only_in_a_version_that_suits(tmp_path, monkeypatch):
    vswhere = "Microsoft Visual Studio/Installer/vswhere.exe"
    answer = json.dumps([{"installationPath": str(tmp_path)}])
    scripts = {
        "bin/nvcc": "echo release 10.1, V10.1.243",
        vswhere: f"case \"$*\" in *16,18*) echo [];; *) echo '{answer}';; esac",
    }
    project(
        tmp_path,
        {"VC/Auxiliary/Build/vcvars64.bat": ""} | {name: f"#!/bin/sh\n{text}" for name, text in scripts.items()},
    )
    for name in scripts:
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setenv("PROGRAMFILES(X86)", str(tmp_path))
    assert toolchain.system_nvcc("10.1", [Capability(6, 1)]) == tmp_path / "bin/nvcc"
    assert toolchain.system_nvcc("9.2", [Capability(6, 1)]) is None
    assert msvc.find("ops", "13.2").name == "vcvars64.bat"
    with pytest.raises(Refusal, match="winget install") as refused:
        msvc.find("ops", "12.6")
    assert refused.value.cause is Cause.MISSING_COMPILER
