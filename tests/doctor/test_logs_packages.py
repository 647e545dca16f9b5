"""Logs of the GPU packages that are no frameworks, and of builds from source."""

import pytest

from conda_gpu.logs import explain
from conda_gpu.logs.schema import DATA

SITE = "/srv/env/lib/python3.12/site-packages"
SYMBOL = "undefined symbol: _ZN3c104cuda9SetDeviceEi"


def traceback(*files, error):
    frames = "".join(f'  File "{SITE}/{file}", line 9, in <module>\n    load()\n' for file in files)
    return f"Traceback (most recent call last):\n{frames}{error}\n"


@pytest.mark.parametrize(
    ("text", "cause", "named", "fix"),
    [
        (
            traceback("transformers/x.py", error=f"ImportError: {SITE}/flash_attn_2_cuda.cpython-312.so: {SYMBOL}"),
            "incompatible-package",
            "flash-attn",
            "--pip flash-attn`",
        ),
        (
            traceback("torchaudio/_extension/utils.py", "torch/_ops.py", error=f"OSError: libx.so: {SYMBOL}"),
            "incompatible-package",
            "torchaudio",
            "NAME pytorch torchaudio`",
        ),
        (
            traceback("mine/__init__.py", error=f"ImportError: {SITE}/mine/_C.so: {SYMBOL}"),
            "incompatible-package",
            ", mine,",
            "--pip PACKAGE`",
        ),
        (
            traceback(
                "onnxruntime/capi/state.py", error="ImportError: libcudart.so.13: cannot open shared object file"
            ),
            "missing-library",
            "that onnxruntime needs",
            "conda gpu-doctor -n NAME`",
        ),
        (
            traceback(
                "torch_scatter/scatter.py", "torch/_ops.py", error="RuntimeError: Not compiled with CUDA support"
            ),
            "cpu-build",
            "torch-scatter",
            "--pip torch-scatter`",
        ),
        (
            'File "C:\\env\\Lib\\site-packages\\xgboost\\core.py", line 3\nThis program was not compiled for SM 61',
            "card-too-old",
            "of xgboost",
            "gpu-info",
        ),
        ("XGBoostError: XGBoost version not compiled with GPU support.", "cpu-build", "xgboost", "--pip xgboost"),
        (
            f"Could not load libtorchcodec. Likely causes:\nFFmpeg version 7: {SITE}/torchcodec/core7.so: {SYMBOL}",
            "incompatible-package",
            "torchcodec",
            "--pip torchcodec`",
        ),
        (
            "OSError: CUDA_HOME environment variable is not set.\nERROR: Failed building wheel for flash_attn",
            "missing-compiler",
            "flash_attn",
            "--pip flash-attn`",
        ),
        (
            # The index's package of this name would be another project.
            "fatal error: cusparse.h: No such file or directory\nERROR: Failed building editable for my-ops",
            "build-failed",
            "my-ops",
            "--pip SOURCE`",
        ),
    ],
)
def test_the_first_finding_names_the_package_at_fault(text, cause, named, fix):
    first = explain([text])[0]
    assert (first.cause.value, named in first.message, fix in first.fix) == (cause, True, True), first
    assert "torchvision" not in first.message


@pytest.mark.parametrize(
    "extension",
    [
        f"ImportError: {SITE}/flash_attn_2_cuda.so: {SYMBOL}",
        "xFormers can't load C++/CUDA extensions.",
        "RuntimeError: operator torchvision::nms does not exist",
        "NotImplementedError: Could not run 'torchvision::nms' with arguments from the 'CUDA' backend.",
        "The installed version of bitsandbytes was compiled without GPU support.",
        "OSError: CUDA_HOME environment variable is not set.",
        "ModuleNotFoundError: No module named 'mmcv._ext'",
    ],
)
@pytest.mark.parametrize("torch", ["(you have 2.7.1+cpu)", "AssertionError: Torch not compiled with CUDA enabled"])
def test_a_cpu_build_of_pytorch_ranks_above_the_extension_that_it_breaks(extension, torch):
    assert explain([f"{extension}\n{torch}"])[0].message.startswith("This PyTorch")


def test_the_label_of_torchvision_is_not_taken_for_pytorchs():
    text = "torchvision 0.22.1+cpu\nCould not run 'torchvision::nms' with arguments from the 'CUDA' backend."
    assert [each.message for each in explain([text])] == ["torchvision is a build for the CPU only."]


def test_xgboost_with_no_card_is_not_called_a_cpu_build():
    text = "No visible GPU is found, setting device to CPU.\nXGBoost is not compiled with CUDA support.\n"
    assert explain([text + "CUDA_VISIBLE_DEVICES=3 python fit.py"])[0].cause.value == "hidden-gpu"


@pytest.mark.parametrize(("built", "names_channel"), [("11.8", True), ("12.6", False)])
def test_the_advice_for_an_nvcc_names_only_what_a_channel_has(built, names_channel):
    text = f"The detected CUDA version (13.0) mismatches the version that was used to compile PyTorch ({built})."
    (finding,) = explain([text])
    assert ("cuda-nvcc" in finding.fix, "-c nvidia" in finding.fix) == (False, names_channel)


def test_a_build_that_lacks_torch_is_not_taken_for_a_wrong_python():
    text = "File \"/tmp/pip-build-env-ab/overlay/build_meta.py\"\nModuleNotFoundError: No module named 'torch'"
    assert [each.cause.value for each in explain([text])] == ["build-failed"]


def test_a_log_alone_never_advises_a_fix_that_may_change_nothing():
    assert [path.name for path in DATA.rglob("*.toml") if "--fix" in path.read_text(encoding="utf-8")] == []
