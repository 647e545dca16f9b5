"""Read the facts of a package from its binaries, before it is installed. This runs none of its code."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..catalogue import cuda, filenames
from ..catalogue.frameworks import frameworks
from ..catalogue.library_code import LibraryCode, Targets, exempt
from ..catalogue.ranges import ANY, contains, intersect, order
from ..catalogue.scanned_code import ScannedCode
from ..model import BuiltFor, GpuFacts, Libraries
from ..scanner.imports import linked_libraries
from ..scanner.sources import opened_binary, scan_member
from ..wheels import Unpacked
from .linkage import Files, is_frameworks_library, is_plain_library, libraries_among

#: The file name of a CUDA library, as `libcublas.so.12` or `cublas64_12.dll`: its stem and its version.
_FILE_NAME = re.compile(r"(?:lib)?([a-z_]+?)(?:\.so\.|64_|_)(\d+(?:\.\d+)?)[\d._]*(?:dll)?", re.IGNORECASE)
#: The libraries whose file names tell which CUDA they belong to.
_TOOLKIT_STEMS = ("cudart", "cublas", "cublaslt", "cufft", "curand", "cusolver", "cusparse", "nvrtc", "nvjitlink")
#: The stems of NVIDIA's libraries, which a wheel may bundle.
_NVIDIA_STEM = re.compile(r"cu(dart|dnn|blas|fft|rand|solver|sparse|tensor)|nv(jpeg|rtc|JitLink)|npp")
#: The CUDA that a library's path says it is for, as in `libkernels_cuda124.so` or `cu12/kernels.dll`.
_CUDA_TAG = re.compile(r"(?<![a-z])cu(?:da)?_?(1\d)_?(\d?)(?!\d)", re.IGNORECASE)
#: A fatbin for fewer generations of cards than this is tuned for particular cards.
_MIN_GENERATIONS = 3
#: A smaller share of the fatbins than this does not show what the rest was built for.
_MIN_SHARE = 0.05
_TOP_LEVEL_MODULE = re.compile(r"([A-Za-z]\w*)(?:/__init__\.py|\.py|\.(?:cp|abi3)[\w-]*\.(?:so|pyd))", re.ASCII)
_MAX_MODULES = 3


@dataclass(frozen=True)
class _Binary:
    code: LibraryCode
    #: The file names that the loader must find. `code.needs` also has those that the file may open as it runs.
    linked: tuple[str, ...]


def files_of(wheel: Unpacked) -> dict[str, Path]:
    return {member.name: Path(wheel.folder, str(number)) for number, member in enumerate(wheel.members)}


def read_wheel(title: str, wheel: Unpacked) -> GpuFacts | None:
    return read_files(title, files_of(wheel))


def read_files(title: str, files: Files) -> GpuFacts | None:
    """Return what a package needs. Return None if it has no GPU code, and links to neither CUDA nor a framework."""
    binaries = _without_bundled_needs(_without_unused_cudnn(list(_binaries(files))))
    # A TensorRT provider, a faster path for newer cards and their like rule nothing out.
    essential = [each for each in binaries if not exempt(each.code) and not _uses_tensorrt(each)]
    on_gpu = [each for each in essential if each.code.fatbins or _toolkit_files(each.linked)]
    built_for = _framework(binaries)
    if not on_gpu and not built_for:
        return None
    facts = GpuFacts(title, "binary", built_for=built_for, modules=module_names(files))
    if not on_gpu:
        return replace(facts, cpu_build=not any(each.code.fatbins for each in binaries))
    return _with_gpu_needs(facts, on_gpu, _cudnn(essential))


def _with_gpu_needs(facts: GpuFacts, on_gpu: Sequence[_Binary], cudnn: str | None) -> GpuFacts:
    """Add what a wheel's binaries that use CUDA need."""
    toolkits, has_variants = _usable_toolkits(on_gpu)
    cuda_range = _range(toolkits)
    if has_variants:
        return replace(facts, needs=Libraries(cuda_range, cudnn))
    with_code = {each.code.name: each.code for each in on_gpu if each.code.fatbins}
    general = _general(list(with_code.values()))
    # The fatbins that were left out count here, because they may be the only ones with PTX.
    built_with = _built_with([with_code[library.name] for library in general])
    links_runtime = _links_runtime(on_gpu)
    if cuda_range and links_runtime and not facts.built_for:
        cuda_range = _with_floor(cuda_range, built_with)
    return replace(
        facts,
        code=tuple(map(ScannedCode, general)),
        needs=Libraries(cuda_range, cudnn),
        static_cuda=None if links_runtime else built_with,
        binaries=tuple(each.code.name for each in on_gpu),
    )


def cuda_tag(path: str) -> str | None:
    """Return the CUDA version that a library's path names, such as `12.4` or `12`."""
    found = _CUDA_TAG.search(path)
    return ".".join(filter(None, found.groups())) if found else None


def _binaries(files: Files) -> Iterator[_Binary]:
    for name, path in libraries_among(files).items():
        code = scan_member(path, name)
        with opened_binary(path, name) as stream:
            if code and stream:
                yield _Binary(code, linked_libraries(stream))


def _without_unused_cudnn(binaries: list[_Binary]) -> list[_Binary]:
    """Leave out a bundled cuDNN that nothing else refers to. ctranslate2's Windows wheels have one from 4.6.3 on."""
    others = [each for each in binaries if not _is_cudnn(each)]
    names = [name for each in others for name in (*each.linked, *each.code.needs)]
    return binaries if any("cudnn" in name.lower() for name in names) else others


def _without_bundled_needs(binaries: Sequence[_Binary]) -> list[_Binary]:
    """Leave each binary with only the names of the libraries that the wheel does not hold itself."""
    # A Python module may be named after the library that it wraps, as `cufft.cpython-312-x86_64-linux-gnu.so` is.
    libraries = [each.code for each in binaries if is_plain_library(each.code.filename)]
    # A file also answers to the shorter forms of its version, as libcudart.so.12.4.127 does to libcudart.so.12.
    files = tuple(f"{each.code.filename.lower()}." for each in binaries)
    # A bundled library is often renamed, and its old name stays among the strings. So those are compared by stem.
    stems = {library.stem.lower() for library in libraries}
    if not any(each.code.fatbins for each in binaries if _is_cudnn(each)):
        # From version 8 on, libcudnn is a small front with no GPU code. Bundled alone, it opens the rest by name.
        stems.discard("cudnn")
    names = {name for each in binaries for name in each.linked}
    held = {name for name in names if any(file.startswith(f"{name.lower()}.") for file in files)}
    result = []
    for binary in binaries:
        linked = tuple(name for name in binary.linked if name not in held)
        named = tuple(name for name in binary.code.needs if LibraryCode(name, ()).stem.lower() not in stems)
        result.append(_Binary(replace(binary.code, needs=named), linked))
    return result


def _is_cudnn(binary: _Binary) -> bool:
    return binary.code.stem.startswith("cudnn") and is_plain_library(binary.code.filename)


def _uses_tensorrt(binary: _Binary) -> bool:
    return "tensorrt" in binary.code.filename or any("nvinfer" in name for name in binary.linked)


def _links_runtime(binaries: Sequence[_Binary]) -> bool:
    return any(stem == "cudart" for each in binaries for stem, _ in _toolkit_files(each.linked))


def _usable_toolkits(binaries: Sequence[_Binary]) -> tuple[set[str], bool]:
    """Return the CUDA versions that some binaries can load, and whether each binary is a variant for one CUDA.

    A package loads just one of its variants.
    """
    choices = list(filter(None, (_toolkits(each) for each in binaries)))
    common = set.intersection(*choices) if choices else set()
    tags = {cuda_tag(each.code.name) for each in binaries} - {None}
    if len(tags) > 1 or (choices and not common):
        return set().union(*choices), True
    return common, False


def _with_floor(versions: str, built_with: str | None) -> str:
    """Leave out the runtimes older than the compiler, because they may lack functions that the wheel calls."""
    if built_with and contains(versions, built_with) and not built_with.endswith(".0"):
        return intersect(versions, f">={built_with}")
    return versions


def _cuda_files(names: Sequence[str]) -> list[tuple[str, str]]:
    """Return the stem and the version of each name that has the form of a CUDA library's."""
    found = (_FILE_NAME.fullmatch(name) for name in names)
    return [(each[1].lower(), each[2]) for each in found if each]


def _toolkit_files(names: Sequence[str]) -> list[tuple[str, str]]:
    return [(stem, version) for stem, version in _cuda_files(names) if stem in _TOOLKIT_STEMS]


def _toolkits(binary: _Binary) -> set[str]:
    """Return the CUDA versions that have the files which a binary loads. The set is empty if it loads none.

    What it links to binds. Where it only names files, several versions of one library are alternatives.
    """
    files = _toolkit_files(binary.linked) or _toolkit_files(binary.code.needs)
    by_stem: dict[str, set[str]] = {}
    for stem, version in files:
        by_stem.setdefault(stem, set()).update(filenames.toolkits_with(stem, version))
    if not by_stem:
        return set()
    return set.intersection(*by_stem.values()) or set.union(*by_stem.values())


def _cudnn(binaries: Sequence[_Binary]) -> str | None:
    """Return the range of cuDNN that the binaries load from the environment."""
    linked = [name for binary in binaries for name in binary.linked]
    named = [name for binary in binaries for name in binary.code.needs]
    for names in (linked, named):
        files = _cuda_files(names)
        majors = {version.partition(".")[0] for stem, version in files if stem.startswith("cudnn")}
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
    # NVIDIA's bundled libraries serve more cards than the wheel's own code, so they count only where it has none.
    own = [library for library in libraries if not _NVIDIA_STEM.match(library.stem)] or libraries
    own = list(map(_usual_code, own))
    # Nor does a small helper that was built for more cards than the main library say what the wheel serves.
    total = sum(_size(library) for library in own if _generations(library) >= _MIN_GENERATIONS)
    large = [library for library in own if _size(library) >= _MIN_SHARE * total] or own
    widest = max(map(_generations, large), default=0)
    return [library for library in large if _generations(library) == widest]


def _size(library: LibraryCode) -> int:
    return sum(count for _, count in library.fatbins)


def _generations(library: LibraryCode) -> int:
    return max(targets.generations for targets, _ in library.fatbins)


def _usual_code(library: LibraryCode) -> LibraryCode:
    """Leave out the fatbins that do not tell which cards a library was built for.

    Those that begin at a newer card than usual are faster paths. A fifth of onnxruntime-gpu 1.27's fatbins begin at
    compute 8.0, and it supports 7.5. A few that span more cards than usual were linked in from elsewhere.
    """

    def oldest(targets: Targets) -> int:
        return min(arch.number for arch in targets.sass + targets.ptx)

    wide = [(targets, count) for targets, count in library.fatbins if targets.generations >= _MIN_GENERATIONS]
    if not wide:
        return library
    usual, usual_count = wide[0]
    kept = []
    for targets, count in library.fatbins:
        linked_in = targets.generations > usual.generations and count < _MIN_SHARE * usual_count
        if oldest(targets) <= oldest(usual) and not linked_in:
            kept.append((targets, count))
    return replace(library, fatbins=tuple(kept))


def _built_with(libraries: Sequence[LibraryCode]) -> str | None:
    """Return the CUDA that compiled some libraries, as the version of their PTX tells it."""
    versions = {targets.ptx_isa for library in libraries for targets, _ in library.fatbins if targets.ptx_isa}
    return max(filter(None, map(_toolkit_for_ptx, versions)), key=order, default=None)


def _toolkit_for_ptx(version: tuple[int, int]) -> str | None:
    """Return the CUDA that writes a version of PTX. For one that is newer than the catalogue, return a lower bound."""
    major, minor = version
    known = (cuda.toolkit_for_ptx(f"{major}.{older}") for older in range(min(minor, 9), -1, -1))
    return next(filter(None, known), None)


def _framework(binaries: Sequence[_Binary]) -> BuiltFor | None:
    linked = {name for binary in binaries for name in binary.linked}
    for framework in frameworks().values():
        if any(is_frameworks_library(name, framework) for name in linked):
            return BuiltFor(framework.name, ANY, links=True)
    return None


def module_names(files: Iterable[str]) -> tuple[str, ...]:
    """Return the public names under which a package with these files is imported."""
    names = set()
    project = ""
    for path in files:
        module = _TOP_LEVEL_MODULE.fullmatch(path)
        if module:
            names.add(module[1])
        elif path.endswith(".dist-info/METADATA"):
            project = path.lower()
    # Beside the module that the project is named after, the others are often stray files that cannot be imported.
    names = {name for name in names if project.startswith((f"{name.lower()}-", f"{name.lower()}_"))} or names
    return tuple(sorted(names - {"test", "tests", "examples", "docs", "benchmarks", "setup"}))[:_MAX_MODULES]
