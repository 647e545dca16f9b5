"""The doctor on an environment that plain conda and pip made."""

from .situations import CHANNELS, CONDA, REPORT, SYSTEM32, assert_own_dlls, driver, hidden

PLAIN = r"C:\conda\envs\plain"


def the_doctor_names_a_missing_dll_and_zlibwapi_and_mends_both(computer):
    doctor = f"{CONDA} gpu-doctor -n plain --no-check --json"
    with driver(computer):
        created, installed, first = computer.cmd(
            f"{CONDA} create -qy -n plain {CHANNELS} python=3.10 pip cudatoolkit cudnn",
            rf"{PLAIN}\python.exe -m pip install -q tensorflow",
            doctor,
        )
        created.ok(), installed.ok()
        errors = [each for each in first.json(1)["findings"] if each["severity"] == "error"]
        assert [(each["cause"], "zlibwapi.dll" in each["message"]) for each in errors] == [("missing-library", True)]
        assert any("only after `conda activate`" in each["message"] for each in first.json(1)["findings"]), first.text

        computer.path(rf"{PLAIN}\Library\bin\cusolver64_11.dll").unlink()
        mended, report = computer.cmd(f"{doctor} --fix -y {CHANNELS}", rf"{PLAIN}\python.exe {REPORT}")
    assert "finds no cusolver64_11.dll" in mended.json()["before"][0]["message"], mended.text
    assert mended.json()["findings"] == [], mended.text
    assert_own_dlls(report, PLAIN)


def the_doctor_names_a_missing_msvc_runtime(computer):
    files = [computer.path(rf"{folder}\msvcp140_1.dll") for folder in (PLAIN, rf"{PLAIN}\Library\bin", SYSTEM32)]
    with hidden(files), driver(computer):
        (result,) = computer.cmd(f"{CONDA} gpu-doctor -n plain --no-check --json")
    assert any("msvcp140_1.dll, of the MSVC" in each["message"] for each in result.json(1)["findings"]), result.text


CHECKS = [the_doctor_names_a_missing_dll_and_zlibwapi_and_mends_both, the_doctor_names_a_missing_msvc_runtime]
