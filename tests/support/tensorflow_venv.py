"""Build a real venv with a miniature TensorFlow and CUDA, whose shared objects hold real fatbins."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import tempfile
import venv
from functools import cache
from pathlib import Path

from .binaries import Make
from .world import SITE

CUDA_11 = ["cudart.so.11.0", "cublas.so.11", "cublasLt.so.11", "cufft.so.10", "curand.so.10"]
CUDA_11 += ["cusolver.so.11", "cusparse.so.11"]
CUDNN_8 = [f"cudnn_{part}_{use}.so.8" for part in ("ops", "cnn", "adv") for use in ("infer", "train")]
EVERY_CARD = "35 50 60 70 75 80"


@cache
def library(sass: str = "", ptx: str = "", source: str = "", options: tuple[str, ...] = (), needs: str = "") -> bytes:
    """Compile a shared object with GPU code for the cards in `sass` and `ptx`. It links to the library `needs`."""
    compiler = [*(shlex.split(os.environ.get("CC", "")) or [shutil.which("cc") or "gcc"]), "-shared", "-nostdlib"]
    code = ",".join(map(str, Make().fatbin(sass, ptx))) if sass or ptx else "0"
    source = f"const unsigned char code[] = {{{code}}};\n{source}"
    with tempfile.TemporaryDirectory() as folder:
        if needs:
            Path(folder, needs).write_bytes(library())
            options += ("-Wl,--no-as-needed", "-L.", f"-l:{needs}")
        command = [*compiler, "-fPIC", "-o", "out.so", "-x", "c", "-", "-x", "none", *options]
        subprocess.run(command, input=source.encode(), cwd=folder, check=True)
        return Path(folder, "out.so").read_bytes()


def cudnn(version: int) -> bytes:
    """Compile a cuDNN main library that reports this version, such as 8100 for 8.1.0."""
    source = f"long cudnnGetVersion(void) {{ return {version}; }}"
    return library(source=source, options=("-Wl,--enable-new-dtags,-rpath,$ORIGIN",))


def framework_library(sass: str = EVERY_CARD, ptx: str = "", runpath: str = "$ORIGIN/../nvidia/all/lib") -> bytes:
    return library(sass, ptx, options=(f"-Wl,--enable-new-dtags,-rpath,{runpath}",))


def add_package(site: Path, name: str, version: str, requires=(), files=None) -> None:
    """Write a package's metadata and files into `site`, leaving any other version in place."""
    metadata = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {each}" for each in requires)]
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    Make.folder(
        site, {f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *metadata, ""]).encode(), **(files or {})}
    )


def add_cuda(folder: Path, cudnn_version: int = 8100) -> Path:
    files = {f"lib{name}": library(EVERY_CARD) for name in (*CUDA_11, *CUDNN_8)}
    return Make.folder(folder, files | {"libcudnn.so.8": cudnn(cudnn_version)})


class TensorFlowVenv:
    """A venv with TensorFlow 2.10.1 in which the doctor finds nothing wrong."""

    def __init__(self, prefix: Path):
        venv.create(prefix, symlinks=True)
        self.prefix = prefix
        self.site = prefix / SITE
        self.cuda = add_cuda(self.site / "nvidia/all/lib")
        self.binary = self.site / "tensorflow/libtensorflow_framework.so.2"
        self.install("tensorflow", "2.10.1", ["numpy>=1.20", "protobuf>=3.9.2,<3.20", "pywin32; os_name == 'nt'"])
        Make.folder(self.binary.parent, {"__init__.py": b"", self.binary.name: framework_library()})
        for name, version in ("numpy", "1.26.4"), ("protobuf", "3.19.6"), ("keras", "2.10.0"):
            self.install(name, version)

    def install(self, name: str, version: str, requires=(), files=None) -> None:
        self.remove(name)
        add_package(self.site, name, version, requires, files)

    def remove(self, name: str) -> None:
        for info in self.site.glob(f"{name.replace('-', '_')}-*.dist-info"):
            shutil.rmtree(info)
