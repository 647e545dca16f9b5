"""The self-test's verdicts. Its training is replaced by a few lines here; tests/real runs the true one."""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from conda_gpu import lockfile
from conda_gpu.environment import checking
from conda_gpu.environment.layout import SCRIPTS, Layout
from support import standin
from support.real_conda import InProcessConda
from support.world import INSTALLABLE, shared_object

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")


@pytest.fixture(scope="module")
def built(world, index, cache, tmp_path_factory):
    conda = InProcessConda(tmp_path_factory.mktemp("home"), (world / "channel").as_uri(), index.url, cache)
    assert conda.create("--gpu", "Tesla T4").status == 0
    return conda.envs / "dl"


@pytest.fixture
def prefix(built, tmp_path):
    return shutil.copytree(built, tmp_path / "dl", symlinks=True)


@pytest.fixture
def check(prefix, tmp_path, monkeypatch):
    monkeypatch.setattr(checking, "SCRIPTS", shutil.copytree(SCRIPTS, tmp_path / "scripts"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # The script changes faster than its time stamp.
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def run(training="pass", cards=("RTX 3060", "T4"), local=True, more="", free_mib=None, **options):
        script = f"import os, time\ndef cards(): return {list(cards)}\ndef train(card):\n    {training}\n{more}\n"
        (tmp_path / "scripts" / "train_tensorflow.py").write_text(script)
        lock = lockfile.loads((prefix / lockfile.LOCK_PATH).read_text(), "the lock")[0]
        machines = []
        for machine in lock.machines:
            gpus = tuple(replace(gpu, memory_mib=12288, free_mib=free_mib) for gpu in machine.gpus)
            machines.append(replace(machine, local=local, gpus=gpus))
        return checking.check(Layout(prefix, replace(lock, machines=tuple(machines))), **options)

    return run


def causes(verdict):
    return verdict.status, [finding.cause.value for finding in verdict.findings]


def test_passing_takes_training_on_every_card(check):
    verdict = check()
    assert (causes(verdict), verdict.unproven) == (("passed", []), ())
    assert {"loading cudnn_adv", "finding libdevice and ptxas"} <= set(verdict.proven)
    assert causes(check("assert card == 0")) == ("failed", ["gpu-failed"])
    assert causes(check("assert card == 1", cards=["T4", "T4"])) == ("failed", ["gpu-failed"])


@pytest.fixture
def cuda_shows(driver, monkeypatch):
    def show(count, **options):
        for name, value in standin.variables(driver, gpus=[standin.RTX_3060] * count, **options).items():
            monkeypatch.setenv(name, value)

    return show


def test_a_card_that_the_framework_misses_is_a_failure(check, cuda_shows):
    cuda_shows(2)
    assert causes(check(cards=["RTX 3060"])) == ("failed", ["gpu-failed"])
    assert causes(check(cards=[])) == ("failed", ["gpu-failed"])
    cuda_shows(0)
    assert causes(check(cards=[])) == ("failed", ["hidden-gpu"])
    cuda_shows(2, fault="mismatch")
    assert causes(check(cards=[])) == ("failed", ["driver-broken"])


def test_a_card_that_cuda_hides_as_under_mig_is_only_unproven(check, cuda_shows):
    cuda_shows(1)
    verdict = check(cards=["RTX 3060"])
    assert causes(verdict) == ("passed", [])
    assert verdict.unproven == ("using every card (CUDA shows only 1 of the 2)",)


def test_a_card_that_the_framework_finds_too_small_is_only_unproven(check, cuda_shows):
    cuda_shows(2)
    verdict = check(cards=["RTX 3060"], more="def fewest_multiprocessors(sizes): return 29")
    assert (causes(verdict), len(verdict.unproven)) == (("passed", []), 1)
    assert check(cards=["RTX 3060"], more="def fewest_multiprocessors(sizes): return 28").status == "failed"


def test_for_another_machine_it_trains_on_the_cpu_and_says_what_is_unproven(check):
    verdict = check("assert card is None and os.environ['CUDA_VISIBLE_DEVICES'] == '-1'", local=False)
    assert causes(verdict) == ("no-gpu-here", [])
    assert sorted(verdict.unproven) == ["training on the GeForce RTX 3060", "training on the Tesla T4"]


@pytest.mark.parametrize(
    ("training", "expected"),
    [
        ("os.abort()", ("failed", ["gpu-failed"])),
        ("os._exit(0)", ("failed", ["gpu-failed"])),
        ("assert card, 'no kernel image is available'", ("failed", ["card-too-new"])),
        (
            "print('CUDA_ERROR_OUT_OF_MEMORY'); assert card, 'cudnn failed to start'",
            ("inconclusive", ["out-of-memory"]),
        ),
    ],
)
def test_a_crash_or_a_full_card_is_named(check, training, expected):
    assert causes(check(training)) == expected


@pytest.mark.parametrize(
    ("error", "status", "cause", "advice"),
    [
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", "inconclusive", "out-of-memory", "mode"),
        ("failed call to cuDevicePrimaryCtxRetain: CUDA_ERROR_INVALID_DEVICE", "inconclusive", "out-of-memory", "mode"),
        ("cudaGetDeviceCount(). Error 802: system not yet initialized", "failed", "driver-broken", "fabricmanager"),
        ("Error 804: forward compatibility was attempted on non supported HW", "failed", "driver-broken", "Restart"),
        ("Unknown flags in XLA_FLAGS: --xla_gpu_simplify_all", "failed", "misspelt-variable", "XLA_FLAGS"),
        ("Autotuner could not find any supported configs for HLO: %cudnn-conv.1", "failed", "wrong-library", "cuDNN"),
    ],
)
@pytest.mark.parametrize("ending", ["raise RuntimeError({!r})", "print({!r}, flush=True); os.abort()"])
def test_an_error_gets_the_doctors_cause_and_advice(check, ending, error, status, cause, advice):
    verdict = check(ending.format(error), cards=["T4", "RTX 3060"])
    assert (verdict.status, verdict.findings[0].cause.value) == (status, cause)
    assert advice in verdict.findings[0].fix


def test_a_cudnn_that_does_not_start_is_excused_only_on_a_crowded_card(check):
    training = "assert card, 'Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR'"
    assert causes(check(training, free_mib=400)) == ("inconclusive", ["out-of-memory"])
    assert check(training, free_mib=12000).status == "failed"


def test_on_the_cpu_the_missing_driver_is_not_blamed(check):
    training = "print('failed call to cuInit: UNKNOWN ERROR (303)'); raise TypeError('no')"
    assert causes(check(training, local=False)) == ("failed", ["incompatible-package"])


@pytest.mark.parametrize(
    ("work", "advice"),
    [
        ("raise RuntimeError('Failed to find C compiler. Please specify via CC')", "gxx"),
        ("raise RuntimeError('torch.compile is not supported on Python 3.14+')", "python<3.14"),
        ("os.abort()", ""),
    ],
)
def test_an_extra_that_fails_is_a_warning_on_a_passed_test(check, work, advice):
    verdict = check(more=f"def work(card):\n    {work}\ndef extras(card): return [('compiling', work)]")
    assert (verdict.status, verdict.findings[0].severity) == ("passed", "warning")
    assert advice in verdict.findings[0].fix
    assert "training and reloading a model on T4" in verdict.proven


def test_it_has_the_variables_of_the_users_program_and_no_others(check, prefix, tmp_path, monkeypatch):
    active = tmp_path / "active"
    for folder, variables in (prefix, {"MINE": "dl"}), (active, {"MINE": "active", "OF_ANOTHER": "1"}):
        (folder / "conda-meta").mkdir(parents=True, exist_ok=True)
        (folder / "conda-meta/state").write_text(json.dumps({"env_vars": variables}))
    monkeypatch.setenv("CONDA_PREFIX", str(active))
    monkeypatch.setenv("MINE", "active")
    dump = f"import json, os, tensorflow; json.dump(dict(os.environ), open({str(tmp_path / 'seen')!r}, 'w'))"
    subprocess.run([prefix / "bin/python", "-c", dump], env=os.environ | {"MINE": "dl"}, check=True)
    of_program = json.loads((tmp_path / "seen").read_text())

    monkeypatch.setenv("OF_ANOTHER", "1")
    assert check(dump).status == "passed"
    assert json.loads((tmp_path / "seen").read_text()) == of_program


def test_a_stale_folder_in_the_users_xla_flags_is_named(check, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_cuda_data_dir=/gone/cuda-11.2")
    (finding,) = check().findings
    assert "/gone/cuda-11.2" in finding.message
    assert "out of your XLA_FLAGS" in finding.fix


def test_running_out_of_time_is_inconclusive(check):
    assert causes(check("time.sleep(600)", time_limit=2)) == ("inconclusive", ["slow-path"])


@pytest.mark.parametrize(
    ("path", "words"),
    [("lib/libcudnn_cnn.so.9", "cudnn_cnn"), ("nvvm/libdevice/libdevice.10.bc", "libdevice"), ("bin/ptxas", "ptxas")],
)
def test_a_missing_part_fails_although_the_card_is_listed(check, prefix, path, words):
    (prefix / path).unlink()
    verdict = check()
    assert causes(verdict) == ("failed", ["missing-library"])
    assert words in verdict.findings[0].message


def test_a_cudnn_part_that_fails_its_own_check_is_named(check, prefix, tmp_path):
    source = "int cudnnOpsVersionCheck(void) { return 3; }"
    (prefix / "lib/libcudnn_ops.so.9").write_bytes(shared_object("libcudnn_ops.so.9", tmp_path, source))
    assert causes(check()) == ("failed", ["wrong-library"])


def test_a_library_from_outside_is_named(check, tmp_path, monkeypatch):
    (tmp_path / "libcublas.so.12").write_bytes(shared_object("libcublas.so.12", tmp_path))
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "libcublas.so.12"))
    verdict = check()
    assert causes(verdict) == ("failed", ["wrong-library"])
    assert str(tmp_path / "libcublas.so.12") in verdict.findings[0].message


def test_a_copy_on_pythonpath_is_named(check, tmp_path, monkeypatch):
    (tmp_path / "tensorflow.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert causes(check()) == ("failed", ["shadowed-package"])
