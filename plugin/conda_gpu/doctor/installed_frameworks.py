"""Find each installed framework, and the CUDA libraries that it would really load.

Where the catalogue and the installed binaries disagree, the binaries win.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..catalogue import cuda, filenames, packages
from ..catalogue.frameworks import Build, Framework, frameworks, listed_for
from ..catalogue.ranges import ANY, lowest_version, order, series
from ..environment.layout import Layout, cudnn_parts
from ..facts.binaries import scan_libraries
from ..facts.builds import builds_in
from ..facts.locks import runtime_in
from ..model import Lock
from ..scanner import LibraryCode
from ..scanner.elf import read_dynamic_section
from .loader import Loader
from .subject import Subject
from .visible_packages import VisiblePackages

#: Matches the CUDA libraries that a binary may link to. It leaves out the driver's libcuda, libcurl and libcups.
_CUDA_LIBRARY = re.compile(r"lib(cu(?!da\.|rl|ps)|nccl|nvrtc|nvJitLink)")
#: Matches a CUDA version in a label such as `+cu118` (groups 1 and 2), or in a build-info file (groups 3 and 4).
_STATED_CUDA = re.compile(r"\+cu(?:da)?(\d\d)\.?(\d?)|cuda(?:_version)?\b[^\d\n,]{1,25}(?:64_)?(\d\d?)\.?(\d)\b")


@dataclass(frozen=True)
class InstalledFramework:
    build: Build
    layout: Layout
    loader: Loader
    #: The framework's own binaries.
    binaries: list[Path]
    #: The GPU code in those binaries.
    code: list[LibraryCode]
    is_gpu_build: bool
    #: The CUDA version that the framework was built with, as `major.minor`, if it is known.
    built_with: str | None
    #: Maps each library name that the framework asks for to the file that loads, or to None if none is found.
    libraries: Mapping[str, Path | None]
    #: The versions of CUDA and cuDNN that load.
    cuda: str | None = None
    cudnn: str | None = None

    @property
    def framework(self) -> Framework:
        return self.build.framework

    @property
    def essential_packages(self) -> set[str]:
        """Return the names of the packages that break the framework if their version is wrong."""
        companions = (companion.name for companion in self.framework.companions)
        return {*packages.SHARED, *self.framework.all_names, *companions}

    @property
    def found_libraries(self) -> dict[str, Path]:
        return {name: path for name, path in self.libraries.items() if path}

    def library(self, stem: str) -> Path | None:
        """Return the file that loads for a library such as "cudart" or "cudnn"."""
        pattern = rf"(lib)?{stem}(64_|\.so|-)"
        return next((path for name, path in self.libraries.items() if re.match(pattern, name)), None)


def find_frameworks(subject: Subject, visible: VisiblePackages, contents: Lock) -> Iterator[InstalledFramework]:
    """Yield each framework to examine. `contents` lists the installed packages in the form of a lock."""
    for build in builds_in(contents.packages, contents.platform):
        # Skip a CPU build that is only a dependency. TensorFlow 2.12 requires JAX for a converter that uses no GPU.
        if not build.code and _required_by_another(build.framework, visible):
            continue
        copies = visible.main_copies(build.framework.all_names)
        site_packages = copies[0].folder if copies else None
        full_version = copies[0].version if copies else build.version
        yield _inspect(subject, build, Layout(subject.prefix, contents, subject.python, site_packages), full_version)


def _required_by_another(framework: Framework, visible: VisiblePackages) -> bool:
    for other in frameworks().values():
        if other is framework:
            continue
        for copy in visible.main_copies(other.all_names):
            if any(requirement.name in framework.all_names for requirement in copy.requirements):
                return True
    return False


def _inspect(subject: Subject, build: Build, layout: Layout, full_version: str) -> InstalledFramework:
    """Scan a framework's binaries and look for its libraries. `full_version` includes any label such as `+cu118`."""
    binaries = layout.binaries(build.framework.binaries)
    code = scan_libraries(binaries)
    is_gpu_build = any(library.fatbins for library in code) if binaries else bool(build.code)
    built_with = _oldest_toolkit(build.cuda) if build.code else _stated_cuda(layout, build, full_version)
    fallback_folders = _fallback_folders(subject, layout, binaries) if build.framework.finds_runtime else []
    loader = Loader(subject.python, subject.view, fallback_folders)
    names = _needed_libraries(build, binaries, built_with, layout.windows) if is_gpu_build else []
    libraries = {name: loader.find(name, binaries) for name in names}
    installed = InstalledFramework(build, layout, loader, binaries, code, is_gpu_build, built_with, libraries)
    return _with_runtime(subject, installed)


def _oldest_toolkit(versions: str) -> str | None:
    return min(cuda.toolkits(versions), key=order, default=None)


def _stated_cuda(layout: Layout, build: Build, full_version: str) -> str | None:
    """Return the CUDA version that a build outside the catalogue states in its label or its build-info file."""
    text = full_version
    if build.framework.build_info:
        with suppress(OSError):
            text += "\n" + (layout.site_packages / build.framework.build_info).read_text(errors="replace")
    match = _STATED_CUDA.search(text)
    if not match:
        return None
    major, minor = match.group(1, 2) if match[1] else match.group(3, 4)
    return _oldest_toolkit(f"{major}.{minor}.*" if minor else f"{major}.*")


def _fallback_folders(subject: Subject, layout: Layout, binaries: list[Path]) -> list[Path]:
    """Return the folders that are searched by a framework that looks for CUDA itself."""
    folders = [*layout.library_folders, *(path.parent for path in binaries)]
    cuda_path = subject.view.variables.get("CUDA_PATH")
    if cuda_path:
        folders += [Path(cuda_path, "bin"), Path(cuda_path, "lib64")]
    return folders


def _needed_libraries(build: Build, binaries: list[Path], toolkit: str | None, windows: bool) -> list[str]:
    """Return the file names of the CUDA libraries that the binaries link to, or open while they run."""
    names = []
    for binary in binaries:
        names += [name for name in read_dynamic_section(binary).needed if _CUDA_LIBRARY.match(name)]
    if toolkit:
        cudnn = lowest_version(build.cudnn) if build.cudnn else None
        opened = listed_for(build.framework.opens, build.version)
        for library in cuda.libraries(toolkit, cudnn):
            if library.name not in opened:
                continue
            if library.name == "cudnn":
                names.append(filenames.of_cudnn(library.name, cudnn or "", windows=windows))
            else:
                names.append(filenames.of_toolkit(library.name, toolkit, windows=windows))
    return list(dict.fromkeys(names))


def _with_runtime(subject: Subject, installed: InstalledFramework) -> InstalledFramework:
    """Add the versions of CUDA and cuDNN that load, and the further libraries that this cuDNN opens."""
    packaged_cuda, packaged_cudnn = runtime_in(installed.layout.lock.packages, [installed.build])
    installed = replace(installed, cuda=_loaded_cuda(subject, installed, packaged_cuda))
    main = installed.library("cudnn")
    if not main:
        return replace(installed, cudnn=packaged_cudnn if installed.build.brings_runtime else None)
    cudnn = subject.cudnn_version(main)
    if not cudnn and subject.contains(main):
        cudnn = packaged_cudnn
    parts = {name: installed.loader.find(name, [main]) for name in _cudnn_part_names(installed, main)}
    libraries = {**parts, **installed.libraries}
    return replace(installed, libraries=dict(sorted(libraries.items())), cudnn=cudnn)


def _loaded_cuda(subject: Subject, installed: InstalledFramework, packaged: str | None) -> str | None:
    """Return the `major.minor` of the CUDA runtime that loads. `packaged` is the version that the packages state."""
    version = packaged
    runtime = installed.library("cudart") or installed.library("nvrtc")
    if runtime:
        in_file_name = re.search(r"\.so\.(\d+\.\d+)\.\d", runtime.resolve().name)
        if in_file_name:
            version = in_file_name[1]
        elif not subject.contains(runtime):
            return None
    if version and cuda.toolkits(f"{series(version)}.*"):
        return series(version)
    return None


def _cudnn_part_names(installed: InstalledFramework, main: Path) -> list[str]:
    """Return the file names of cuDNN's parts: those in the catalogue, and those that lie beside the main library."""
    major = re.findall(r"\d+", main.name)[-1]
    toolkit = installed.built_with or cuda.toolkits(ANY)[0]
    parts = [library.name for library in cuda.libraries(toolkit, major) if "cudnn_" in library.name]
    names = [filenames.of_cudnn(part, major, windows=installed.layout.windows) for part in parts]
    return names + [path.name for path in cudnn_parts(main).values()]
