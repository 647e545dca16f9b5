"""The shipped measurements, and the judgement held against what is known to work and to fail."""

import re

import pytest

from conda_gpu.catalogue import measured
from conda_gpu.catalogue.library_code import exempt, needed_ptx, support
from conda_gpu.catalogue.measured import measurement, measurements
from conda_gpu.model import PLATFORMS, Capability

FILES = sorted(measured.FOLDER.iterdir())

# The start of a file name; cards that its maker supports; cards on which it cannot work.
KNOWN = [
    ("cudatoolkit", "cudatoolkit-9.2", "3.0 3.5 5.0 6.1 7.0", "2.1"),
    ("cudatoolkit", "cudatoolkit-10.", "3.0 3.7 5.2 6.1 7.0 7.5", "2.1"),
    ("cudatoolkit", "cudatoolkit-11.", "3.5 3.7 5.0 6.1 7.0 7.5 8.0 8.6 8.9 9.0", "3.0"),
    ("nvidia-cublas-cu12", "nvidia_cublas_cu12", "5.0 6.1 7.0 7.5 8.6 8.9 9.0", "3.7"),
    ("libcublas", "libcublas-12.9", "5.0 6.1 7.0 7.5 8.6 9.0 10.0 10.3 12.0", "3.7"),
    *((f"lib{name}", "lib", "5.0 6.1 7.5 8.9 9.0 12.0", "3.7") for name in ("cufft", "curand", "cusolver", "cusparse")),
    *(
        row
        for name in ("cufft", "curand", "cusolver", "cusparse")
        for row in [
            (f"nvidia-{name}-cu12", "nvidia", "5.0 6.1 7.0 7.5 8.6 9.0", "3.7"),
            (f"nvidia-{name}", "nvidia", "7.5 8.0 8.6 8.9 9.0 10.0 10.3 12.0", "6.1"),
        ]
    ),
    ("nvidia-cublas", "nvidia", "8.0 8.6 8.9 9.0 10.0 10.3 12.0", "6.1 7.0"),
    ("cudnn", "cudnn-7.6.5", "3.0 3.7 5.0 6.1 7.0 7.5", "2.1"),
    ("cudnn", "cudnn-8.1", "3.5 3.7 5.0 6.1 7.5 8.0 8.6 8.9", "3.0"),
    ("cudnn", "cudnn-8.9", "5.0 6.1 7.0 7.5 8.6 9.0", "3.7"),
    ("nvidia-cudnn-cu11", "nvidia_cudnn_cu11-8.5", "3.5 3.7 5.0 6.1 7.5 8.6 8.9", "3.0"),
    ("nvidia-cudnn-cu11", "nvidia_cudnn_cu11-8.6", "3.5 3.7 6.1 9.0", "3.0"),
    ("nvidia-cudnn-cu12", "nvidia_cudnn_cu12-9.10.2", "5.0 6.1 7.0 7.5 8.9 9.0 10.0 12.0", "3.7"),
    ("nvidia-cudnn-cu12", "nvidia_cudnn_cu12-9.11", "7.5 8.6 9.0 10.0 12.0", "5.0 6.1 7.0"),
    ("libcudnn", "libcudnn-9.20", "7.5 8.6 9.0 10.0 12.0 12.1", "6.1 7.0"),
    ("torch", "torch-1.2.0", "3.5 3.7 5.0 6.1 7.5", "3.0 8.6"),
    ("torch", "torch-1.3.1", "3.7 5.0 6.1 7.5", "3.5 8.6"),
    ("torch", "torch-1.12.1", "3.7 5.0 6.1 7.5", "3.5 8.0 8.6"),
    ("torch", "torch-1.13.1", "3.7 6.1 8.6 8.9", "3.5 9.0"),
    ("torch", "torch-2.4.1", "5.0 6.1 7.5 8.9 9.0", "3.7 12.0"),
    ("torch", "torch-2.8.0", "7.0 7.5 8.9 9.0 10.0 12.0", "5.0 6.1"),
    ("torch", "torch-2.14.1-cp311-cp311-manylinux_2_28_x86_64", "7.5 8.6 9.0 12.0", "6.1 7.0"),
    ("jax-cuda12-pjrt", "jax", "5.2 6.1 7.5 8.9 9.0", "3.7"),
    ("cupy-cuda13x", "cupy", "7.5 8.6 12.0", "7.0"),
    ("tensorflow-gpu", "tensorflow_gpu-1.12.3", "3.7 6.1 7.0", "3.5"),
    ("tensorflow", "tensorflow-2.17.1", "6.0 6.1 7.5 8.6 9.0", "5.2"),
]


def runs(row, card):
    return all(support(each, Capability.parse(card)) != "none" for each in row.libraries if not exempt(each))


@pytest.mark.parametrize(("name", "start", "working", "broken"), KNOWN)
def test_known_pairs(name, start, working, broken):
    rows = [row for row in measurements(name) if row.filename.startswith(start)]
    assert rows
    for row in rows:
        assert [card for card in f"{working} {broken}".split() if runs(row, card)] == working.split(), row.filename


def test_tensorflow_leaves_most_of_its_newest_architecture_to_the_driver():
    row = measurement("tensorflow-2.21.0-cp313-cp313-manylinux_2_27_x86_64.whl")
    main = next(library for library in row.libraries if library.stem == "tensorflow_cc")
    found = [(support(main, card), needed_ptx(main, card)) for card in (Capability(8, 9), Capability(9, 0))]
    assert found == [("native", None), ("partial", "8.5")]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_rows_are_well_formed_and_found_by_file_name(path):
    rows = measurements(path.stem)
    assert rows
    assert "://" not in path.read_text()
    for row in rows:
        assert measurement(row.filename) == row
        assert re.fullmatch(r"[0-9a-f]{64}", row.sha256)
        assert row.platform in PLATFORMS
        assert row.method in ("scanner", "prototype")
        assert row.manager == ("pip" if row.filename.endswith(".whl") else "conda")


def test_the_folder_stays_small():
    assert sum(path.stat().st_size for path in FILES) < 400_000


def test_what_was_not_measured():
    assert measurements("../cuda") == ()
    assert measurement("torch-2.8.0-cp39-cp39-win_amd64.whl") is None
    assert measurement("") is None
    assert measurements("Nvidia_cuDNN.cu12") == measurements("nvidia-cudnn-cu12") != ()
