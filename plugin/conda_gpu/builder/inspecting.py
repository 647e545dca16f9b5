"""Tell from a source's files what its build compiles, and against what."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..catalogue import source_packages
from ..catalogue.frameworks import frameworks
from ..errors import Alternative, Cause, Refusal
from ..model import Recipe
from .metadata import pyproject_of, text_of
from .trees import files_in

_C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".cu", ".cuh", ".pyx")
_MAX_READ_BYTES = 1 << 20
_HAS_EXTENSIONS = re.compile(r"Extension\b|ext[_-]modules|cythonize|cffi_modules|build_ext|scikit.build|skbuild|meson")
_ENABLES_CUDA = re.compile(r"CUDAExtension|\bnvcc\b|CUDAToolkit|(LANGUAGES?|language\s*\(|package\s*\()[^)]*\bCUDA\b")
_USES_CMAKE = re.compile(r"(?i)cmake|scikit.build|skbuild")
_CXX_STANDARD = re.compile(r"[-/]std[=:](?:c|gnu)\+\+(1[147]|2\d)")
_READS_VARIABLE = re.compile(r"""(?:getenv|environ\.get|environ)\s*[(\[]\s*["']([A-Z][A-Z0-9_]{2,60})["']""")
#: These backends build nothing. They download the real wheel from their vendor's own index.
_PLACEHOLDERS = ("wheel_stub", "nvidia_stub")


def inspect(folder: Path, shown_as: str) -> Recipe:
    """Return what a project's files show of its build. Refuse a folder that is no Python project."""
    if not ((folder / "setup.py").is_file() or (folder / "pyproject.toml").is_file()):
        raise Refusal(Cause.BAD_INPUT, f"{shown_as} has no pyproject.toml or setup.py, so it cannot be built.")
    system = pyproject_of(folder).get("build-system")
    system = system if isinstance(system, dict) else {}
    if str(system.get("build-backend")).startswith(_PLACEHOLDERS):
        message = f"{shown_as} is only a placeholder. Its build would download the real wheel from NVIDIA's index."
        raise Refusal(Cause.NOT_IN_CHANNELS, message, [Alternative("Add that index to pip's extra-index-url.")])
    files = list(files_in(folder))
    script = _without_comments(text_of(folder / "setup.py"))
    cmake = ""
    if _USES_CMAKE.search(f"{script} {system}"):
        cmake = _without_comments(_joined(path for path in files if path.name == "CMakeLists.txt"))
    recipe = Recipe(
        framework=_framework(script, cmake, str(system.get("requires"))),
        switches=tuple(sorted(set(_READS_VARIABLE.findall(script)))),
    )
    code = [path for path in files if path.suffix in _C_SUFFIXES]
    declares_extensions = _HAS_EXTENSIONS.search(script + text_of(folder / "pyproject.toml"))
    if not (code and declares_extensions):
        return recipe
    return _compiling(recipe, code, script, cmake)


def with_row(recipe: Recipe, name: str, version: str) -> Recipe:
    """Let the catalogue overrule what a source's files suggest."""
    row = source_packages.source_package(name, version)
    if row is None:
        return recipe
    return replace(
        recipe,
        compiles=row.compiles or recipe.compiles,
        framework=row.framework or recipe.framework,
        cxx_standard=row.cxx_standard or recipe.cxx_standard,
    )


def _compiling(recipe: Recipe, code: Sequence[Path], script: str, cmake: str) -> Recipe:
    tools = set(_libraries_used(code, script + cmake))
    if cmake:
        tools.update(("cmake", *source_packages.framework_building(recipe.framework).cmake_headers))
    has_kernels = any(path.suffix == ".cu" for path in code)
    names_cuda = _ENABLES_CUDA.search(script + cmake) or re.search(r"""\.cu["']|FORCE_CUDA""", script)
    uses_cuda = "CUDAExtension" in script or (has_kernels and (names_cuda or recipe.framework))
    return replace(
        recipe,
        compiles="cuda" if uses_cuda else "c++",
        # A standard that is given only for AMD's compiler does not count.
        cxx_standard=max(map(int, _CXX_STANDARD.findall(_without_hip(script))), default=None),
        tools=tuple(sorted(tools)),
    )


def _without_hip(script: str) -> str:
    """Leave out the body of each `if` whose condition is that the build is for AMD's cards."""
    return re.sub(r"(?m)^( *)(?:el)?if \w*(?:HIP|ROCM|hip|rocm)\w*:\n(?:\1 .*\n|\s*\n)*", "", script)


def _libraries_used(code: Iterable[Path], build_files: str) -> list[str]:
    """Return the conda packages of the CUDA libraries that the code includes, or that the build links."""
    includes = [re.findall(r"(?m)^\s*#\s*include\s*(\S+)", _joined([path])) for path in code]
    text = " ".join([build_files, *{name for names in includes for name in names}])
    return [package for package, pattern in source_packages.header_patterns().items() if re.search(pattern, text)]


def _framework(script: str, cmake: str, build_requires: str) -> str | None:
    for framework in frameworks().values():
        module = re.escape(framework.module)
        imported = re.search(rf"(?m)^\s*(import|from) {module}\b", script)
        required = re.search(rf"'{module}[^\w-]", build_requires)
        if imported or required or re.search(rf"(?i)find_package\s*\(\s*{module}\b", cmake):
            return framework.name
    return None


def _without_comments(text: str) -> str:
    return re.sub(r"(?m)^\s*#.*", "", text)


def _joined(paths: Iterable[Path]) -> str:
    """Return the start of each file, for a search for ASCII words."""
    texts = []
    for path in paths:
        with suppress(OSError), path.open("rb") as file:
            texts.append(file.read(_MAX_READ_BYTES).decode("latin-1"))
    return "\n".join(texts)
