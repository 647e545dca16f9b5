import ctypes.util
import json
import os
import shutil
import subprocess
import sys

import pytest
from conda.base.context import reset_context

from conda_gpu.catalogue.cards import capability_of_device, identify
from conda_gpu.errors import Cause, Refusal
from conda_gpu.machine import child, detect, geforce, local, pci, probe, require_gpu
from conda_gpu.machine.inventory import take_inventory
from conda_gpu.model import Capability, Driver, Gpu
from support import standin

K80 = ("Tesla K80", "3.7", 11441)
A100 = ("NVIDIA A100-SXM4-40GB", "8.0", 40960)
RTX_3060 = Gpu("NVIDIA GeForce RTX 3060", Capability(8, 6), 12288)

without_real_driver = pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="a real driver would answer")


def names(machine):
    return [gpu.name for gpu in machine.gpus]


def refusal(call, *arguments, **keywords):
    with pytest.raises(Refusal) as caught:
        call(*arguments, **keywords)
    return caught.value


def only(library, standin_folder, tmp_path):
    folder = tmp_path / "partial"
    folder.mkdir()
    shutil.copy(standin_folder / library, folder)
    return folder


def install_smi(tmp_path, script):
    program = tmp_path / "bin" / "nvidia-smi"
    program.parent.mkdir()
    program.write_text(f"#!{sys.executable}\n{script}\n")
    program.chmod(0o755)


def test_reads_the_driver_and_every_card(use_driver):
    use_driver(gpus=[K80, standin.RTX_3060], driver="470.256.02", cuda="11.4")
    machine = detect()
    assert machine.driver == Driver("470.256.02", "11.4")
    assert machine.gpus == (Gpu("Tesla K80", Capability(3, 7), 11441), RTX_3060)
    assert machine.local and machine.glibc and not machine.notes
    require_gpu(machine)


@pytest.mark.parametrize(
    ("fault", "words"),
    [("hang", "hangs"), ("crash", "crashes"), ("mismatch", "different versions"), ("not-loaded", "not loaded")],
)
def test_a_broken_driver_is_not_taken_for_no_gpu(use_driver, fault, words):
    use_driver(fault=fault)
    error = refusal(detect, **({"time_limit": 1.5} if fault == "hang" else {}))
    assert error.cause is Cause.DRIVER_BROKEN
    assert words in str(error)


def test_cuda_answers_when_only_nvml_crashes(use_driver):
    use_driver(fault="nvml-crash")
    machine = detect()
    assert (machine.gpus, machine.driver.cuda) == ((RTX_3060,), "12.2")
    assert "NVML crashed" in machine.notes[0]


def test_a_lost_card_is_named_and_the_rest_are_kept(use_driver):
    use_driver(gpus=[standin.RTX_3060, A100], fault="lost-card")
    machine = detect()
    assert machine.gpus == (RTX_3060,)
    assert "lost" in machine.notes[0]
    use_driver(fault="lost-card")
    assert refusal(detect).cause is Cause.DRIVER_BROKEN


def test_a_driver_from_before_the_capability_call(use_driver, tmp_path):
    folder = standin.build(tmp_path / "old", old_api=True)
    use_driver(folder, gpus=[("GeForce GT 730", "3.5", 2048)], driver="375.82", cuda="8.0")
    machine = detect()
    assert (machine.driver, machine.gpus[0].capability) == (Driver("375.82", "8.0"), (3, 5))


def test_an_old_nvml_is_completed_from_the_catalogue_while_cuda_is_busy(use_driver, tmp_path):
    use_driver(standin.build(tmp_path / "old", old_api=True), gpus=[K80], driver="375.82", cuda="8.0", fault="cuda-46")
    machine = detect()
    assert (machine.driver, machine.gpus[0].capability) == (Driver("375.82", "8.0"), (3, 7))


@without_real_driver
def test_a_driver_without_its_cuda_library_is_refused(use_driver, standin_folder, tmp_path):
    use_driver(only("libnvidia-ml.so.1", standin_folder, tmp_path))
    error = refusal(detect)
    assert error.cause is Cause.DRIVER_BROKEN and "NVIDIA_DRIVER_CAPABILITIES" in str(error)


@pytest.mark.parametrize("visible", [None, "0"])
@pytest.mark.parametrize(
    ("fault", "cause", "words"),
    [
        ("no-cuda", Cause.DRIVER_BROKEN, "nvidia_uvm"),
        ("cuda-802", Cause.DRIVER_BROKEN, "nvidia-fabricmanager"),
        ("cuda-803", Cause.DRIVER_BROKEN, "different versions"),
        ("cuda-804", Cause.DRIVER_BROKEN, "cuda-compat"),
        ("cuda-3", Cause.DRIVER_BROKEN, "CUDA error 3"),
        ("cuda-34", Cause.WRONG_LIBRARY, "stub"),
    ],
)
def test_cuda_is_asked_although_nvml_works(use_driver, standin_folder, monkeypatch, visible, fault, cause, words):
    use_driver(fault=fault)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    error = refusal(lambda: require_gpu(detect()))
    assert error.cause is cause
    assert words in str(error) and str(standin_folder / "libcuda.so.1") in str(error)


def test_cuda_finds_none_of_the_listed_cards(use_driver):
    use_driver(fault="cuda-100")
    assert refusal(detect).cause is Cause.DRIVER_BROKEN


def test_a_misspelt_order_is_blamed_only_where_it_stops_cuda(use_driver, monkeypatch):
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_IS")
    use_driver(fault="strict")
    error = refusal(require_gpu, detect())
    assert error.cause is Cause.MISSPELT_VARIABLE and "PCI_BUS_ID" in str(error)
    use_driver(fault="cuda-802")
    assert refusal(detect).cause is Cause.DRIVER_BROKEN


@pytest.mark.parametrize("fault", ["exclusive", "cuda-46", "cuda-2"])
def test_a_busy_card_is_not_a_broken_driver(use_driver, fault):
    use_driver(fault=fault)
    assert detect().gpus == (RTX_3060,)


def test_with_mig_the_cards_are_those_that_cuda_shows(use_driver):
    use_driver(gpus=[A100, A100, A100, standin.RTX_3060], fault="mig")
    machine = detect()
    assert machine.gpus == (Gpu(f"{A100[0]} MIG 1g.5gb", Capability(8, 0), 4864),)
    assert ["MIG" in note for note in machine.notes] == [True, True]
    assert f"2 x {A100[0]}" in machine.notes[0] and "RTX 3060" in machine.notes[1]


def test_mig_with_no_instance(use_driver):
    use_driver(gpus=[A100], fault="mig-empty")
    error = refusal(require_gpu, detect())
    assert error.cause is Cause.HIDDEN_GPU and "MIG instance" in error.message


@pytest.mark.parametrize(("visible", "free"), [("0", 16), ("1", 40960)])
def test_twin_cards_keep_their_own_free_memory(use_driver, monkeypatch, visible, free):
    use_driver(gpus=[A100, A100], fault="first-full")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [gpu.free_mib for gpu in detect().gpus] == [free]


def test_a_slow_driver_is_waited_for_aloud(use_driver, monkeypatch, capsys):
    use_driver(fault="slow")
    monkeypatch.setattr(child, "QUIET_SECONDS", 0.1)
    assert detect().gpus == (RTX_3060,)
    said = capsys.readouterr()
    assert not said.out and said.err.count("waiting up to 90 seconds for the NVIDIA driver") == 1


@pytest.mark.parametrize(
    ("seconds", "cause", "words"), [("1", Cause.DRIVER_BROKEN, "in 1 second"), ("0", Cause.BAD_INPUT, "from 1 to")]
)
def test_a_setting_changes_the_wait(use_driver, seconds, cause, words):
    use_driver(fault="hang")
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CONDA_PLUGINS_GPU_DRIVER_TIMEOUT", seconds)
            reset_context()
            error = refusal(detect)
    finally:
        reset_context()
    assert error.cause is cause
    assert words in str(error) and "plugins.gpu_driver_timeout" in str(error)


@without_real_driver
def test_the_cuda_library_alone_names_the_hidden_card(use_driver, standin_folder, tmp_path, monkeypatch):
    use_driver(only("libcuda.so.1", standin_folder, tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    error = refusal(require_gpu, detect())
    assert error.cause is Cause.HIDDEN_GPU and "RTX 3060" in error.message


@without_real_driver
def test_the_cuda_library_alone(use_driver, standin_folder, tmp_path):
    use_driver(only("libcuda.so.1", standin_folder, tmp_path))
    machine = detect()
    assert (machine.driver, machine.gpus) == (Driver(None, "12.2"), (RTX_3060,))


@without_real_driver
def test_nvidia_smi_alone(use_driver, tmp_path):
    use_driver(tmp_path)
    install_smi(tmp_path, r"print('Driver Version : 390.157\nGPU 0000:01:00.0\n  Product Name : GeForce GTX 580')")
    machine = detect()
    assert (machine.driver, machine.gpus[0].capability) == (Driver("390.157", "9.1"), (2, 0))


@without_real_driver
def test_a_hanging_nvidia_smi(use_driver, tmp_path):
    use_driver(tmp_path)
    install_smi(tmp_path, "import time; time.sleep(60)")
    assert refusal(detect, time_limit=1).cause is Cause.DRIVER_BROKEN


def test_jetpack_numbers_are_not_driver_versions(use_driver):
    use_driver(gpus=[("Orin (nvgpu)", "8.7", 7620)], driver="540.4.0", cuda="12.6")
    assert detect().driver == Driver(None, "12.6")


def test_the_kernel_module_gives_the_version_when_nvml_is_missing():
    card = {"name": "Tesla T4", "capability": [7, 5], "memory_mib": 15000}
    report = {
        **probe.host(),
        "cuda": {"cuda": 12040, "cards": [card]},
        "kernel_module": "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue Mar  5 22:23:56 UTC 2024",
    }
    assert take_inventory(report, windows=False).driver == Driver("550.54.15", "12.4")


def test_a_driver_with_no_card(use_driver):
    use_driver(gpus=[])
    error = refusal(require_gpu, detect())
    assert error.cause is Cause.NO_GPU
    assert all(word in error.message for word in ("535.104.05", "--gpu", "--machine", "--cpu"))


@without_real_driver
@pytest.mark.parametrize(
    ("device", "words"),
    [
        ("0x2503", ["GeForce RTX 3060", "455.23"]),
        ("0x1b06", ["GeForce GTX 1080 Ti", "6.1", "580"]),
        ("0x1b30", ["10de:1b30", "6.1", "580"]),
    ],
)
def test_with_no_driver_the_card_is_still_named(use_driver, tmp_path, monkeypatch, device, words):
    use_driver(tmp_path)
    for slot, values in enumerate([("0x10de", device, "0x030000"), ("0x10de", "0x228e", "0x040300")]):
        folder = tmp_path / "sysfs" / str(slot)
        folder.mkdir(parents=True)
        for name, value in zip(("vendor", "device", "class"), values, strict=True):
            (folder / name).write_text(value + "\n")
    (tmp_path / "pci.ids").write_text("10de  NVIDIA\n\t2503  GA106 [GeForce RTX 3060]\n10df  Other\n\t1b06  X [Y]\n")
    monkeypatch.setattr(pci, "NAME_LISTS", [tmp_path / "pci.ids"])
    machine = detect()
    assert len(machine.notes) == 1
    assert all(word in refusal(require_gpu, machine).message for word in words)


def test_each_geforce_id_is_of_a_chip_that_its_card_was_sold_with():
    for device_id, name in geforce.names().items():
        capability = capability_of_device(device_id)
        try:
            assert identify(name).capability == capability, name
        except Refusal as ambiguous:
            assert f"--gpu {capability} " in str(ambiguous), name


def test_a_container_without_the_cards(monkeypatch, tmp_path):
    report = {**probe.host(), "nvml": None, "cuda": None, "smi": None, "kernel_module": "NVRM version: 550.54.15 "}
    monkeypatch.setattr(local, "run_probe", lambda *_: report)
    monkeypatch.setattr(local, "_CONTAINER_FILES", [tmp_path])
    assert refusal(require_gpu, detect()).cause is Cause.HIDDEN_GPU


@pytest.mark.parametrize("fault", ["", "cuda-46"])
@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("1", [A100]),
        ("1,0", [A100, K80]),
        ("0,-1,1", [K80]),
        ("0,7,1", [K80]),
        ("1gpu2", [A100]),
        ("GPU-00000002", [A100]),
        ("GPU-0000", []),
        ("0,0", []),
        ("-1", []),
        ("", []),
    ],
)
def test_visible_devices_with_and_without_cuda_to_ask(use_driver, monkeypatch, fault, value, shown):
    use_driver(gpus=[K80, A100], fault=fault)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    machine = detect()
    assert names(machine) == [card[0] for card in shown]
    assert all((card[0] in " ".join(machine.notes)) == (card not in shown) for card in (K80, A100))
    if not shown:
        assert refusal(require_gpu, machine).cause is Cause.HIDDEN_GPU


def test_card_zero_is_the_fastest_not_the_first_on_the_bus(use_driver, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    use_driver(gpus=[K80, A100])
    assert names(detect()) == [A100[0]]
    use_driver(gpus=[K80, A100], fault="cuda-46")
    assert names(detect()) == [K80[0], A100[0]]


def test_both_overrides_leave_the_driver_alone(use_driver, monkeypatch):
    use_driver(fault="crash")
    monkeypatch.setenv("CONDA_OVERRIDE_CUDA", "12")
    monkeypatch.setenv("CONDA_OVERRIDE_CUDA_ARCH", "9.0a")
    machine = detect()
    assert (machine.driver, machine.gpus[0].capability, machine.local) == (Driver(None, "12.0"), (9, 0), False)
    assert len(machine.notes) == 2


def test_each_override_replaces_only_its_half(use_driver, monkeypatch):
    use_driver()
    monkeypatch.setenv("CONDA_OVERRIDE_CUDA", "11.8")
    machine = detect()
    assert (machine.driver, machine.gpus, machine.local) == (Driver(None, "11.8"), (RTX_3060,), True)
    monkeypatch.delenv("CONDA_OVERRIDE_CUDA")
    monkeypatch.setenv("CONDA_OVERRIDE_CUDA_ARCH", "6.1")
    machine = detect()
    assert (machine.driver.version, machine.gpus[0].capability, machine.local) == ("535.104.05", (6, 1), False)


@pytest.mark.parametrize("name", ["CONDA_OVERRIDE_CUDA", "CONDA_OVERRIDE_CUDA_ARCH"])
def test_empty_and_bad_overrides(use_driver, monkeypatch, name):
    use_driver()
    monkeypatch.setenv(name, "")
    assert name in refusal(require_gpu, detect()).message
    monkeypatch.setenv(name, "yes")
    assert refusal(detect).cause is Cause.BAD_INPUT


def test_an_option_alone_keeps_this_computers_cards(use_driver, choose):
    use_driver()
    assert choose() == detect()
    machine = choose(driver="470.256.02")
    assert (machine.gpus, machine.driver, machine.local) == ((RTX_3060,), Driver("470.256.02", "11.4"), False)
    assert machine.glibc == detect().glibc
    assert choose(platform="win-64").glibc is None


def test_cpu_does_not_touch_the_driver(use_driver, choose):
    use_driver(fault="crash")
    machine = choose(need_gpu=False)
    assert (machine.driver, machine.gpus, machine.local) == (None, (), True)


@pytest.mark.parametrize(("fault", "cards", "words"), [("", 1, ""), ("cuda-802", 0, "fabric manager")])
def test_the_program_for_a_compute_node(use_driver, fault, cards, words):
    use_driver(fault=fault)
    answer = json.loads(subprocess.check_output([sys.executable, "-m", "conda_gpu.machine.node", "90"]))
    assert len(answer["machine"]["gpus"]) == cards and words in " ".join(answer["notes"])


def test_the_probe_runs_alone_without_pynvml(use_driver, tmp_path):
    use_driver()
    script = shutil.copy(probe.__file__, tmp_path)
    report = json.loads(subprocess.check_output([sys.executable, "-I", "-S", script], env=os.environ))
    assert report["nvml"] is None
    assert report["cuda"]["cards"][0]["capability"] == [8, 6]
