"""Find out from a package's binaries whether they can load beside a framework and a NumPy. This runs no code."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from ..catalogue.frameworks import Framework
from ..scanner.imports import linked_libraries
from ..scanner.sources import is_library, opened_binary
from ..scanner.symbols import constants_among, exported_among, imported_symbols

#: The files of one package. Each name, which has `/` between its parts, maps to where the file is.
Files = Mapping[str, Path]

#: The libraries in these folders are never loaded by a user's program.
_UNUSED_FOLDER = re.compile(r"(^|/)(tests?|testdata|examples|stubs)/")
#: The file name of a library that is not a Python module.
_PLAIN_LIBRARY = re.compile(r"lib.*|.*\.dll", re.IGNORECASE)
#: NumPy's headers put this message into every module that uses its C interface.
_USES_NUMPY = b"module compiled against ABI version"
#: From NumPy 2 on, those headers import this module. The older ones import `numpy.core`, which NumPy 2 refuses.
_USES_NUMPY_2 = b"numpy._core"


def libraries_among(files: Files) -> dict[str, Path]:
    """Keep the libraries that a program may load."""
    return {name: path for name, path in files.items() if is_library(name) and not _UNUSED_FOLDER.search(name)}


def is_plain_library(name: str) -> bool:
    return bool(_PLAIN_LIBRARY.fullmatch(PurePosixPath(name).name))


def module_for_numpy_1(files: Files) -> str | None:
    """Return a module that was built for NumPy 1, and so fails to import beside NumPy 2."""
    for name, path in libraries_among(files).items():
        if not is_plain_library(name):
            with opened_binary(path, name) as stream:
                if stream and constants_among(stream, (_USES_NUMPY, _USES_NUMPY_2)) == {_USES_NUMPY}:
                    return name
    return None


def is_frameworks_library(name: str, framework: Framework) -> bool:
    """Say whether a file name is that of a library which the framework's extensions link to."""
    name = name.lower()
    # A DLL's name has no `lib` in front.
    return (f"lib{name}" if name.endswith(".dll") else name).startswith(framework.extension_links)


def missing_symbols(extension: Files, framework: Framework, providers: Iterable[Files]) -> list[str]:
    """Return the framework's symbols that an extension imports, and that neither it nor `providers` offers.

    `providers` has the files of the framework's packages, and of any other extensions.
    """
    missing = _imported(extension, framework)
    libraries = [each for files in (extension, *providers) for each in libraries_among(files).items()]
    libraries.sort(key=lambda pair: not is_frameworks_library(PurePosixPath(pair[0]).name, framework))
    for name, path in libraries:
        if not missing:
            break
        with opened_binary(path, name) as stream:
            if stream:
                missing -= exported_among(stream, missing)
    return sorted(missing)


def _imported(extension: Files, framework: Framework) -> set[str]:
    def is_frameworks(symbol: str, dll: str | None) -> bool:
        if dll:
            return is_frameworks_library(dll, framework)
        return bool(framework.extension_symbols and re.match(framework.extension_symbols, symbol))

    # A package may hold a library for each release of the framework, as in `ops_torch28.so`, and load only one.
    for_one_release = re.compile(rf"{framework.module}[-_.]?\d[._]?\d", re.IGNORECASE)
    symbols: set[str] = set()
    for name, path in libraries_among(extension).items():
        if for_one_release.search(name):
            continue
        with opened_binary(path, name) as stream:
            if stream and any(is_frameworks_library(each, framework) for each in linked_libraries(stream)):
                symbols |= imported_symbols(stream, is_frameworks)
    return symbols
