"""The self-test's verdicts. Its training is replaced by a few lines here; tests/real runs the true one."""

import shutil
from dataclasses import replace

import pytest

from conda_gpu import lockfile
from conda_gpu.environment import checking
from conda_gpu.environment.layout import SCRIPTS, Layout
from support.real_conda import Conda
from support.world import INSTALLABLE, shared_object

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")


@pytest.fixture(scope="module")
def built(world, index, cache, tmp_path_factory):
    conda = Conda(tmp_path_factory.mktemp("home"), (world / "channel").as_uri(), index.url, cache)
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

    def run(training="pass", cards=("RTX 3060", "T4"), local=True, **options):
        script = f"import os, time\ndef cards(): return {list(cards)}\ndef train(card):\n    {training}\n"
        (tmp_path / "scripts" / "train_tensorflow.py").write_text(script)
        lock = lockfile.loads((prefix / lockfile.LOCK_PATH).read_text(), "the lock")[0]
        lock = replace(lock, machines=tuple(replace(machine, local=local) for machine in lock.machines))
        return checking.check(Layout(prefix, lock), **options)

    return run


def causes(verdict):
    return verdict.status, [finding.cause.value for finding in verdict.findings]


def test_passing_takes_training_on_every_card(check):
    verdict = check()
    assert (causes(verdict), verdict.unproven) == (("passed", []), ())
    assert {"loading cudnn_adv", "finding libdevice and ptxas"} <= set(verdict.proven)
    assert causes(check("assert card == 0")) == ("failed", ["gpu-failed"])
    assert causes(check("assert card == 1", cards=["T4", "T4"])) == ("failed", ["gpu-failed"])
    assert causes(check(cards=["RTX 3060"])) == ("failed", ["gpu-failed"])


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
