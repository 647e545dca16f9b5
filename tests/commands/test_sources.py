"""Sources are planned without running them, built for the planned cards, judged, cached and locked."""

import json
import re
import shutil
from dataclasses import replace

import pytest

from conda_gpu import lockfile
from conda_gpu.model import Deferred
from support.channel import Channel
from support.sources import Projects, binary_for, commit
from support.wheel_index import make_wheel, serve
from support.world import INSTALLABLE, PYTHON, SITE

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
CUDA = "ext_modules = [CUDAExtension()]"
ON_TENSORFLOW = f"import tensorflow\n{CUDA}"
RTX_3060 = ("--gpu", "RTX 3060", "--driver", "570.86.10")


@pytest.fixture(scope="module")
def compilers(tmp_path_factory):
    channel = Channel(tmp_path_factory.mktemp("compilers"))
    for cuda in ("12.6", "12.9", "13.0"):
        files = {"bin/nvcc": "#!/bin/sh\n", "targets/x86_64-linux/include/cuda.h": ""}
        channel.add("cuda-nvcc", f"{cuda}.2", depends=[f"cuda-version {cuda}.*"], files=files)
    channel.add("gxx", "14.3.0", files={"bin/g++": "#!/bin/sh\n", "bin/gcc": "#!/bin/sh\n"})
    return channel.index().url


@pytest.fixture
def projects(conda, compilers):
    conda.configure(channels=[compilers, conda.channel])
    return Projects(conda.home)


def install(conda, *arguments, **variables):
    return conda("gpu-install", "-n", "dl", "--no-check", "-y", "--json", *arguments, **variables)


def lock_of(path):
    path = path if path.is_file() else path / lockfile.LOCK_PATH
    return lockfile.loads(path.read_text(), str(path))[0]


def succeeded(done):
    assert done.status == 0, done
    return done.json


def test_a_cuda_source_gets_condas_nvcc_and_the_cards_and_is_built_once(conda, projects):
    projects.write("saxpy", requires=["einops"], setup=CUDA)
    dry = succeeded(conda.create("--pip", "./saxpy", "--dry-run"))
    assert {"saxpy", "einops"} <= {each["name"] for each in dry["packages"]}
    assert (dry["frameworks"], projects.builds()) == ([], [])

    made = succeeded(conda.create("--pip", "./saxpy", "--gpu", "T4", CUDA_HOME="/usr/local/cuda"))
    assert [(each["kernels"], each["evidence"]) for each in made["gpu_packages"]] == [("native", "binary")]
    variables = projects.builds()[0]["variables"]
    assert (variables["TORCH_CUDA_ARCH_LIST"], variables["CUDAARCHS"]) == ("7.5;8.6", "75-real;86-real")
    assert variables["CUDACXX"] == f"{variables['CUDA_HOME']}/bin/nvcc" and str(conda.cache) in variables["CUDA_HOME"]
    assert variables["PATH"].startswith(f"{variables['CUDA_HOME']}/bin:") and int(variables["MAX_JOBS"]) >= 1
    assert "cuda-nvcc" not in conda.versions()
    assert "cuda-nvcc" in [each.name for each in lock_of(conda.envs / "dl").toolchain]
    assert conda.python("dl", "import saxpy, einops; saxpy.VERSION").status == 0

    succeeded(conda.create("--pip", "./saxpy", "--gpu", "T4", name="second"))
    assert len(projects.builds()) == 1
    assert conda.folders() == ["dl", "second"]
    assert [path for path in (conda.cache / "conda-gpu/building-v1").iterdir() if path.is_dir()] == []


def test_pruning_keeps_a_build_only_while_an_environment_has_its_source(cold_conda):
    Projects(cold_conda.home).write("plain")

    def pruned_builds():
        removed = succeeded(cold_conda("gpu-cache", "--prune", "-y", "--json"))["removed"]
        return [each["name"] for each in removed if each["kind"] == "built"]

    succeeded(cold_conda.create("--cpu", "--pip", "./plain"))
    assert pruned_builds() == []
    succeeded(cold_conda("gpu-remove", "-n", "dl", "plain", "--no-check", "-y", "--json"))
    assert (pruned_builds(), cold_conda.python("dl", "from plain import VERSION").status) == (
        ["plain-1.0-py3-none-any.whl"],
        1,
    )


def test_another_card_or_framework_builds_again_and_other_changes_do_not(conda, projects):
    folder = projects.write("ops", setup=ON_TENSORFLOW, imports="tensorflow")
    succeeded(conda.create("tensorflow=2.20", "--pip", "./ops"))
    folder.rename(folder.with_name("away"))
    assert succeeded(install(conda, "tqdm"))["added"] == ["tqdm"]
    assert "is not there" in install(conda, "tensorflow=2.22").json["message"]
    folder.with_name("away").rename(folder)

    assert "ops" in succeeded(install(conda, "tensorflow=2.22"))["added"]
    assert succeeded(install(conda, "--gpu", "RTX 4090"))["added"] == ["ops"]
    assert (conda.envs / "dl" / SITE / "ops/libkernels.so").read_bytes() == binary_for("89")
    assert (len(projects.builds()), (conda.envs / "dl/conda-gpu-kept").exists()) == (3, False)


def test_the_other_commands_keep_a_source(conda, projects):
    projects.write("ops", setup=ON_TENSORFLOW)
    succeeded(conda.create("tensorflow=2.20", "--pip", "./ops"))
    succeeded(conda("gpu-lock", "-n", "dl", "-o", "conda-lock.yml", "--export", "plain", "--json"))
    assert [each.name for each in lock_of(conda.home / "conda-lock.yml").sources] == ["ops"]
    assert str(conda.home / "ops") in (conda.home / "plain/environment-linux-64.yml").read_text()

    projects.write("ops", "2.0", setup=ON_TENSORFLOW)
    succeeded(conda("gpu-update", "-n", "dl", "ops", "--no-check", "-y", "--json"))
    assert conda.python("dl", "import ops; print(ops.VERSION)").out == "2.0\n"
    assert conda("install", "-qy", "-n", "dl", "tqdm").status == 0
    assert [each.version for each in lock_of(conda.envs / "dl").sources] == ["2.0"]
    findings = conda("gpu-doctor", "-n", "dl", *RTX_3060, "--json").json["findings"]
    assert [each for each in findings if each["cause"] == "lock-drift"] == []
    assert "ops" in succeeded(install(conda, "--revision", "0"))["added"]


def test_the_users_variables_and_settings_win_and_are_part_of_the_key(conda, projects):
    projects.write("saxpy", setup=f"{CUDA}\nos.getenv('FAST')\nos.getenv('SAXPY_FORCE_BUILD')")
    request = ("--pip", "./saxpy -C level=2 --config-settings 'flags=-O1 -g'")
    succeeded(conda.create(*request, TORCH_CUDA_ARCH_LIST="7.5;8.6", MAX_JOBS="7"))
    (build,) = projects.builds()
    assert build["settings"] == {"level": "2", "flags": "-O1 -g"}
    found = [build["variables"][name] for name in ("TORCH_CUDA_ARCH_LIST", "MAX_JOBS", "SAXPY_FORCE_BUILD")]
    assert found == ["7.5;8.6", "7", "TRUE"]
    succeeded(conda.create(*request, TORCH_CUDA_ARCH_LIST="7.5;8.6", FAST="1"))
    assert len(projects.builds()) == 2

    refused = conda.create(*request, name="other", TORCH_CUDA_ARCH_LIST="7.5").json
    assert (refused["cause"], conda.folders()) == ("card-too-new", ["dl"])


def test_a_requirements_file_gives_settings_to_a_folder_and_to_a_release(conda, projects):
    projects.write("mine")
    projects.sdist(conda.home / "more", "einops", "0.8.0")
    (conda.home / "r.txt").write_text("./mine --config-settings=a=1\neinops -C b=2\n")
    succeeded(conda.create("--cpu", "-f", "r.txt", PIP_FIND_LINKS=str(conda.home / "more")))
    assert {each["name"]: each["settings"] for each in projects.builds()} == {"mine": {"a": "1"}, "einops": {"b": "2"}}


def test_a_build_that_gives_no_gpu_code_is_refused(conda, projects):
    projects.write("quiet", setup=f"{CUDA}\nos.environ.get('WITH_CUDA')", switch="WITH_CUDA")
    refused = conda.create("--pip", "./quiet").json
    assert (refused["cause"], conda.folders()) == ("cpu-build", [])
    assert "WITH_CUDA" in refused["alternatives"][0]["note"]
    allowed = succeeded(conda.create("--pip", "./quiet", "--allow-unsupported"))
    assert any("no GPU code" in warning for warning in allowed["warnings"])
    assert succeeded(conda.create("--pip", "./quiet", WITH_CUDA="1"))["gpu_packages"][0]["kernels"] == "native"


def test_a_failed_build_names_its_error_and_its_log_and_changes_nothing(conda, projects):
    succeeded(conda.create("tensorflow=2.20"))
    projects.write("broken", setup=CUDA, fails="kernel.cu(3): error: identifier x is undefined\n" + "noise\n" * 99)
    before = conda.contents()
    refused = install(conda, "tqdm", "--pip", "./broken").json
    assert (refused["cause"], conda.contents()) == ("build-failed", before)
    assert "identifier x is undefined" in refused["message"] and "noise" not in refused["message"]
    assert (conda.home / re.search(r"log is (.*)", refused["message"])[1]).read_text().count("noise") == 99


def test_what_only_a_build_reveals_is_solved_for_and_remembered(conda, projects):
    projects.write("model", "2.5", folder="checkout", requires=["einops"], declared=False)
    done = succeeded(conda("gpu-lock", f"python={PYTHON}", "--pip", "./checkout", "--cpu", "--json"))
    assert any("Only a build can tell" in warning for warning in done["warnings"]) and not projects.builds()

    done = conda("gpu-create", "-n", "dl", "--lockfile", "conda-lock.yml", "--cpu", "--no-check", "-y", "--json")
    assert any("Lock again" in warning for warning in succeeded(done)["warnings"])
    assert conda.python("dl", "import model, einops").status == 0
    lock = lock_of(conda.envs / "dl")
    assert [(each.name, each.version, dict(each.dependencies)) for each in lock.sources] == [
        ("model", "2.5", {"einops": "*"})
    ]
    dry = succeeded(conda.create("--pip", "./checkout", "--dry-run"))
    assert ("einops" in [each["name"] for each in dry["packages"]], len(projects.builds())) == (True, 1)


def test_an_editable_build_leaves_its_binary_in_the_folder_only_with_the_install(conda, projects):
    folder = projects.write("saxpy", folder="my work", setup=CUDA)
    succeeded(conda.create("--pip", '-e "./my work"'))
    binary = folder / "saxpy/libkernels.so"
    (folder / "saxpy/later.py").write_text("")
    assert conda.python("dl", "import saxpy.later").status == 0

    assert install(conda, "--gpu", "RTX 4090", "fails-to-link").json["cause"] == "install-failed"
    assert binary.read_bytes() == binary_for("86")
    succeeded(install(conda, "--gpu", "RTX 4090"))
    assert (binary.read_bytes(), len(projects.builds())) == (binary_for("89"), 2)
    frozen = conda.run([str(conda.envs / "dl/bin/python"), "-m", "pip", "list", "-e", "--format=json"])
    assert json.loads(frozen.out)[0]["editable_project_location"] == str(folder)


def test_a_file_that_a_build_writes_costs_no_second_build_and_an_edit_meanwhile_does(conda, projects):
    projects.write("stamped", runs="open('stamped/version.py', 'w').close()")
    projects.write("edited", runs="print('# more', file=open('edited/__init__.py', 'a'))")
    for _ in range(2):
        succeeded(conda.create("--cpu", "--pip", "./stamped", "--pip", "./edited"))
    assert sorted(build["name"] for build in projects.builds()) == ["edited", "edited", "stamped"]


def test_the_default_framework_is_not_downloaded_for_a_source_that_brings_its_own(cold_conda):
    Projects(cold_conda.home).write("model", requires=["torch"], declared=False)
    made = succeeded(cold_conda.create("--pip", "./model"))
    assert [each["name"] for each in made["frameworks"]] == ["pytorch"]
    cached = succeeded(cold_conda("gpu-cache", "--prune", "-y", "--json"))["removed"]
    assert [each for each in cached if "tensorflow" in each["name"]] == []


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_repository_is_locked_at_its_commit(conda, projects):
    projects.write("tool", folder="repository/python")
    first = commit(conda.home / "repository")
    request = (f"python={PYTHON}", "--pip", f"git+{(conda.home / 'repository').as_uri()}#subdirectory=python", "--cpu")
    assert succeeded(conda("gpu-lock", *request, "--json"))["builds"][0]["commit"] == first
    projects.write("tool", "2.0", folder="repository/python")
    second = commit(conda.home / "repository")
    assert succeeded(conda("gpu-lock", "--json"))["builds"][0]["commit"] == first
    succeeded(conda("gpu-lock", *request, "--check", "--json"))

    shutil.rmtree(conda.cache / "conda-gpu/repositories-v1")
    succeeded(conda("gpu-create", "-n", "dl", "--lockfile", "conda-lock.yml", "--cpu", "--no-check", "-y", "--json"))
    assert conda.python("dl", "import tool; print(tool.VERSION)").out == "1.0\n"
    assert succeeded(conda("gpu-lock", "--update", "tool", "--json"))["builds"][0]["commit"] == second


def test_archives_wheels_and_the_indexs_sources_are_taken_and_no_secret_is_kept(conda, projects):
    projects.sdist(conda.home / "index", "deep")
    projects.sdist(conda.home / "index", "deep", "0.9")
    make_wheel(conda.home / "index", "app", "1.0", requires=["deep"])
    projects.sdist(conda.home / "private", "secret", requires=["app"])
    projects.sdist(conda.home, "local")
    make_wheel(conda.home, "einops", "0.1+mine")
    with serve(conda.home / "index") as index, serve(conda.home / "private", credentials=("ann", "s3cret")) as private:
        address = f"{private.origin.replace('//', '//ann:s3cret@')}/files/secret-1.0.tar.gz"
        request = ["--pip", address, "--pip", "local-1.0.tar.gz", "--pip", "einops-0.1+mine-py3-none-any.whl"]
        done = succeeded(conda.create("--cpu", *request, PIP_EXTRA_INDEX_URL=index.url))
        assert [each["name"] for each in done["builds"]] == ["deep", "local", "secret"]
        (conda.home / "einops-0.1+mine-py3-none-any.whl").unlink()
        assert succeeded(install(conda, "tqdm", PIP_EXTRA_INDEX_URL=index.url))["added"] == ["tqdm"]
        # The same address and the same file name now hold other files.
        projects.sdist(conda.home / "private", "secret", "2.0").rename(conda.home / "private/secret-1.0.tar.gz")
        make_wheel(conda.home, "einops", "0.1+mine", files={"einops.py": "__version__ = 'again'"})
        succeeded(install(conda, *request, PIP_EXTRA_INDEX_URL=index.url))
    code = "import secret, local, einops; print(secret.VERSION, local.VERSION, einops.__version__)"
    assert conda.python("dl", code).out == "2.0 1.0 again\n"
    assert b"s3cret" not in b"".join(conda.contents().values()) + json.dumps(done).encode()


def test_a_folder_of_downloads_carries_the_wheel_so_that_nothing_is_compiled(conda, cold_conda, projects):
    folder = projects.write("saxpy", requires=["einops"], declared=False, setup=CUDA)
    succeeded(
        conda("gpu-create", f"python={PYTHON}", "--pip", "./saxpy", *RTX_3060, "--download-only", "stick", "--json")
    )
    shutil.rmtree(folder)
    cold_conda.configure(pkgs_dirs=[str(conda.home / "empty")])
    arguments = (
        "gpu-create",
        "-n",
        "dl",
        "--lockfile",
        "stick/conda-lock.yml",
        "--offline",
        "--no-check",
        "-y",
        "--json",
    )
    assert cold_conda(*arguments, "--gpu", "T4").json["cause"] == "card-too-old"
    succeeded(cold_conda(*arguments, *RTX_3060))
    assert (cold_conda.python("dl", "import saxpy, einops; saxpy.VERSION").status, len(projects.builds())) == (0, 1)


def test_a_package_that_compiles_as_it_runs_finds_the_environments_nvcc(conda, projects):
    make_wheel(conda.home / "more", "gsplat", "1.5.0")
    succeeded(conda.create("tensorflow=2.20", "--pip", "gsplat", PIP_FIND_LINKS=str(conda.home / "more")))
    code = "import gsplat, os, shutil; print(shutil.which('nvcc'), os.environ['CUDA_HOME'], os.environ['CXX'])"
    prefix = conda.envs / "dl"
    found = conda.python("dl", code, CUDA_HOME="/usr/local/cuda", CXX=None)
    assert found.out.split() == [f"{prefix}/bin/nvcc", str(prefix), f"{prefix}/bin/g++"], found
    assert lock_of(prefix).request.specs == (f"python={PYTHON}", "tensorflow=2.20")


def test_a_deferred_requirement_of_an_older_lock_is_still_installed(conda, projects):
    folder = projects.write("old", requires=["einops"])
    succeeded(conda("gpu-lock", f"python={PYTHON}", "--cpu", "--json"))
    path = conda.home / "conda-lock.yml"
    path.write_text(lockfile.dumps([replace(lock_of(path), deferred=(Deferred("old", str(folder)),))], conda.home))
    assert '"format": 4' in path.read_text()
    succeeded(conda("gpu-create", "-n", "dl", "--lockfile", path, "--cpu", "--no-check", "-y", "--json"))
    assert conda.python("dl", "import old, einops; old.VERSION").status == 0


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("./nowhere", "there is no ./nowhere"),
        ("./envs", "has no pyproject.toml or setup.py"),
        ("-e condarc", "-e takes a folder"),
        ("./condarc", "Cannot unpack condarc"),
        ("-r requirements.txt", "is not one requirement"),
        ("einops -C level", "-C KEY=VALUE"),
        ("gone-1.0-py3-none-any.whl", "there is no gone"),
        ("git+file:///nowhere@--upload-pack=x", "does not name a branch"),
    ],
)
def test_a_source_that_cannot_be_read_is_refused_in_plain_words(conda, value, words):
    refused = conda.create("--pip", value).json
    assert (refused["cause"], words in refused["message"]) == ("bad-input", True), refused["message"]
