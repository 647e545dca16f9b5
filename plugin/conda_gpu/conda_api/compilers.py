"""Find conda's compilers in an environment, so that a program can use them with no activation."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Compilers:
    """The environment variables that lead to some compilers."""

    #: These name CUDA. They replace any earlier value, which a cluster's module may have set to another CUDA.
    cuda: dict[str, Path] = field(default_factory=dict)
    #: These name the C and C++ compilers. A value that the user has set is kept.
    host: dict[str, Path] = field(default_factory=dict)
    #: The folders to put at the front of each search path.
    paths: dict[str, list[Path]] = field(default_factory=dict)


def compilers_in(prefix: Path, *, windows: bool) -> Compilers:
    root = prefix / "Library" if windows else prefix
    host = {name: root / "bin" / program for name, program in (("CC", "gcc"), ("CXX", "g++"))}
    host = {name: path for name, path in host.items() if path.exists()}
    nvcc = root / "bin" / ("nvcc.exe" if windows else "nvcc")
    if not nvcc.exists():
        return Compilers(host=host, paths={"PATH": [root / "bin"]})
    if windows:
        headers, libraries = [root / "include", root / "include/targets/x64"], [root / "lib", root / "lib/x64"]
    else:
        # conda-forge keeps the headers, and the stub of the driver's library, where no compiler but nvcc looks.
        target = next(root.glob("targets/*-linux"), root)
        headers, libraries = [target / "include"], [target / "lib", target / "lib/stubs"]
    paths = {
        "PATH": [root / "bin"],
        "INCLUDE" if windows else "CPATH": headers,
        "LIB" if windows else "LIBRARY_PATH": libraries,
    }
    return Compilers({"CUDA_HOME": root, "CUDACXX": nvcc}, host, paths)
