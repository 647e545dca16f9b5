"""Where a project's packages come from. The main index's einops 0.8.0 must not stand in for the project's."""

import hashlib
import json
import re

import msgspec
import pytest

from conda_gpu import lockfile
from conda_gpu.catalogue.frameworks import frameworks
from conda_gpu.errors import Cause, Refusal
from conda_gpu.machine import choose_machines
from conda_gpu.model import Origin
from conda_gpu.projects.inputs import read_inputs
from conda_gpu.wheels import Target
from conda_gpu.workflows.sources import planner_for
from support.channel import Channel
from support.wheel_index import make_sdist, make_wheel, serve
from support.workflows import inputs, options

PROJECT = '[project]\nname = "paper"\ndependencies = ["einops"]\n'
UV_INDEX = '[[tool.uv.index]]\nname = "own"\nurl = "URL"\n'
UV_TIE = f'{UV_INDEX}explicit = true\n[tool.uv.sources]\neinops = {{index = "own"}}\n'
POETRY_SOURCE = '[[tool.poetry.source]]\nname = "own"\nurl = "URL"\n'
PDM_SOURCE = '[[tool.pdm.source]]\nname = "own"\nurl = "URL"\n'
PIXI = "[tool.pixi.workspace]\nchannels = []\n"
TIES = {
    "uv": PROJECT + UV_TIE,
    "uv list": f"{PROJECT}{UV_INDEX}explicit = true\n"
    """[tool.uv.sources]\neinops = [{index = "own", marker = "sys_platform == 'linux'"}]""",
    "poetry": '[tool.poetry.dependencies]\neinops = {version = "*", source = "own"}\n'
    f'{POETRY_SOURCE}priority = "explicit"',
    "poetry 2": f'{PROJECT}[tool.poetry.dependencies]\neinops = {{source = "OWN"}}\n'
    f'{POETRY_SOURCE}priority = "explicit"',
    "pdm": f'{PROJECT}{PDM_SOURCE}include_packages = ["ein*"]\nexclude_packages = ["*"]',
    "pixi": f'{PIXI}[tool.pixi.pypi-dependencies]\neinops = {{version = "*", index = "URL"}}',
}
PREFERRED = {
    "uv index": PROJECT + UV_INDEX,
    "uv default": f"{PROJECT}{UV_INDEX}default = true",
    "uv index-url": f'{PROJECT}[tool.uv]\nindex-url = "URL"',
    "uv extra-index-url": f'{PROJECT}[tool.uv.pip]\nextra-index-url = ["URL"]',
    "poetry primary": PROJECT + POETRY_SOURCE,
    "pdm default": PROJECT + PDM_SOURCE.replace("own", "pypi"),
    "pixi extra": f'{PROJECT}{PIXI}[tool.pixi.pypi-options]\nextra-index-urls = ["URL"]',
    "hatch": f'{PROJECT}[tool.hatch.envs.default.env-vars]\nPIP_INDEX_URL = "URL"',
    "conda-lock": "dependencies: [pip: [einops]]\npip-repositories: [URL]",
}


@pytest.fixture
def own(tmp_path):
    make_wheel(tmp_path / "own", "einops", "0.7.0")
    with serve(tmp_path / "own") as index:
        yield index


@pytest.fixture
def plan(planner, tmp_path, own):
    def plan(text, specs="", platform="linux-64", gpu="RTX 3060", cpu=False):
        (tmp_path / "project").write_text(re.sub(r"\bURL\b", own.url, text))
        request = read_inputs(Origin((str(tmp_path / "project"),), (), tuple(specs.split()), ()), cpu=cpu)
        machines = choose_machines(files=[], gpus=[gpu], driver=None, platform=platform, glibc=None)
        with planner_for(request, options()) as own_planner:
            return own_planner.plan(request, machines)

    return plan


@pytest.fixture
def vendor(planner, world):
    pytorch = frameworks()["pytorch"]
    official = pytorch.vendor_index
    with serve(world / "vendor") as index:
        msgspec.structs.force_setattr(pytorch, "vendor_index", index.url)
        yield index.url.rstrip("/")
    msgspec.structs.force_setattr(pytorch, "vendor_index", official)


def refusal(plan, *arguments, **options):
    with pytest.raises(Refusal) as caught:
        plan(*arguments, **options)
    return caught.value


def versions(plan):
    return {package.name: package.version for package in plan.lock.packages}


@pytest.mark.parametrize("text", (TIES | PREFERRED).values(), ids=TIES | PREFERRED)
def test_the_projects_index_wins_over_a_newer_public_package(plan, text):
    assert versions(plan(text))["einops"] == "0.7.0"


@pytest.mark.parametrize("text", TIES.values(), ids=TIES)
def test_a_tied_package_that_its_index_lacks_is_refused(plan, tmp_path, text):
    next((tmp_path / "own").glob("*.whl")).unlink()
    assert "the index that it is tied to does not have" in refusal(plan, text).message


@pytest.mark.parametrize("text", [TIES["uv"], PREFERRED["uv index"], "--extra-index-url URL\neinops", "-f URL\neinops"])
def test_an_index_that_fails_stops_the_plan_and_its_line_is_named(plan, own, text):
    own.quirks.credentials = ("ann", "s3cret")
    refused = refusal(plan, text)
    assert refused.cause is Cause.DOWNLOAD_FAILED
    assert "project, line" in refused.alternatives[0].note


def test_an_explicit_index_supplies_nothing_else_and_a_marker_limits_a_tie(plan, tmp_path):
    make_wheel(tmp_path / "own", "tqdm", "99")
    text = TIES["uv list"].replace('["einops"]', '["einops", "tqdm"]')
    assert versions(plan(text)).items() >= {"einops": "0.7.0", "tqdm": "4.50.2"}.items()
    assert versions(plan(text, platform="win-64"))["einops"] == "0.8.0"


def test_a_supplemental_source_supplies_only_what_the_others_lack(plan, tmp_path):
    make_wheel(tmp_path / "own", "tqdm", "99")
    make_wheel(tmp_path / "own", "private", "1.0")
    made = plan(f'[tool.poetry.dependencies]\ntqdm = "*"\nprivate = "*"\n{POETRY_SOURCE}priority = "supplemental"')
    assert versions(made).items() >= {"tqdm": "4.50.2", "private": "1.0"}.items()


def test_a_tied_package_is_taken_with_its_label_or_as_source_and_never_from_conda(plan, own, tmp_path):
    make_wheel(tmp_path / "own", "einops", "0.7.1+lab")
    make_sdist(tmp_path / "own", "tqdm", "4.66")
    assert versions(plan(TIES["uv"]))["einops"] == "0.7.1+lab"
    made = plan(TIES["uv"].replace("einops", "tqdm"))
    assert [package.url.startswith(own.origin) for package in made.lock.sources] == [True]

    make_wheel(tmp_path / "own", "numpy", "2.5.0")
    text = f'{TIES["uv"].replace("einops", "numpy")}{PIXI}[tool.pixi.dependencies]\npandas = "*"'
    assert "needs conda's, for conda's pandas" in refusal(plan, text).message


def test_a_tied_indexs_credentials_are_used_and_stay_out_of_the_lock(plan, own):
    own.quirks.credentials = ("ann", "s3cret")
    made = plan(TIES["uv"].replace("URL", own.url.replace("//", "//ann:s3cret@")))
    assert versions(made)["einops"] == "0.7.0"
    assert "s3cret" not in f"{made}{lockfile.dumps([made.lock])}"


def test_a_local_projects_ties_hold_too(plan, own, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "pyproject.toml").write_text(TIES["uv"].replace("URL", own.url))
    assert versions(plan("-e ./lib"))["einops"] == "0.7.0"
    (tmp_path / "lib" / "pyproject.toml").write_text(PROJECT)
    assert versions(plan(f'[project]\ndependencies = ["lib @ ./lib"]\n{UV_INDEX}'))["einops"] == "0.7.0"


@pytest.mark.parametrize("text", [TIES["uv"], "--index-url URL\neinops"])
def test_a_later_change_keeps_the_projects_file_of_a_package(plan, tmp_path, text):
    wheel = make_wheel(tmp_path / "own", "einops", "0.8.0", files={"einops.py": "patched = True"})
    (lock,) = lockfile.loads(lockfile.dumps([plan(text).lock]), "lock")
    with planner_for(inputs(["tqdm"]), options(), [lock], changes_environment=True) as later:
        index = later.index
        index.remember(lock.managed_by("pip"))
        file = index.best_file("einops", "0.8.0", Target("linux-64", lock.python))
    assert file.sha256 == hashlib.sha256(wheel.read_bytes()).hexdigest()


def test_a_later_change_cannot_move_a_tied_package_to_the_public_index_unless_that_is_named(plan, index):
    lock = plan(TIES["uv"]).lock
    for typed, expected in ((None, ["0.7.0"]), (index.url, ["0.8.0", "0.7.0"])):
        with planner_for(inputs(pip=["einops"]), options(index_url=typed), [lock], changes_environment=True) as later:
            opened = later.index
            opened.remember(lock.managed_by("pip"))
            assert list(map(str, opened.versions("einops"))) == expected


TORCH = '[project]\nname = "paper"\ndependencies = ["torch", "torchvision"]\n'
UV_TORCH = f"""{TORCH}
[tool.uv.sources]
torch = [
  {{ index = "cpu", marker = "sys_platform != 'linux'" }},
  {{ index = "cuda", marker = "sys_platform == 'linux'" }},
]
[[tool.uv.index]]
name = "cpu"
url = "VENDOR/cpu"
explicit = true
[[tool.uv.index]]
name = "cuda"
url = "VENDOR/cu126"
explicit = true
"""
POETRY_TORCH = """
[tool.poetry.dependencies]
torch = { version = "^2.8", source = "cuda" }
torchvision = { version = "*", source = "cuda" }
[[tool.poetry.source]]
name = "cuda"
url = "VENDOR/cu126"
priority = "supplemental"
"""


@pytest.mark.parametrize("text", [UV_TORCH, POETRY_TORCH], ids=["uv", "poetry"])
def test_pytorchs_own_index_gives_its_build(plan, vendor, text):
    made = plan(text.replace("VENDOR", vendor))
    assert versions(made).items() >= {"torch": "2.14.0+cu126", "torchvision": "0.29.0+cu126"}.items()
    # The main index has a build for this card, and the vendor's has none.
    refused = refusal(plan, text.replace("VENDOR", vendor), gpu="RTX 5090")
    freed = plan(text.replace("VENDOR", vendor), " ".join(refused.alternatives[0].specs), gpu="RTX 5090")
    assert freed.lock.stacks[0].kernels == "native"


def test_the_vendors_cpu_folder_gives_its_gpu_build_aloud(plan, vendor):
    made = plan(UV_TORCH.replace("VENDOR", vendor), platform="win-64")
    assert "+cu" in versions(made)["torch"]
    assert any("ask for a CPU build" in warning for warning in made.warnings)


def test_a_framework_on_a_private_index_stays_there_whatever_version_is_typed(plan, own, tmp_path):
    runtime = ["nvidia-cuda-runtime-cu12==12.8.90", "nvidia-cudnn-cu12==9.10.2.21"]
    make_wheel(tmp_path / "own", "torch", "2.8.0", requires=runtime, tag="py3-none-manylinux2014_x86_64")
    text = TIES["uv"].replace("einops", "torch")
    for specs in ("", "pytorch=2.8"):
        assert next(p.url for p in plan(text, specs).lock.packages if p.name == "torch").startswith(own.origin)
    assert refusal(plan, text, "pytorch=2.10").cause is Cause.NOT_IN_CHANNELS


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ('[tool.uv]\nconstraint-dependencies = ["absl-py<2", "tqdm"]', {"absl-py": "1.0.0", "einops": "0.7.0"}),
        ('[tool.uv]\noverride-dependencies = ["einops>=0.8"]', {"absl-py": "2.3.0", "einops": "0.8.0"}),
        ('[tool.pdm.resolution.overrides]\neinops = "0.8.0"', {"absl-py": "2.3.0", "einops": "0.8.0"}),
        ("[tool.uv]\noverride-dependencies = [\"einops; sys_platform == 'never'\"]", {"absl-py": "2.3.0"}),
        ('[tool.uv]\nexclude-dependencies = ["absl_py"]', {"einops": "0.7.0"}),
    ],
)
def test_constraints_and_overrides_reach_a_wheels_dependencies(plan, tmp_path, settings, expected):
    make_wheel(tmp_path / "own", "strict", "1.0", requires=["einops<0.8", "absl-py"])
    text = f'[project]\ndependencies = ["strict"]\n{settings}\n[tool.uv.pip]\nfind-links = ["own"]'
    wheels = {package.name: package.version for package in plan(text).lock.managed_by("pip")}
    assert wheels == {"strict": "1.0", **expected}


def test_constraints_are_kept_for_what_pip_installs_later(plan, tmp_path):
    (tmp_path / "limits").write_text("einops<0.8")
    made = plan("-c limits\nhg+https://example.org/a#egg=a")
    assert lockfile.loads(lockfile.dumps([made.lock]), "lock")[0].constraints == ("einops<0.8",)


def test_only_binary_builds_nothing(plan):
    assert plan("docopt").lock.sources
    assert refusal(plan, "--only-binary :all:\ndocopt").cause is Cause.NOT_IN_CHANNELS


def test_an_archives_hash_is_checked(plan, tmp_path):
    archive = make_sdist(tmp_path, "mine", "1.0")
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    assert plan(f"./{archive.name} --hash=sha256:{digest}").lock.sources
    assert "none of the hashes" in refusal(plan, f"./{archive.name} --hash=sha256:{'0' * 64}").message
    with serve(tmp_path) as served:
        line = f"{served.origin}/files/{archive.name} --hash=sha256:"
        assert plan(line + digest).lock.sources[0].sha256 == digest
        assert "does not match its sha256" in refusal(plan, line + "0" * 64).message


def test_the_indexs_wheel_does_not_stand_in_for_one_that_is_missing_or_for_another_system(plan, tmp_path):
    assert "there is no" in refusal(plan, "einops @ ./einops-0.8.0-py3-none-any.whl").message
    wheel = make_wheel(tmp_path, "einops", "0.8.0", tag="py3-none-win_amd64")
    assert "is not for linux-64" in refusal(plan, f"./{wheel.name}").message


@pytest.fixture
def lab(tmp_path):
    channel = Channel(tmp_path / "lab")
    for version in ("1.0", "2.0"):
        channel.add("tqdm", version, "lab_0", depends=["python", "numpy"])
    return channel.index()


def test_a_conda_packages_address_gives_that_file_and_its_dependencies(plan, lab):
    filename = "tqdm-1.0-lab_0.tar.bz2"
    address, digest = f"{lab.url}/linux-64/{filename}", lab.records["linux-64"][filename]["sha256"]
    for line in (address, f"{address}#{digest}", f"lab/linux-64/{filename}"):
        made = plan(json.dumps({"dependencies": [line]}))
        assert address in [package.url for package in made.lock.packages]
        assert "numpy" in versions(made)
        assert made.lock.request.specs == ("tqdm==1.0=lab_0",)
    for line in (f"{address}#{'0' * 64}", address.replace("lab_0", "other_0")):
        assert "line 1: Cannot read the package" in refusal(plan, json.dumps({"dependencies": [line]})).message
    assert refusal(plan, json.dumps({"dependencies": [address]}), platform="win-64").cause is Cause.WRONG_PLATFORM


def test_a_frameworks_address_is_fitted_to_the_card_like_any_build(plan, world):
    address = (world / "channel/linux-64/pytorch-2.10.0-cuda129_mkl_0.tar.bz2").as_uri()
    lock = plan(json.dumps({"dependencies": [address]})).lock
    assert (lock.stacks[0].cuda, address in [package.url for package in lock.packages]) == ("12.9", True)
    on_cpu = address.replace("2.10.0-cuda129", "2.14.0-cpu")
    assert refusal(plan, json.dumps({"dependencies": [on_cpu]})).alternatives


def test_a_package_stays_on_its_channel_when_its_build_gives_way(plan, lab):
    text = json.dumps({"dependencies": [f"{lab.url}::tqdm=*=gone_0"]})
    assert versions(plan(text))["tqdm"] == "2.0"
    export = ["python=3.12.8=a_0", "numpy=2.2.6=a_0", "pip=25.0=a_0", f"{lab.url}/win-64::tqdm=4.66=a_0"]
    assert versions(plan(json.dumps({"dependencies": export})))["tqdm"] == "2.0"


def test_a_build_of_python_or_of_a_companion_is_not_let_go_in_silence(plan):
    made = plan("dependencies: ['python=3.12=*_cp312t', pytorch, torchvision=*=cpu_9]")
    assert any("another build" in each and "python" in each for each in made.warnings)
    assert any("goes with the framework's: torchvision" in each for each in made.warnings)
