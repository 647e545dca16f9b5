"""A miniature of conda-forge and the wheel index, with their real names, versions and dependencies.

The packages for the Python that runs the tests can be installed and run: their `python` is made of links
to it, their CUDA libraries are empty shared objects, and their `tensorflow` opens those as the real one does.
"""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from datetime import datetime, timezone
from functools import cache
from pathlib import Path

import pip

from .channel import Channel
from .wheel_index import make_sdist, make_wheel

PYTHON = "{}.{}".format(*sys.version_info)
SITE = f"lib/python{PYTHON}/site-packages"
PYTHONS = sorted({"3.6", "3.7", "3.8", "3.9", "3.10", "3.11", "3.12", PYTHON})
INSTALLABLE = sys.platform == "linux"

#: For each conda package: the libraries that it holds, and the middle of the name of NVIDIA's wheel of it.
CUDA_12 = {
    "cuda-cudart": ("libcudart.so.12", "cuda-runtime"),
    "libcublas": ("libcublas.so.12 libcublasLt.so.12", "cublas"),
    "libcufft": ("libcufft.so.11", "cufft"),
    "libcurand": ("libcurand.so.10", "curand"),
    "libcusolver": ("libcusolver.so.11", "cusolver"),
    "libcusparse": ("libcusparse.so.12", "cusparse"),
    "libnvjitlink": ("libnvJitLink.so.12", "nvjitlink"),
    "cuda-cupti": ("libcupti.so.12", "cuda-cupti"),
    "cuda-nvrtc": ("libnvrtc.so.12", "cuda-nvrtc"),
    "nccl": ("libnccl.so.2", "nccl"),
}
CUDNN_PARTS = ("graph", "ops", "cnn", "adv", "heuristic", "engines_precompiled", "engines_runtime_compiled")
CUDNN_9 = " ".join(["libcudnn.so.9", *(f"libcudnn_{part}.so.9" for part in CUDNN_PARTS)])
PTXAS = "#!/bin/sh\nexit 0\n"

#: For each version: its month of release, the oldest and newest minor of Python 3, and its requirements.
TENSORFLOW = {
    "1.12.0": ("2018-11", 6, 6, ["numpy>=1.13.3", "protobuf>=3.6.1"]),
    "1.15.5": ("2021-01", 6, 7, ["numpy>=1.16,<1.19", "protobuf>=3.6.1", "h5py<=2.10.0", "gast==0.2.2"]),
    "2.3.4": ("2021-08", 6, 8, ["numpy>=1.16,<1.19", "protobuf>=3.9.2", "h5py~=2.10.0"]),
    "2.4.4": ("2021-11", 6, 8, ["numpy~=1.19.2", "protobuf>=3.9.2", "h5py~=2.10.0"]),
    "2.8.0": ("2022-02", 7, 10, ["numpy>=1.20", "protobuf>=3.9.2", "h5py>=2.9", "keras>=2.8.0rc0,<2.9", "absl-py"]),
    "2.10.1": ("2022-11", 7, 10, ["numpy>=1.20", "protobuf>=3.9.2", "keras==2.10.*", "tensorboard==2.10.*"]),
    "2.13.1": ("2023-09", 8, 11, ["numpy>=1.22,<=1.24.3", "protobuf>=3.20.3,<5", "keras==2.13.*"]),
    "2.14.0": ("2023-09", 9, 11, ["numpy>=1.23.5", "protobuf>=3.20.3,<5", "keras==2.14.*"]),
    "2.16.2": ("2024-06", 9, 12, ["numpy>=1.23.5,<2", "protobuf>=3.20.3,<5", "keras>=3"]),
    "2.20.0": ("2025-08", 9, 13, ["numpy>=1.26,<2.3", "protobuf>=4", "keras>=3.10"]),
    "2.22.0": ("2026-11", 10, 14, ["numpy>=1.26,<2.3", "protobuf>=6.31.1", "keras>=3.12"]),
}
#: For each package: its versions, each with the oldest and newest minor of Python 3 that it was built for.
COMPILED = {
    "numpy": [
        ("1.18.5", 6, 8),
        ("1.19.5", 6, 9),
        ("1.21.6", 7, 10),
        ("1.24.3", 8, 11),
        ("1.26.4", 9, 14),
        ("2.2.6", 10, 14),
        ("2.5.0", 10, 14),
    ],
    "protobuf": [("3.19.6", 6, 10), ("3.20.3", 7, 11), ("4.24.4", 7, 14), ("6.33.5", 9, 14)],
    "h5py": [("2.10.0", 6, 8), ("3.14.0", 7, 14)],
}
FAKE_TENSORFLOW = """\
import ctypes
from . import python

def opened():
    \"""The file that answers to each library's bare name.\"""
    for name in ("libcudart.so.12", "libcublas.so.12", "libcudnn.so.9"):
        ctypes.CDLL(name)
    return sorted({line.split(None, 5)[5].strip() for line in open("/proc/self/maps") if "/libcu" in line})
"""


def build(folder: Path) -> Path:
    """Write the conda channel to `channel`, the wheel index to `wheels`, and PyTorch's own index to `vendor`."""
    channel = Channel(folder / "channel")
    for subdir in ("linux-64", "win-64"):
        channel.subdir = subdir
        _add_pythons(channel)
        _add_cuda_11(channel)
    channel.add("libzlib-wapi", "1.3.1")
    channel.add("vs2015_runtime", "14.44")
    for name in ("python", "pip"):
        channel.add(name, "3.12.8", subdir="linux-aarch64")
    channel.subdir = "linux-64"
    _add_cuda_12(channel, folder)
    _add_frameworks(channel)
    _add_other_frameworks(channel)
    _add_ordinary_packages(channel)
    channel.index()
    _add_wheels(folder / "wheels", folder)
    _add_other_wheels(folder / "wheels", folder / "vendor")
    return folder


def for_python(python: str) -> list[str]:
    return [f"python {python}.*"]


def _add_pythons(channel: Channel) -> None:
    # Packages may not hold links that lead outside them, so a script makes those.
    real = shlex.quote(str(Path(sys.executable).resolve()))
    stdlib = Path(os.__file__).parent
    entries = shlex.join(str(path) for path in stdlib.iterdir() if path.name not in ("site-packages", "__pycache__"))
    script = f"""
        cd "$PREFIX" && mkdir -p {SITE} && rm -f bin/python
        ln {real} bin/python 2>/dev/null || cp {real} bin/python
        ln -sf {entries} lib/python{PYTHON}/
        ln -sf {shlex.quote(str(Path(pip.__file__).parent))} {SITE}/
    """
    files = {"bin/.python-post-link.sh": script}
    for python in PYTHONS:
        channel.add("python", f"{python}.8", "cpython_0", files=files if python == PYTHON else None)
    channel.add("pip", "25.0", depends=["python"])
    for name, builds in COMPILED.items():
        for version, oldest, newest in builds:
            for python in (f"3.{minor}" for minor in range(oldest, newest + 1)):
                if python in PYTHONS:
                    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
                    files = {f"{SITE}/{name}-{version}.dist-info/METADATA": metadata}
                    channel.add(
                        name, version, f"py{python.replace('.', '')}_0", depends=for_python(python), files=files
                    )


def _add_cuda_11(channel: Channel) -> None:
    for version in ("9.2.148", "10.0.130", "10.1.243", "11.0.3", "11.2.2", "11.8.0"):
        floor = "11" if version.startswith("11") else version.rsplit(".", 1)[0]
        channel.add("cudatoolkit", version, constrains=[f"__cuda >={floor}"])
    for cuda in ("9.2", "10.0", "10.1"):
        channel.add("cudnn", "7.6.5.32", f"cuda{cuda}_0", depends=[f"cudatoolkit {cuda}.*"])
    for version in ("8.1.0.77", "8.9.7.29"):
        channel.add("cudnn", version, "cuda11_0", depends=["cudatoolkit 11.*"])


def _add_cuda_12(channel: Channel, scratch: Path) -> None:
    for cuda in ("12.4", "12.6", "12.9", "13.0"):
        channel.add("cuda-version", cuda, constrains=[f"cudatoolkit {cuda}.*", f"__cuda >={cuda[:2]}"])
        depends = [f"cuda-version {cuda}.*"]
        for name, (libraries, _) in CUDA_12.items():
            channel.add(name, f"{cuda}.1", depends=depends, files=_libraries("lib", libraries, scratch))
        channel.add("cuda-cudart-dev", f"{cuda}.1", depends=depends)
        tools = {"bin/ptxas": PTXAS, "nvvm/libdevice/libdevice.10.bc": "bitcode"}
        channel.add("cuda-nvcc-tools", f"{cuda}.1", depends=depends, files=tools)
        channel.add("cuda-libraries-dev", f"{cuda}.1", depends=depends)
        activation = {"etc/conda/activate.d/nvcc.sh": "export NVCC_PREPEND_FLAGS=-ccbin=g++\n"}
        channel.add("cuda-nvcc", f"{cuda}.1", depends=depends, constrains=["gxx <15"], files=activation)
    for version in ("14.3.0", "15.2.0"):
        channel.add("gxx", version)
    depends = ["cuda-version >=12,<13"]
    channel.add("cudnn", "8.9.7.29", "cuda12_0", depends=depends)
    for version in ("9.10.2.21", "9.12.0.46"):
        files = _libraries("lib", CUDNN_9, scratch)
        channel.add("cudnn", version, "cuda12_0", depends=[*depends, "__glibc >=2.28"], files=files)


def _add_frameworks(channel: Channel) -> None:
    gpu = ["__cuda", "cudatoolkit >=11.8,<12", "cudnn >=8.8,<9", "numpy >=1.23.5,<2", "keras 2.14.*"]
    for version, build, python, depends in (
        ("2.14.0", "cuda118py311_0", "3.11", gpu),
        ("2.19.1", "cpu_0", PYTHON, ["numpy"]),
    ):
        channel.add("tensorflow-base", version, build, depends=[*for_python(python), *depends])
        channel.add("tensorflow", version, build, depends=[*for_python(python), f"tensorflow-base {version} {build}"])
    for version in ("2.14.0", "3.12.0"):
        channel.add("keras", version, depends=["python >=3.9"])


def _add_other_frameworks(channel: Channel) -> None:
    python = for_python(PYTHON)
    runtime = ["__cuda", "cuda-version >=12.9,<13", "cudnn >=9.10,<10", "numpy"]
    channel.add("pytorch", "2.10.0", "cuda129_mkl_0", depends=[*python, *runtime])
    channel.add("pytorch", "2.14.0", "cpu_mkl_0", depends=python)
    channel.add("torchvision", "0.25.0", "cuda129_0", depends=[*python, *runtime, "pytorch 2.10.* cuda*"])
    channel.add("torchvision", "0.25.0", "cpu_9", depends=[*python, "pytorch"])
    # The layout of the `pytorch` channel.
    channel.add("pytorch-cuda", "12.4", depends=["cuda-cudart 12.4.*"])
    depends = [*for_python("3.10"), "pytorch-cuda >=12.4,<12.5"]
    channel.add("pytorch", "2.5.1", "py3.10_cuda12.4_cudnn9.1.0_0", depends=depends)
    channel.add("jaxlib", "0.7.2", "cuda129_0", depends=[*python, *runtime])
    channel.add("jax", "0.7.2", depends=["python", "jaxlib 0.7.2"])


def _add_other_wheels(folder: Path, vendor: Path) -> None:
    def runtime(major, cuda, cudnn):
        suffix = "-cu12" if major == 12 else ""
        return [f"nvidia-cuda-runtime{suffix}=={cuda}", f"nvidia-cudnn-cu{major}=={cudnn}"]

    linux, windows = "py3-none-manylinux2014_x86_64", "py3-none-win_amd64"
    make_wheel(folder, "nvidia-cuda-runtime", "13.0.96")
    make_wheel(folder, "nvidia-cudnn-cu13", "9.24.0.43")
    for name in ("cuda-runtime", "cuda-nvrtc"):
        make_wheel(folder, f"nvidia-{name}-cu12", "12.6.77")
    make_wheel(folder, "nvidia-cuda-runtime-cu12", "12.8.90")
    for place, version, vision, tag, requires in (
        (folder, "1.12.1", "0.13.1", linux, []),
        (folder, "2.8.0", "0.23.0", linux, runtime(12, "12.8.90", "9.10.2.21")),
        (folder, "2.13.0", "0.28.0", linux, []),  # A CPU build under the plain version, as some mirrors have.
        (folder, "2.14.0", "0.29.0", linux, runtime(13, "13.0.96", "9.24.0.43")),
        (folder, "2.14.0", "0.29.0", "py3-none-manylinux2014_aarch64", runtime(13, "13.0.96", "9.24.0.43")),
        (folder, "2.14.0", "0.29.0", windows, []),
        (folder, "2.14.1+cpu", "0.29.1+cpu", linux, []),
        (vendor, "2.14.0+cu126", "0.29.0+cu126", linux, runtime(12, "12.6.77", "9.10.2.21")),
        (vendor, "2.14.0+cu126", "0.29.0+cu126", windows, []),
        (vendor, "2.14.0+cu130", "0.29.0+cu130", windows, []),
    ):
        make_wheel(place, "torch", version, requires=requires, tag=tag)
        make_wheel(place, "torchvision", vision, requires=[f"torch=={version}"], tag=tag)
    make_wheel(folder, "numpy", "2.2.6", tag="py3-none-manylinux2014_aarch64")
    make_wheel(folder, "timm", "1.0", requires=["torch"])
    make_wheel(folder, "jax", "0.12.0", requires=["jaxlib==0.12.0", "numpy>=2"])
    for name in ("jaxlib", "jax-cuda12-plugin"):
        make_wheel(folder, name, "0.12.0", tag=linux)
    for name, version in (("cupy-cuda101", "9.6.0"), ("cupy-cuda12x", "14.0.0"), ("cupy-cuda13x", "14.0.0")):
        make_wheel(folder, name, version, requires=["numpy"])


def _add_ordinary_packages(channel: Channel) -> None:
    channel.add("tqdm", "4.66", depends=["python"], files={f"{SITE}/tqdm.py": ""})
    channel.add("pandas", "1.5.3", depends=["python >=3.8", "numpy >=1.21"])
    channel.add("pandas", "3.0.0", depends=["python >=3.10", "numpy >=2.5"])
    channel.add("tensorflow-hub", "0.16", depends=["python", "tensorflow"])
    channel.add("xgboost", "3.0", "cpu_0", depends=["python"])
    channel.add("lightning", "2.5", depends=["python", "pytorch"])
    channel.add("xgboost", "2.0", "cuda_0", depends=["python", "cuda-version 12.6.*"])
    # old-tool rules out a newer Python only through old-core, where only the solver sees it.
    channel.add("old-core", "1.0", depends=["python <3.9"])
    channel.add("old-tool", "1.0", depends=["old-core"])
    channel.add("impossible", "1.0", depends=["old-core", "pandas 3.*"])
    channel.add("fails-to-link", "1.0", files={"bin/.fails-to-link-post-link.sh": "echo no licence >&2; exit 3\n"})


def _add_wheels(folder: Path, scratch: Path) -> None:
    for version, (month, oldest, newest, requires) in TENSORFLOW.items():
        uploaded = datetime.strptime(month, "%Y-%m").replace(tzinfo=timezone.utc)
        files = {"tensorflow/__init__.py": f"__version__ = {version!r}\n{FAKE_TENSORFLOW}", "tensorflow/python.py": ""}
        if version == "2.22.0":
            extra = ["nvidia-cuda-runtime-cu12>=12.5.82,<13", "nvidia-cudnn-cu12>=9.10.2.21,<10"]
            requires = [*requires, *(f"{each}; extra == 'and-cuda'" for each in extra)]
        names = ["tensorflow-gpu"] if version.startswith("1.") else ["tensorflow", "tensorflow-cpu"]
        for minor in range(oldest, newest + 1):
            for platform in ("manylinux2014_x86_64", "win_amd64"):
                tag = f"cp3{minor}-cp3{minor}{'m' if minor < 8 else ''}-{platform}"
                for name in names:
                    make_wheel(folder, name, version, requires=requires, tag=tag, files=files, uploaded=uploaded)
    for version, year in (
        ("2.2.4", 2018),
        ("2.3.1", 2019),
        ("2.4.3", 2020),
        ("2.8.0", 2022),
        ("2.10.0", 2022),
        ("2.13.1", 2023),
        ("2.14.0", 2023),
        ("3.12.0", 2025),
    ):
        make_wheel(folder, "keras", version, requires=["h5py"], uploaded=datetime(year, 1, 1, tzinfo=timezone.utc))
    make_wheel(folder, "tensorboard", "2.10.1", requires=["protobuf>=3.9.2,<3.20"])
    for version, year in (("1.0.0", 2021), ("2.3.0", 2025)):
        make_wheel(folder, "absl-py", version, uploaded=datetime(year, 1, 1, tzinfo=timezone.utc))
    make_sdist(folder, "gast", "0.2.2")
    make_wheel(folder, "einops", "0.8.0")
    make_wheel(folder, "tqdm", "4.50.2")
    make_wheel(folder, "pillow", "6.2.0", tag="cp37-cp37m-manylinux2014_x86_64")
    make_sdist(folder, "docopt", "0.6.2")
    make_wheel(folder, "needs-docopt", "1.0", requires=["docopt>=0.6"])
    make_wheel(folder, "tensorflow-hub", "0.16.1", requires=["tensorflow"])
    make_wheel(folder, "tensorflow-extras", "0.23.0", requires=["tensorflow"])
    make_wheel(folder, "fails-to-install", "1.0", files={"fails_to_install-1.0.data/nowhere/file": ""})

    for libraries, name in CUDA_12.values():
        files = _libraries(f"nvidia/{name.replace('-', '_')}/lib", libraries, scratch)
        make_wheel(folder, f"nvidia-{name}-cu12", "12.9.1", files=files)
        make_wheel(folder, f"nvidia-{name}-cu11", "11.8.89")
    for version in ("8.9.7.29", "9.10.2.21", "9.29.0.40"):
        make_wheel(folder, "nvidia-cudnn-cu12", version, files=_libraries("nvidia/cudnn/lib", CUDNN_9, scratch))
    for version in ("8.6.0.163", "8.9.6.50", "9.1.0.70"):
        make_wheel(folder, "nvidia-cudnn-cu11", version)
    tools = {"nvidia/cuda_nvcc/bin/ptxas": PTXAS, "nvidia/cuda_nvcc/nvvm/libdevice/libdevice.10.bc": "bitcode"}
    make_wheel(folder, "nvidia-cuda-nvcc-cu11", "11.8.89", files=tools)
    make_wheel(folder, "nvidia-cuda-nvcc-cu12", "12.9.86", files=tools)


def _libraries(folder: str, names: str, scratch: Path) -> dict[str, bytes]:
    return {f"{folder}/{name}": shared_object(name, scratch) for name in names.split() if INSTALLABLE}


@cache
def shared_object(name: str, scratch: Path, source: str = "") -> bytes:
    compiler = shlex.split(os.environ.get("CC", "")) or [shutil.which("cc") or "gcc"]
    library = scratch / "library.so"
    command = [*compiler, "-shared", "-nostdlib", f"-Wl,-soname,{name}", "-o", str(library), "-x", "c", "-"]
    subprocess.run(command, input=source.encode(), check=True)
    return library.read_bytes()
