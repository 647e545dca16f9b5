"""Build a real venv with a miniature CUDA and GPU wheels, and write its lock by hand."""

from __future__ import annotations

import os
import subprocess
import venv
from pathlib import Path

from conda_gpu.environment.layout import Layout
from conda_gpu.environment.wiring import wire
from conda_gpu.model import Capability, Driver, Gpu, GpuFacts, Libraries, Lock, Machine, Package

from .binaries import Make
from .tensorflow_venv import library
from .world import PYTHON

CUDA_12 = Libraries("12.*")


def gpu_wheel(name: str, version: str = "1.0", needs: Libraries = CUDA_12, **facts) -> Package:
    facts.setdefault("modules", (name,))
    return Package(name, version, "pip", "", facts=GpuFacts(f"{name} {version}", "binary", needs=needs, **facts))


def lock_with(*packages: Package, cards: int = 1, local: bool = False) -> Lock:
    """Return a lock with conda's CUDA 12.9, these packages and no framework."""
    versions = {"python": f"{PYTHON}.0", "cuda-version": "12.9", "cuda-cudart": "12.9.1", "libcublas": "12.9.1"}
    of_conda = [Package(name, version, "conda", "", build="0") for name, version in versions.items()]
    gpus = (Gpu("Tesla T4", Capability(7, 5)),) * cards
    machine = Machine("linux-64", Driver("580.95.05", "13.0"), gpus, local=local)
    return Lock("linux-64", (), (*of_conda, *packages), (), (machine,))


def named_library(name: str, source: str = "") -> bytes:
    return library(source=source, options=(f"-Wl,-soname,{name}",))


def create(prefix: Path, lock: Lock, files: dict[str, str | bytes]) -> Layout:
    """Create and wire an environment. `files` go into site-packages."""
    venv.create(prefix, symlinks=True)
    (prefix / "conda-meta").mkdir()
    layout = Layout(prefix, lock)
    if any(package.facts and package.facts.needs.cuda for package in lock.packages):
        names = ["libcudart.so.12", "libcublas.so.12"]
        Make.folder(layout.conda_libraries, {name: named_library(name) for name in names})
    contents = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}
    Make.folder(layout.site_packages, contents)
    wire(layout)
    return layout


def run(layout: Layout, code: str, **variables: str) -> subprocess.CompletedProcess[str]:
    """Run the environment's Python with nothing activated."""
    variables = {"PATH": os.defpath} | variables
    done = subprocess.run([layout.python, "-c", code], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done
