"""Imports conda_gpu from the checkout on a Python that lacks conda and the plugin's other dependencies.

Detection, the scanner and the fit rule use none of those libraries, but they share modules with code that does.
So a missing library is replaced by a placeholder. It can be imported from, and fails when anything in it is called.
The catalogue does need msgspec to load, and `plain_structs` stands in for that.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from . import plain_structs

CHECKOUT = Path(__file__).resolve().parents[2]
DEPENDENCIES = (
    *("chardet", "conda", "conda_package_streaming", "elftools", "filelock", "installer", "isal"),
    *("packaging", "requests", "resolvelib", "ruamel", "urllib3"),
)


class CondaError(Exception):
    """Replaces conda's base class of the plugin's refusals, which is all that the report needs from conda."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class Unavailable:
    """Stands for a class or function of a library that is not installed."""

    def __init_subclass__(cls, **options: object) -> None:
        pass

    def __init__(self, *arguments: object, **options: object) -> None:
        raise ImportError(f"{type(self).__name__} is not installed")


class _Placeholder(ModuleType):
    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        if (self.__name__, name) == ("conda", "CondaError"):
            return CondaError
        return type(f"{self.__name__}.{name}", (Unavailable,), {})


class _Importer:
    """Supplies placeholders for some libraries and all of their modules."""

    def __init__(self, libraries: set[str]) -> None:
        self._libraries = libraries

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] in self._libraries else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Placeholder(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def make_importable() -> None:
    sys.path.insert(0, str(CHECKOUT / "plugin"))
    # Installed libraries are replaced too, because they may be too old for the plugin, or broken.
    sys.meta_path.insert(0, _Importer({name for name in DEPENDENCIES if name not in sys.modules}))
    sys.modules.setdefault("msgspec", plain_structs)
    if sys.version_info < (3, 11) and not find_spec("tomli"):
        with suppress(ImportError):
            sys.modules["tomli"] = import_module("pip._vendor.tomli")
