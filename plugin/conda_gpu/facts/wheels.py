"""Read the facts of a wheel from its binaries, before it is installed. This runs none of its code."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..catalogue import cuda, filenames
from ..catalogue.frameworks import frameworks
from ..catalogue.library_code import LibraryCode, exempt
from ..catalogue.ranges import ANY, intersect, order
from ..catalogue.scanned_code import ScannedCode
from ..model import BuiltFor, GpuFacts, Libraries
from ..scanner.elf import read_dynamic_section
from ..scanner.sources import is_library, scan_member
from ..wheels import Unpacked

#: The file name of a CUDA library, as `libcublas.so.12` or `cublas64_12.dll`: its stem and its version.
_FILE_NAME = re.compile(r"(?:lib)?([a-z_]+?)(?:\.so\.|64_|_)(\d+(?:\.\d+)?)[\d._]*(?:dll)?", re.IGNORECASE)
#: The libraries whose file names tell which CUDA they belong to.
_TOOLKIT_STEMS = ("cudart", "cublas", "cublaslt", "cufft", "curand", "cusolver", "cusparse", "nvrtc", "nvjitlink")
_MAX_MODULES = 3


@dataclass(frozen=True)
class _Binary:
    code: LibraryCode
    #: The file names that the loader must find. Only an ELF file has any here. A PE file's are among `code.needs`.
    linked: tuple[str, ...]


def read_wheel(title: str, wheel: Unpacked) -> GpuFacts | None:
    """Return what a wheel needs. Return None if it has no GPU code, and links to neither CUDA nor a framework."""
    binaries = list(_binaries(wheel))
    bundled = {binary.code.stem.lower() for binary in binaries}
    # A TensorRT provider, a faster path for newer cards and their like rule nothing out.
    essential = [each for each in binaries if not exempt(each.code) and not _uses_tensorrt(each)]
    on_gpu = [each for each in essential if each.code.fatbins or _toolkit_files(_certain_names(each), bundled)]
    built_for = _framework(binaries)
    if not on_gpu:
        return (
            GpuFacts(title, "binary", cpu_build=True, built_for=built_for, modules=_modules(wheel))
            if built_for
            else None
        )

    choices = [toolkits for each in on_gpu if (toolkits := _toolkits(each, bundled))]
    toolkits = set.intersection(*choices) if choices else set()
    # With no CUDA in common, there is one library for each CUDA, and the package loads just one of them.
    has_variants = bool(choices) and not toolkits
    general = [] if has_variants else _general([each.code for each in on_gpu if each.code.fatbins])
    built_with = _built_with(general)
    links_runtime = any(stem == "cudart" for each in on_gpu for stem, _ in _toolkit_files(each.linked, bundled))
    cuda_range = _range(toolkits or set().union(*choices))
    if cuda_range and links_runtime and not built_for and built_with in toolkits:
        # It may call functions that an older runtime of the same major version lacks.
        cuda_range = intersect(cuda_range, f">={built_with}")
    return GpuFacts(
        title,
        "binary",
        code=tuple(map(ScannedCode, general)),
        needs=Libraries(cuda_range, _cudnn(essential, bundled)),
        static_cuda=None if links_runtime else built_with,
        built_for=built_for,
        modules=_modules(wheel),
        binaries=() if has_variants else tuple(each.code.name for each in on_gpu),
    )


def _binaries(wheel: Unpacked) -> Iterator[_Binary]:
    for number, member in enumerate(wheel.members):
        path = Path(wheel.folder, str(number))
        if is_library(member.name) and (code := scan_member(path, member.name)):
            yield _Binary(code, read_dynamic_section(path).needed)


def _uses_tensorrt(binary: _Binary) -> bool:
    return "tensorrt" in binary.code.filename or any("nvinfer" in name for name in binary.linked)


def _certain_names(binary: _Binary) -> Sequence[str]:
    """Return the libraries that a binary certainly loads. Until PE imports are read, a DLL's strings stand for them."""
    return binary.code.needs if binary.code.filename.lower().endswith(".pyd") else binary.linked


def _cuda_files(names: Sequence[str], bundled: set[str]) -> list[tuple[str, str]]:
    """Return the stem and the version of each named library that the wheel does not hold itself."""
    found = (_FILE_NAME.fullmatch(name) for name in names)
    return [(each[1].lower(), each[2]) for each in found if each and each[1].lower() not in bundled]


def _toolkit_files(names: Sequence[str], bundled: set[str]) -> list[tuple[str, str]]:
    return [(stem, version) for stem, version in _cuda_files(names, bundled) if stem in _TOOLKIT_STEMS]


def _toolkits(binary: _Binary, bundled: set[str]) -> set[str]:
    """Return the CUDA versions that have the files which a binary loads. The set is empty if it loads none.

    What it links to binds. Where it only names files, several versions of one library are alternatives.
    """
    files = _toolkit_files(binary.linked, bundled) or _toolkit_files(binary.code.needs, bundled)
    by_stem: dict[str, set[str]] = {}
    for stem, version in files:
        by_stem.setdefault(stem, set()).update(filenames.toolkits_with(stem, version))
    if not by_stem:
        return set()
    return set.intersection(*by_stem.values()) or set.union(*by_stem.values())


def _cudnn(binaries: Sequence[_Binary], bundled: set[str]) -> str | None:
    linked = [name for binary in binaries for name in binary.linked]
    named = [name for binary in binaries for name in binary.code.needs]
    for names in (linked, named):
        majors = {
            version.partition(".")[0] for stem, version in _cuda_files(names, bundled) if stem.startswith("cudnn")
        }
        if majors:
            return "|".join(f"{major}.*" for major in sorted(majors, key=int))
    return None


def _range(toolkits: set[str]) -> str | None:
    """Write some CUDA versions as a range. A major version that is there in full also covers its later releases."""
    parts = []
    for major in sorted({toolkit.partition(".")[0] for toolkit in toolkits}, key=int):
        known = cuda.toolkits(f"{major}.*")
        if toolkits.issuperset(known):
            parts.append(f"{major}.*")
        else:
            parts += [f"{toolkit}.*" for toolkit in reversed(known) if toolkit in toolkits]
    return "|".join(parts) or None


def _general(libraries: Sequence[LibraryCode]) -> list[LibraryCode]:
    """Keep the libraries that were built for as many generations of cards as any. The others are for special cards."""

    def generations(library: LibraryCode) -> int:
        return max(targets.generations for targets, _ in library.fatbins)

    widest = max(map(generations, libraries), default=0)
    return [library for library in libraries if generations(library) == widest]


def _built_with(libraries: Sequence[LibraryCode]) -> str | None:
    """Return the CUDA that compiled some libraries, as the version of their PTX tells it."""
    versions = {targets.ptx_isa for library in libraries for targets, _ in library.fatbins if targets.ptx_isa}
    toolkits = filter(None, (cuda.toolkit_for_ptx(f"{major}.{minor}") for major, minor in versions))
    return max(toolkits, key=order, default=None)


def _framework(binaries: Sequence[_Binary]) -> BuiltFor | None:
    own = {binary.code.filename for binary in binaries}
    linked = {name for binary in binaries for name in binary.linked} - own
    for framework in frameworks().values():
        if any(name.startswith(framework.extension_links) for name in linked):
            return BuiltFor(framework.name, ANY, links=True)
    return None


def _modules(wheel: Unpacked) -> tuple[str, ...]:
    """Return the public names under which a wheel is imported."""
    names = set()
    for member in wheel.members:
        if found := re.fullmatch(
            r"([A-Za-z]\w*)(?:/__init__\.py|\.py|\.(?:cp|abi3)[\w-]*\.(?:so|pyd))", member.name, re.ASCII
        ):
            names.add(found[1])
    return tuple(sorted(names - {"test", "tests", "examples", "docs", "benchmarks", "setup"}))[:_MAX_MODULES]
