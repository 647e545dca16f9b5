"""The catalogue's ranges against the files that were measured, and the docs against the catalogue."""

import runpy
from pathlib import Path

import pytest

from conda_gpu.catalogue import cuda, measured
from conda_gpu.catalogue.frameworks import frameworks
from conda_gpu.catalogue.library_code import exempt, needed_ptx, support
from conda_gpu.catalogue.ranges import order
from conda_gpu.model import Capability
from conda_gpu.plugin import GPU_PACKAGES

CARDS = [Capability(*divmod(each, 10)) for each in (30, 35, 37, 50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 120)]
RANK = ["none", "jit", "partial", "native"]
#: The wheels that hold each framework's GPU code.
WHEELS = {
    "tensorflow": ["tensorflow", "tensorflow-gpu"],
    "pytorch": ["torch"],
    "jax": ["jax-cuda12-pjrt", "jax-cuda13-pjrt"],
    "cupy": ["cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x"],
}


def libraries(row):
    return [each for each in row.libraries if each.fatbins and not exempt(each)]


def worst(row, card):
    return min((support(library, card) for library in libraries(row)), key=RANK.index, default="none")


def promised_code(framework, package, row):
    """Return the GPU code that the catalogue states for a measured wheel, or None if it lists only labelled builds."""
    builds = framework.wheels(framework.release(row.version), row.version, row.platform)
    unlabelled = [build for build in builds if not build.local]
    if not unlabelled:
        return None
    variant = package.replace("pjrt", "plugin")
    return next(build for build in unlabelled if not build.selects or variant in build.selects).code


def broken_promises(code, row):
    for card in CARDS:
        versions = filter(None, (needed_ptx(library, card) for library in libraries(row)))
        needed = [cuda.toolkit_for_ptx(version) for version in versions]
        assert None not in needed
        promised = code.support(card)
        newer_ptx = promised in ("jit", "partial") and any(order(each) > order(code.ptx_cuda) for each in needed)
        if RANK.index(promised) > RANK.index(worst(row, card)) or newer_ptx:
            yield f"{row.filename} on {card}: {worst(row, card)} {needed}, not {promised}"


@pytest.mark.parametrize("name", WHEELS)
def test_no_wheel_row_promises_more_than_a_measured_file_holds(name):
    wrong = []
    checked = 0
    for package in WHEELS[name]:
        for row in measured.measurements(package):
            if row.manager != "pip":
                continue
            if "+cpu" in row.filename:
                assert not libraries(row)
                continue
            checked += 1
            code = promised_code(frameworks()[name], package, row)
            if code:
                wrong += broken_promises(code, row)
    assert wrong == []
    assert checked >= 3


def test_no_cudnn_row_promises_more_than_a_measured_file_holds():
    rows = [(major, row) for major in (11, 12, 13) for row in measured.measurements(f"nvidia-cudnn-cu{major}")]
    wrong = [
        f"{row.filename} on {card}"
        for major, row in rows
        for card in CARDS
        if cuda.cudnn_code(row.version, f"{major}.0").support(card) == "native" and worst(row, card) != "native"
    ]
    assert (wrong, len(rows) >= 10) == ([], True)


def test_plain_solves_notice_every_framework():
    assert all(framework.conda_package.startswith(GPU_PACKAGES) for framework in frameworks().values())


def test_the_support_matrix_is_current():
    tool = runpy.run_path(str(Path(__file__).parents[1] / "tools" / "matrix.py"))
    assert tool["PAGE"].read_text(encoding="utf-8") == tool["page"](), "run `python dev.py matrix`"
