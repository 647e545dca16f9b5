"""Finds NVIDIA's compilers on this computer, and has them build an empty kernel."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from conda_gpu.catalogue.drivers import version_tuple
from conda_gpu.catalogue.library_code import Arch, LibraryCode, Targets
from conda_gpu.catalogue.tables import table
from conda_gpu.scanner.fatbin import read_fatbin
from conda_gpu.scanner.window import Window

from .children import CannotRun, ask, run

SOURCE = 'extern "C" __global__ void nothing() {}'
PTX = ".version {version}\n.target sm_{arch}\n.address_size 64\n.visible .entry nothing() {{ ret; }}\n"
SECONDS = 120

# These patterns are relative to a folder of Python packages, a conda environment or a toolkit.
_NVRTC = ("nvidia/*/lib/libnvrtc.so.*", "torch/lib/libnvrtc[.-][!b]*", "lib/libnvrtc.so.*", "lib64/libnvrtc.so.*")
_NVRTC_DLL = tuple(f"{folder}/nvrtc64_*_0.dll" for folder in ("nvidia/*/bin/**", "torch/lib", "Library/bin", "bin"))
_PTXAS = ("nvidia/*/bin/ptxas", "nvidia/*/bin/ptxas.exe", "triton/backends/nvidia/bin/ptxas", "bin/ptxas")


@dataclass(frozen=True)
class Kernel:
    arch: Arch
    is_ptx: bool

    @property
    def target(self) -> str:
        return f"{'compute' if self.is_ptx else 'sm'}_{self.arch}"


@dataclass(frozen=True)
class Compiler:
    #: The kind of compiler: nvcc, NVRTC or ptxas.
    kind: str
    path: Path
    cuda: str
    #: The architectures that the compiler supports, such as 86.
    numbers: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.kind} {self.cuda}"

    def variants(self, number: int) -> list[Arch]:
        """Return an architecture's plain target, and its `a` and `f` targets where this compiler has them."""
        archs = [Arch(number)]
        if number >= 90 and version_tuple(self.cuda) >= (12, 0):
            archs.append(Arch(number, "a"))
        if number >= 100 and version_tuple(self.cuda) >= (12, 9):
            archs.append(Arch(number, "f"))
        return archs

    def build(self, kernel: Kernel, output: Path) -> LibraryCode:
        """Compile the kernel to `output`, and return the description that the fit rule takes. Raises CannotRun."""
        builders = {"nvcc": self._with_nvcc, "NVRTC": self._with_nvrtc, "ptxas": self._with_ptxas}
        builders[self.kind](kernel, output)
        targets = _scan_fatbin(output) if self.kind == "nvcc" else _requested_targets(kernel, output)
        return LibraryCode.of(kernel.target, {targets: 1})

    def _with_nvrtc(self, kernel: Kernel, output: Path) -> None:
        # Without this option, newer releases start the driver and write to its cache.
        options = ["--no-cache"] if version_tuple(self.cuda) >= (12, 9) else []
        ask("nvrtc_compile", self.path, SOURCE, kernel.target, output, *options, seconds=SECONDS)

    def _with_nvcc(self, kernel: Kernel, output: Path) -> None:
        source = output.with_suffix(".cu")
        source.write_text(SOURCE + "\n")
        code = f"-gencode=arch=compute_{kernel.arch},code={kernel.target}"
        _output_of([self.path, "-fatbin", "-Xfatbin=-compress=false", code, source, "-o", output])

    def _with_ptxas(self, kernel: Kernel, output: Path) -> None:
        known = [
            version
            for version, cuda in table("cuda")["ptx_isa"].items()
            if version_tuple(cuda) <= version_tuple(self.cuda)
        ]
        source = output if kernel.is_ptx else output.with_suffix(".ptx")
        source.write_text(PTX.format(version=max(known, key=version_tuple), arch=kernel.arch))
        if not kernel.is_ptx:
            _output_of([self.path, f"-arch={kernel.target}", source, "-o", output])


def find(folders: Sequence[Path]) -> tuple[list[Compiler], list[str]]:
    """Return one compiler of each kind and version, and why any others cannot be used."""
    found: dict[tuple[str, str], Compiler] = {}
    problems = []
    for kind, path in _candidates(folders):
        try:
            compiler = _inspect_compiler(kind, path)
        except CannotRun as problem:
            problems.append(f"{kind}: {problem}")
        else:
            # nvcc runs its own ptxas.
            if kind != "ptxas" or ("nvcc", compiler.cuda) not in found:
                found.setdefault((kind, compiler.cuda), compiler)
    return list(found.values()), problems


def _candidates(folders: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    for program in "nvcc", "ptxas":
        path = shutil.which(program)
        if path:
            yield program, Path(path)
    for kind, patterns in ("NVRTC", _NVRTC + _NVRTC_DLL), ("ptxas", _PTXAS):
        paths: set[Path] = set()
        for folder, pattern in product(folders, patterns):
            paths.update(path.resolve() for path in folder.glob(pattern))
        yield from ((kind, path) for path in sorted(paths) if ".alt." not in path.name)


def _inspect_compiler(kind: str, path: Path) -> Compiler:
    if kind == "NVRTC":
        answer = ask("nvrtc_targets", path, seconds=SECONDS)
        return Compiler(kind, path, answer["cuda"], tuple(sorted(answer["numbers"])))
    release = re.search(r"release (\d+\.\d+)", _output_of([path, "--version"]))
    if not release:
        raise CannotRun("it does not report its version")
    known = re.findall(r"'sm_(\d+)'", _output_of([path, "--help"]))
    return Compiler(kind, path, release[1], tuple(sorted(set(map(int, known)))))


def _output_of(command: Sequence[object]) -> str:
    finished = run(command, SECONDS)
    if finished.status != 0:
        raise CannotRun(finished.ending)
    return finished.output


def _scan_fatbin(fatbin: Path) -> Targets:
    with fatbin.open("rb") as stream:
        targets = read_fatbin(Window(stream, fatbin.stat().st_size))
    if targets is None:
        raise CannotRun("the scanner does not recognise nvcc's fatbin")
    return targets


def _requested_targets(kernel: Kernel, image: Path) -> Targets:
    """Describe bare machine code or PTX. The scanner reads only fatbins, which NVRTC and ptxas do not write."""
    if not kernel.is_ptx:
        return Targets((kernel.arch,))
    version = re.search(rb"\.version (\d+)\.(\d+)", image.read_bytes())
    if not version:
        raise CannotRun("the PTX has no version")
    return Targets((), (kernel.arch,), (int(version[1]), int(version[2])))
