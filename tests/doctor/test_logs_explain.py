import json
import textwrap
import tracemalloc
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conda_gpu.logs import explain, search
from conda_gpu.logs.search import BLOCK_SIZE
from conda_gpu.logs.signatures import signatures

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

ERRORS = [
    example for each in signatures() if (each.cause or each.guesses) and each.severity != "info"
    for example in each.examples
]  # fmt: skip
NOISE = [example for each in signatures() if each.severity == "info" and not each.needs for example in each.examples]
ALL = [example for each in signatures() for example in each.examples]
PROGRESS = "Epoch 3/10\n 12/469 [>.............................] - ETA: 2s - loss: 0.3012\n"
GPU = "Created device /job:localhost/replica:0/task:0/device:GPU:0 with 9000 MB memory\n"
NO_IMAGE = "CUDA error: no kernel image is available for execution on the device\n"


@cache
def causes(text):
    return [finding.cause.value for finding in explain([text]) if finding.severity != "info"]


def missing(*names):
    line = "W dso_loader.cc:64] Could not load dynamic library '{0}'; dlerror: {0}: cannot open shared object file\n"
    return "".join(map(line.format, names))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        (PROGRESS, []),
        ("ImportError: libGL.so.1: cannot open shared object file", []),
        ("CUDA_VISIBLE_DEVICES=0,1 CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VERSION=12.4 cuda_visible_device=1", []),
        ("CUDA_DEVICE_MAX_CONNECTIONS=1 CUDA_DEVICES=0 TF_FORCE_UNIFIED_MEMORY=1", []),
        ("Successfully opened dynamic library libcudnn.so.8\n" + GPU, []),
        ("\n".join(NOISE), []),
        (
            "backend 'rocm': module 'jaxlib.xla_extension' has no attribute 'GpuAllocatorConfig'",
            [],
        ),
        (NO_IMAGE, ["card-too-new", "card-too-old"]),
        ("NVIDIA GeForce GTX 970\n" + NO_IMAGE, ["card-too-old"]),
        ("NVIDIA GeForce RTX 4090\n" + NO_IMAGE, ["card-too-new"]),
        ("CUDA_ERROR_NO_DEVICE\nkernel version 384.90.0 does not match DSO version 390.12.0", ["driver-broken"]),
        (
            "Loaded runtime CuDNN library: 8.0.5 but source was compiled with: 8.1.0.\nDNN library is not found",
            ["wrong-library"],
        ),
        (missing("libcuda.so.1") + "CUDA driver version is insufficient for CUDA runtime version", ["no-gpu"]),
        ("libdevice not found at ./libdevice.10.bc\nJIT compilation failed.\nSegmentation fault", ["missing-library"]),
        (
            '    221     raise AssertionError("Torch not compiled with CUDA enabled")\n'
            "Found no NVIDIA driver on your system",
            ["no-gpu"],
        ),
    ],
)
def test_the_causes_of_a_log(text, expected):
    assert causes(text) == expected


def test_missing_libraries_are_one_finding_that_names_their_cuda():
    text = missing("libnvinfer.so.7", "libcublas.so.11", "libcusolver.so.10", "libcudnn.so.8")
    error, noise = explain([text + "Cannot dlopen some GPU libraries.\nSkipping registering GPU devices..."])
    assert "libcublas.so.11, libcusolver.so.10, libcudnn.so.8. The build needs CUDA 11.0 and cuDNN 8." in error.message
    assert noise.severity == "info"


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        (missing("cudart64_90.dll"), "needs CUDA 9.0."),
        (missing("cudart64_110.dll"), "CUDA 11.0 to 11.8"),
        (missing("cublas64_10.dll"), "CUDA 10.1 to 10.2"),
        (missing("nvrtc64_112_0.dll"), "CUDA 11.2 to 11.8"),
        (missing("libcudart.so.10.0"), "needs CUDA 10.0."),
        (missing("libcudart.so.99"), "libcudart.so.99. It is"),
        ("Loaded runtime CuDNN library: 7102 (x) but source was compiled with 7005", "7.1.2"),
        ("Found cuDNN version 8600, but JAX was built against version 91002, which", "9.10.2"),
        ("driver on your system is too old (found version 12020).", "CUDA up to 12.2"),
        ("unsatisfied condition: cuda>=12.4, please", "550.54.14"),
        ("CUDA_VISIBLE_DEVICES=3 python train.py\nNo CUDA GPUs are available", "(3 here)"),
        ("os.environ['CUDA_DEVICES_ORDER'] = 'PCI_BUS_IS'", "CUDA_DEVICE_ORDER. The value PCI_BUS_IS"),
    ],
)
def test_a_finding_gives_the_logs_facts(text, fact):
    first = explain([text])[0]
    assert fact in first.message + first.fix


def test_the_log_settles_the_order_of_an_ambiguous_line():
    failure = "Blas GEMM launch failed\n"
    assert causes(failure)[0] == "out-of-memory"
    context = "Successfully opened dynamic library libcudart.so.10.0\nname: GeForce RTX 3090 major: 8 minor: 6\n"
    assert causes(context + failure)[0] == "card-too-new"


def hard_wrapped(text, width):
    return "\n".join(line[at : at + width] for line in text.split("\n") for at in range(0, len(line), width))


PASTES = {
    "terminal": lambda text: hard_wrapped("x" * 23 + " " + text, 60),
    "words": lambda text: textwrap.fill(text, 50, break_long_words=False, break_on_hyphens=False),
    "quote": lambda text: textwrap.indent(text, "> "),
    "ranks": lambda text: textwrap.indent(text, "[rank0]: "),
    "colour": lambda text: "\x1b[0;31m" + text.replace(": ", "\x1b[0m: "),
    "notebook": lambda text: json.dumps({"traceback": [f"\x1b[31m{text}\x1b[0m"]}, ensure_ascii=False),
    "windows": lambda text: text.replace("\n", "\r\n") + "\r\n",
}


@pytest.mark.parametrize("paste", PASTES)
def test_pasting_keeps_the_first_cause(paste):
    # These two are known by where their line ends.
    errors = [each for each in ERRORS if not each.endswith(("\nKilled", "=cpu"))]
    assert [each for each in errors if causes(PASTES[paste](each))[:1] != causes(each)[:1]] == []


@seeded
@given(st.sampled_from(ERRORS), st.lists(st.sampled_from([*NOISE, PROGRESS]), max_size=6), st.integers(0, 6))
def test_noise_never_changes_the_first_cause(error, noise, place):
    assert causes("\n".join([*noise[:place], error, *noise[place:]]))[0] == causes(error)[0]


@settings(seeded, max_examples=40)
@given(st.sampled_from(ERRORS), st.integers(0, 150), st.integers(1000, 3 * BLOCK_SIZE), st.sampled_from(" \n"))
def test_neither_pieces_nor_blocks_cut_an_error(error, before, size, separator):
    text = ("1234567" + separator) * (BLOCK_SIZE // 8)
    text = f"{text[: BLOCK_SIZE - before]}{separator}{error}\n{text[:9000]}"
    assert explain(text[at : at + size] for at in range(0, len(text), size)) == explain([error])


@seeded
@given(st.lists(st.sampled_from(ALL) | st.text(max_size=20), max_size=12), st.sampled_from(["", " ", "\n"]))
def test_any_log_gives_a_few_plain_findings(lines, separator):
    findings = explain([separator.join(lines)])
    assert len(findings) <= 4
    for finding in findings:
        assert 0 < len(finding.message) < 1000 and finding.fix
        assert (finding.message + finding.fix).isprintable()


@seeded
@given(st.sampled_from(ERRORS), st.data())
def test_odd_numbers_are_no_crash(error, data):
    explain(["".join(data.draw(st.text("0199.", max_size=3)) if each.isdigit() else each for each in error)])


def test_a_finding_repeats_no_address():
    text = "Looking in https://user:secret@example.org/simple\nNo matching distribution found for torch==9"
    assert "secret" not in repr(explain([text]))


def test_near_misses_do_not_hide_the_last_error(monkeypatch):
    monkeypatch.setattr(search, "MISS_BUDGET", 0)
    near_misses = "libcustom.so: cannot open shared object file\n".ljust(BLOCK_SIZE // 2)
    assert causes(near_misses * 16 + "libcudnn.so.8: cannot open shared object file") == ["missing-library"]


def test_an_endless_line_takes_bounded_memory():
    explain([NO_IMAGE])
    piece = "0.123 loss " * 2**15
    tracemalloc.start()
    try:
        findings = explain([*[piece] * 20, NO_IMAGE])
        assert tracemalloc.get_traced_memory()[1] < 6 * 2**20
    finally:
        tracemalloc.stop()
    assert findings == explain([NO_IMAGE])
