"""Locates the Python, the CUDA libraries and the tools inside an environment."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..catalogue import cuda, filenames
from ..conda_api.site_packages import site_packages
from ..model import Lock

SCRIPTS = Path(__file__).parent / "scripts"


@dataclass(frozen=True)
class Layout:
    prefix: Path
    lock: Lock
    #: These two override `python` and `site_packages`, for a venv or a framework that lies outside the prefix.
    interpreter: Path | None = None
    site: Path | None = None

    @property
    def windows(self) -> bool:
        return self.lock.platform.startswith("win-")

    @property
    def python(self) -> Path:
        return self.interpreter or self.prefix / ("python.exe" if self.windows else "bin/python")

    @property
    def site_packages(self) -> Path:
        return self.site or site_packages(self.prefix, self.lock.python, windows=self.windows)

    @property
    def conda_libraries(self) -> Path:
        return self.prefix / ("Library/bin" if self.windows else "lib")

    @property
    def library_folders(self) -> list[Path]:
        """Return the folders that may hold CUDA's libraries. Those of the planned runtime come first."""
        patterns = ("nvidia/*/bin", "nvidia/*/bin/x86_64") if self.windows else ("nvidia/*/lib",)
        wheels = sorted(folder for pattern in patterns for folder in self.site_packages.glob(pattern))
        from_conda = not any("cuda-runtime" in package.name for package in self.lock.managed_by("pip"))
        return [self.conda_libraries, *wheels] if from_conda else [*wheels, self.conda_libraries]

    def library(self, name: str) -> Path | None:
        """Find a CUDA library under the name that programs ask for, which is the shortest one with a version."""
        pattern = filenames.pattern(name, windows=self.windows)
        for folder in self.library_folders:
            found = sorted(folder.glob(pattern), key=lambda path: len(path.name))
            if found:
                return found[0]
        return None

    def runtime_libraries(self) -> dict[cuda.Library, Path | None]:
        """List the libraries of CUDA and cuDNN, each with its file if that is there.

        cuDNN gains parts from release to release. Those that the catalogue does not name count as optional.
        """
        toolkit, cudnn = cuda.runtime_of(self.lock)
        if not toolkit:
            return {}
        found = {library: self.library(library.name) for library in cuda.libraries(toolkit, cudnn)}
        named = {library.name for library in found}
        main = self.library("cudnn") if cudnn else None
        if main:
            for name, path in cudnn_parts(main).items():
                if name not in named:
                    found[cuda.Library(name, optional=True)] = path
        return found

    def cuda_root(self) -> Path | None:
        """Return the folder that holds CUDA's `include`, or None if the runtime comes from wheels."""
        if self.library_folders[0] != self.conda_libraries:
            return None
        return next(self.prefix.glob("targets/*-linux"), self.conda_libraries.parent)

    def binaries(self, patterns: Iterable[str]) -> list[Path]:
        """Return the files that match the catalogue's patterns, each of which starts with `{site}` or `{lib}`."""
        places = {"{site}": self.site_packages, "{lib}": self.conda_libraries}
        found: set[Path] = set()
        for pattern in patterns:
            place, _, rest = pattern.partition("/")
            found.update(places[place].glob(rest))
        return sorted(found)

    def libdevice(self) -> Path | None:
        # cudatoolkit leaves it loose among the libraries, and Anaconda's Windows builds in DLLs.
        of_conda = self.conda_libraries.parent / "nvvm/libdevice"
        folders = [*self.site_packages.glob("nvidia/*/nvvm/libdevice"), of_conda]
        return _first([*folders, self.conda_libraries, self.prefix / "DLLs"], "libdevice.10.bc")

    def tool(self, name: str) -> Path | None:
        folders = [*self.site_packages.glob("nvidia/*/bin"), self.prefix / ("Library/bin" if self.windows else "bin")]
        return _first(folders, f"{name}.exe" if self.windows else name)


def cudnn_parts(main: Path) -> dict[str, Path]:
    """Find the parts that lie beside cuDNN's main library and have its major version, by names such as cudnn_ops."""
    before, _, after = main.name.partition("cudnn")
    paths = sorted(main.parent.glob(f"{before}cudnn_*{after}"))
    return {path.name.removeprefix(before).removesuffix(after): path for path in paths}


def _first(folders: list[Path], name: str) -> Path | None:
    return next((folder / name for folder in folders if (folder / name).is_file()), None)
