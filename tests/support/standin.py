"""Builds the stand-in NVIDIA driver (standin_driver.c), and gives the variables that run a process over it."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

SOURCE = Path(__file__).with_name("standin_driver.c")

#: Name, compute capability, MiB.
Card = tuple[str, str, int]
RTX_3060: Card = ("NVIDIA GeForce RTX 3060", "8.6", 12288)


def build(folder: Path, *, old_api: bool = False) -> Path:
    """Compile the Linux libraries into `folder`. With `old_api`, NVML lacks the calls that 2016's drivers lack."""
    compiler = shlex.split(os.environ.get("CC", "")) or [_program("cc", "gcc")]
    for part, name in ("NVML", "libnvidia-ml.so.1"), ("CU", "libcuda.so.1"):
        # -Bsymbolic keeps a library's calls to its own exports inside it when two builds are loaded.
        _compile([*compiler, "-fPIC", f"-Wl,-soname,{name},-Bsymbolic"], part, folder / name, old_api)
    return folder


def build_windows(folder: Path, *, old_api: bool = False) -> Path:
    """Compile nvml.dll and nvcuda.dll into `folder`, with mingw. They belong in System32."""
    compiler = _program("x86_64-w64-mingw32-gcc")
    for part, name in ("NVML", "nvml.dll"), ("CU", "nvcuda.dll"):
        _compile([compiler], part, folder / name, old_api)
    return folder


def variables(
    folder: Path,
    *,
    gpus: Sequence[Card] | str = (RTX_3060,),
    driver: str = "535.104.05",
    cuda: str = "12.2",
    fault: str = "",
) -> dict[str, str]:
    """What to add to a process's environment.

    `gpus` is (name, capability, MiB) triples, or the text `name:8.6:12288;...`. standin_driver.c lists the faults.
    """
    major, minor = cuda.split(".")
    cards = gpus if isinstance(gpus, str) else ";".join(f"{name}:{capability}:{mib}" for name, capability, mib in gpus)
    return {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")])),
        "STANDIN_GPUS": cards or "none",
        "STANDIN_DRIVER": driver,
        "STANDIN_CUDA": str(1000 * int(major) + 10 * int(minor)),
        "STANDIN_FAULT": fault,
    }


def _program(*names: str) -> str:
    for name in names:
        if path := shutil.which(name):
            return path
    raise FileNotFoundError(f"The stand-in driver needs a C compiler: install {' or '.join(names)}.")


def _compile(compiler: list[str], part: str, library: Path, old_api: bool) -> None:
    library.parent.mkdir(parents=True, exist_ok=True)
    defines = [f"-DSTANDIN_{part}", *(["-DSTANDIN_OLD_API"] if old_api else [])]
    subprocess.run([*compiler, "-shared", "-O1", *defines, "-o", str(library), str(SOURCE)], check=True)
