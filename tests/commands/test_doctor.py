"""Run gpu-doctor on conda environments. tests/doctor checks the causes one by one."""

import shutil
import sys

import pytest

from support import standin
from support.tensorflow_venv import TensorFlowVenv, add_package
from support.world import INSTALLABLE, PYTHON, SITE

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
NO_AVX = "F tensorflow/core/platform/cpu_feature_guard.cc:37] The TensorFlow library was compiled to use AVX instructions, but these aren't available on your machine.\n"  # noqa: E501


@pytest.fixture
def doctor(conda, driver):
    conda.variables |= standin.variables(driver, driver="580.95.05", cuda="13.0")
    del conda.variables["CONDA_OVERRIDE_CUDA"]

    def run(*arguments, spawn=False, **variables):
        command = conda.spawn if spawn else conda
        result = command("gpu-doctor", "--no-check", "--json", *arguments, **variables)
        assert result.status == int(not result.json.get("healthy")) and "findings" in result.json, result.out
        return result.json

    return run


def problems(diagnosis, key="findings"):
    return [(each["cause"], each["severity"]) for each in diagnosis[key] if each["severity"] != "info"]


@pytest.mark.oldest
def test_it_repairs_a_plain_environment_and_nothing_outside(conda, doctor, tmp_path):
    prefix = conda.envs / "dl"
    assert conda("create", "-yn", "dl", f"python={PYTHON}", "pip", "numpy=2.5").status == 0
    pip = [prefix / "bin/python", "-m", "pip", "install", "--no-deps", "tensorflow==2.22.0"]
    assert conda.run(list(map(str, pip))).status == 0
    add_package(conda.home / ".local" / SITE, "tensorflow", "2.20.0", files={"tensorflow/__init__.py": b""})
    before = doctor("-n", "dl")
    assert [cause for cause, _ in problems(before)[:2]] == ["shadowed-package", "incompatible-package"]
    assert ("missing-library", "error") in problems(before)
    assert {each["fix"] for each in before["findings"]} == {"Run `conda gpu-doctor -n dl --fix`."}
    printed = conda("doctor", "-n", "dl").out
    assert all(each["message"] in printed for each in before["findings"])

    contents = conda.contents()
    declined = conda.spawn("gpu-doctor", "-n", "dl", "--fix", "--no-check", stdin="n\n")
    assert "To install:" in declined.out and conda.contents() == contents
    after = doctor("-n", "dl", "--fix", "-y")
    assert (problems(after), problems(after, "before")) == ([], problems(before))
    assert after["mend"]["frameworks"][0]["version"] == "2.22.0"
    assert (conda.home / ".local" / SITE / "tensorflow").is_dir()
    opened = conda.python("dl", "import tensorflow; print(*tensorflow.opened())").out.split()
    assert any("libcudnn" in path and path.startswith(str(prefix)) for path in opened)


def test_it_restores_lost_files_and_leaves_the_rest_to_the_user(conda, doctor, tmp_path):
    prefix = conda.envs / "dl"
    assert conda.create().status == 0
    healthy = doctor("-n", "dl")
    assert (healthy["findings"], {line["status"] for line in healthy["checklist"]}) == ([], {"ok"})

    (prefix / "lib/libcudnn_cnn.so.9").unlink()
    add_package(prefix / SITE, "numpy", "1.26.4")
    (tmp_path / "tensorflow.py").touch()
    after = doctor("-n", "dl", "--fix", "-y", spawn=True, PYTHONPATH=str(tmp_path))
    assert {"missing-library", "incompatible-package"} < {cause for cause, _ in problems(after, "before")}
    assert [(each["cause"], "PYTHONPATH" in each["fix"]) for each in after["findings"]] == [("shadowed-package", True)]
    assert (prefix / "lib/libcudnn_cnn.so.9").exists()


def test_it_sees_drift_two_owners_and_what_activation_sets(conda, doctor):
    prefix = conda.envs / "dl"
    assert conda.create().status == 0
    # This is what pip leaves when it replaces conda's copy.
    shutil.rmtree(next((prefix / SITE).glob("h5py-*")))
    add_package(prefix / SITE, "h5py", "3.15.0")
    next((prefix / "conda-meta").glob("libcurand-*")).unlink()
    assert problems(doctor("-n", "dl")) == [("incompatible-package", "warning"), ("lock-drift", "warning")]
    scripts = prefix / "etc/conda/activate.d"
    scripts.mkdir(parents=True, exist_ok=True)
    (scripts / "my $(cards).sh").write_text("export CUDA_VISIBLE_DEVICES=-1\n")
    assert problems(doctor("-n", "dl"))[0] == ("hidden-gpu", "error")


def test_an_environment_for_the_cpu_or_for_another_machine_is_healthy(conda):
    assert conda("gpu-create", "-yn", "cpu", "--cpu", "--no-check", f"python={PYTHON}").status == 0
    assert conda("gpu-doctor", "-n", "cpu", "--no-check").status == 0
    assert conda.create().status == 0
    assert conda("gpu-doctor", "-n", "dl", "--no-check", "--json").json["findings"][0]["cause"] == "no-gpu"
    assert conda("gpu-doctor", "-n", "dl", "--no-check", "--gpu", "RTX 3060").status == 0


def test_a_venv_gets_commands_and_a_report_without_secrets(conda, doctor):
    venv = TensorFlowVenv(conda.home / "my venv")
    venv.install("numpy", "2.2.6")
    secret = {"PYTHONPATH": "https://me:s3cret@example.org/x", "HF_TOKEN": "s3cret"}
    diagnosis = doctor("--python", venv.prefix / "bin/python", "--fix", "--report", "report.md", spawn=True, **secret)
    assert diagnosis["mend"] is None
    assert diagnosis["findings"][0]["fix"] == f'Run `"{venv.prefix}/bin/python" -m pip install "numpy<2"`.'
    report = (conda.home / "report.md").read_text()
    assert "numpy 2.2.6 pip" in report and "~/my venv" in report and "RTX 3060" in report
    assert "s3cret" not in report and str(conda.home) not in report


@pytest.mark.parametrize(
    ("name", "version", "gpu", "expected"),
    [
        ("xgboost", "3.3.0", "GTX 1080", [("card-too-old", "error")]),
        ("xgboost", "3.2.0", "GTX 1080", []),
        ("onnxruntime-gpu", "1.29.0", "RTX 3060", [("missing-library", "warning")]),
        ("tensorflow-addons", "0.23.0", "RTX 3060", [("conflict", "error")]),
    ],
)
def test_a_gpu_wheel_with_a_row_is_judged_in_any_environment(conda, doctor, name, version, gpu, expected):
    venv = TensorFlowVenv(conda.home / "venv")
    add_package(venv.site, name, version)
    diagnosis = doctor("--python", venv.prefix / "bin/python", "--gpu", gpu, "--driver", "580.95.05")
    assert problems(diagnosis) == expected
    assert all(f"{name} {version}" in each["message"] for each in diagnosis["findings"] if each["severity"] != "info")


def test_a_log_needs_no_environment(conda):
    result = conda.spawn("gpu-doctor", "--log", "-", stdin=NO_AVX)
    assert (result.status, result.out.startswith("Cause [cpu-too-old]")) == (1, True)
    unknown = conda.spawn("gpu-doctor", "--log", "-", "--json", stdin="Epoch 1/5\n")
    assert (unknown.status, [each["cause"] for each in unknown.json["findings"]]) == (0, ["unrecognised"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-n", "absent"], "no environment"),
        (["--python", "notes.txt"], "does not start"),
        (["--python", sys.executable, "-n", "dl"], "either"),
        (["--log", "notes.txt", "--report", "notes.txt"], "is no report"),
        (["--log", "notes.txt", "--report", "."], "is a folder"),
    ],
)
def test_bad_input_is_refused(conda, arguments, words):
    (conda.home / "notes.txt").write_text("mine")
    refusal = conda("gpu-doctor", *arguments, "--json").json
    assert (refusal["cause"], words in refusal["message"]) == ("bad-input", True), refusal
    assert (conda.home / "notes.txt").read_text() == "mine"
