"""Plans from project files."""

import hashlib
import re
from dataclasses import replace

import pytest

from conda_gpu import lockfile
from conda_gpu.builder.reader import SourceReader
from conda_gpu.conda_api import settings
from conda_gpu.errors import Cause, Refusal
from conda_gpu.machine import choose_machines
from conda_gpu.model import Origin
from conda_gpu.projects import indexes
from conda_gpu.projects.inputs import read_inputs
from conda_gpu.wheels import WheelIndex, pip_settings
from conda_gpu.workflows.source_planning import SourcePlanner
from support.wheel_index import make_wheel, serve

EXPORT = """\
dependencies:
  - _tflow_select=2.1.0=gpu
  - cudatoolkit=10.0.130=0
  - cudnn=7.6.4=cuda10.0_0
  - mkl=2020.2=256
  - numpy=1.19.5=py37hadc3359_0
  - only-at-anaconda=1.0=py37_0
  - python=3.7.9=h60c2a47_0
  - tensorflow=1.15.5=gpu_py37hc3743a6_0
  - tensorflow-gpu=1.15.5=h0d30ee6_0
  - tqdm=4.50.2=py_0
  - vc=14.1=h0510ff6_4
"""


@pytest.fixture
def plan(planner, tmp_path):
    def plan(text, specs="", gpu="RTX 3060", cpu=False, nvcc=False, shown=None, **changes):
        (tmp_path / "project").write_text(text)
        request = read_inputs(Origin((str(tmp_path / "project"),), (), tuple(specs.split()), (), nvcc), cpu=cpu)
        machines = choose_machines(files=[], gpus=[gpu], driver=None, platform="linux-64", glibc=None)
        with (
            WheelIndex(replace(pip_settings(), **changes), settings.session_for, settings.cache_dir()) as own,
            indexes.with_project_indexes(request.project, own, has_index_option=False, show=shown or print) as index,
        ):
            return SourcePlanner(index, reader=SourceReader(index, print)).plan(request, machines)

    return plan


def refusal(plan, *arguments, **options):
    with pytest.raises(Refusal) as caught:
        plan(*arguments, **options)
    return caught.value


def versions(plan):
    return {package.name: package.version for package in plan.lock.packages}


def warns(plan, pattern):
    return any(re.search(pattern, warning) for warning in plan.warnings)


def test_python_cuda_and_caps_are_derived(plan):
    made = plan("tensorflow==1.15.5\nkeras==2.2.4\n", gpu="GTX 1080")
    expected = {"tensorflow-gpu": "1.15.5", "keras": "2.2.4", "python": "3.7.8", "protobuf": "3.20.3"}
    assert versions(made).items() >= expected.items()
    assert made.lock.stacks[0].cuda == "10.0"


def test_unpinned_wheels_are_of_the_frameworks_time_and_pinned_ones_choose_python(plan):
    found = versions(plan("tensorflow==2.8.0\nabsl-py\npillow==6.2.0\n"))
    assert (found["absl-py"], found["python"]) == ("1.0.0", "3.7.8")


def test_a_framework_that_cannot_run_is_refused_with_a_spec_that_overrides_the_file(plan):
    text = "dependencies: [python=3.6, tensorflow-gpu=1.15.5, keras=2.2.4, cudatoolkit=10.0, numpy=1.18.5]"
    refused = refusal(plan, text)
    assert (refused.cause, refused.alternatives[0].specs) == (Cause.CARD_TOO_NEW, ("tensorflow=2.4",))
    made = plan(text, "tensorflow=2.4")
    assert versions(made).items() >= {"tensorflow": "2.4.4", "keras": "2.4.3", "numpy": "1.19.5"}.items()
    assert warns(made, r"numpy=1\.18\.5 \(now 1\.19\.5\)")


def test_a_pinned_companion_settles_the_framework_and_the_nearest_alternative(plan):
    refused = refusal(plan, "tensorflow\nkeras==2.2.4\n")
    assert refused.alternatives[0].specs == ("tensorflow=2.4",)


def test_a_pin_that_a_person_wrote_is_not_moved_unasked(plan):
    refused = refusal(plan, "tensorflow==2.13.1\nnumpy==1.19.5\n")
    assert refused.cause in (Cause.CONFLICT, Cause.NOT_IN_CHANNELS)
    assert "line 2" in refused.message
    assert "line 1" in refusal(plan, "einops==99\ntensorflow").message


def test_another_systems_export_keeps_its_versions_and_says_what_it_lost(plan):
    made = plan(EXPORT, gpu="GTX 1080")
    found = versions(made)
    assert found.items() >= {"tensorflow-gpu": "1.15.5", "tqdm": "4.50.2", "cudatoolkit": "10.0.130"}.items()
    assert found["numpy"] == "1.18.5"
    for pattern in (
        "for Windows.*vc=14.1",
        "Left out.*mkl",
        "Left out.*only-at-anaconda",
        "wheels.*tqdm",
        "cudnn=7.6.4",
    ):
        assert warns(made, pattern), made.warnings


def test_a_freeze_gets_the_runtime_and_the_variant_that_fit(plan):
    text = "torch==2.8.0+cu118\ntorchvision==0.23.0+cu118\nnvidia-cudnn-cu11==9.1.0.70\npywin32==306\n"
    made = plan(text + "einops @ file:///croot/einops_1/work\n")
    assert versions(made).items() >= {"torch": "2.8.0", "torchvision": "0.23.0", "einops": "0.8.0"}.items()
    assert warns(made, r"another build.*torch==2\.8\.0\+cu118")


def test_only_the_frameworks_that_an_author_ran_on_the_gpu_must_fit(plan):
    made = plan("tensorflow==2.13.1\njax==0.12.0\neinops @ file:///croot/einops_1/work\nxgboost=3.0\n")
    assert [stack.name for stack in made.lock.stacks] == ["tensorflow"]
    assert warns(made, "CPU builds: jax") and warns(made, "xgboost may be a CPU build")


def test_a_cpu_build_in_a_file_is_replaced_aloud_unless_the_cpu_is_asked_for(plan):
    made = plan("dependencies: [pytorch, cpuonly]")
    assert made.lock.stacks[0].kernels == "native"
    assert warns(made, "CPU build.*cpuonly")
    assert plan("dependencies: [pytorch, cpuonly, cudatoolkit=11.8]", cpu=True).lock.stacks[0].kernels == "none"


def test_markers_and_constraints_choose_the_framework(plan, tmp_path):
    text = "tensorflow==2.8.0 ; python_version < '3.9'\ntensorflow-macos==2.13.1 ; sys_platform == 'darwin'\n"
    assert versions(plan(text)).items() >= {"tensorflow": "2.8.0", "python": "3.8.8"}.items()
    (tmp_path / "limits").write_text("tensorflow<2.11\nprotobuf<3.20\n")
    assert versions(plan("-c limits\ntensorflow")).items() >= {"tensorflow": "2.10.1", "protobuf": "3.19.6"}.items()


def test_a_file_with_no_framework_gets_none_and_a_warning(plan):
    made = plan("einops")
    assert made.lock.stacks == ()
    assert warns(made, "name no framework")


def test_what_only_pip_can_fetch_is_left_to_it_and_secrets_stay_out_of_the_lock(plan):
    made = plan("""
dependencies:
  - tensorflow=2.8
  - pip: [needs-docopt, "hg+https://ann:s3cret@example.org/a#egg=a", "svn+https://example.org/b?token=s3cret"]
variables: {SEED: 1, HF_TOKEN: s3cret, CUDA_VISIBLE_DEVICES: -1, PROMPT: "'; touch x #"}
""")
    sources = ["hg+https://example.org/a#egg=a", "svn+https://example.org/b"]
    assert list(map(str, made.lock.deferred)) == sources
    assert [package.name for package in made.lock.sources] == ["docopt"]
    assert [each.name for each in made.lock.variables] == ["SEED", "HF_TOKEN", "CUDA_VISIBLE_DEVICES"]
    assert warns(made, "not reproducible") and warns(made, "hides every card") and warns(made, "PROMPT is not set")
    assert "s3cret" not in lockfile.dumps([made.lock]) + repr(made)


def test_a_files_index_is_shown_before_it_is_asked(plan, tmp_path):
    make_wheel(tmp_path / "own", "private", "1.0")
    with serve(tmp_path / "own", credentials=("ann", "s3cret")) as own:
        shown = []
        text = f"--extra-index-url {own.url.replace('//', '//ann:s3cret@')}\nprivate"
        made = plan(text, shown=lambda line: shown.append((line, len(own.requests))))
    assert own.url in shown[0][0] and shown[0][1] == 0
    assert versions(made)["private"] == "1.0"
    assert "s3cret" not in f"{shown}{made}{lockfile.dumps([made.lock])}"


def test_a_wheels_address_and_hashes_are_kept_to(plan, tmp_path):
    wheel = make_wheel(tmp_path, "einops", "0.8.0", tag="cp39-cp39-linux_x86_64")
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    made = plan(f"./{wheel.name} --hash=sha256:{digest}\ntensorflow==2.8.0")
    assert versions(made)["python"] == "3.9.8"
    assert wheel.as_uri() in [package.url for package in made.lock.packages]
    assert "line 1: einops-0.8.0-py3" in refusal(plan, f"einops==0.8.0 --hash=sha256:{digest}").message


def test_nvcc_matches_the_runtime_and_needs_cuda_12(plan):
    found = versions(plan("tensorflow", nvcc=True))
    assert (found["cuda-nvcc"], found["gxx"]) == (f"{found['cuda-version']}.1", "14.3.0")
    refused = refusal(plan, "tensorflow==2.14.0", nvcc=True)
    assert "needs CUDA 12" in refused.message
    assert refused.alternatives[0].specs == ("tensorflow=2.16",)
