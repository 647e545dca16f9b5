"""Read a source's name, version and requirements from its files, or from the wheel that it gave."""

from __future__ import annotations

import ast
import configparser
import re
import warnings
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.utils import canonicalize_name
from packaging.version import Version

from ..catalogue.tables import parse_toml
from ..errors import Cause, Refusal
from ..inputs.text import read_text
from ..wheels.lenient import parse_requirement

_SIZE_LIMIT = 4 << 20
#: Stands for an argument of `setup()` that only running it would give.
_COMPUTED = object()


@dataclass(frozen=True)
class Metadata:
    """Each part is None where only a build can tell it."""

    name: str | None = None
    version: str | None = None
    requires: tuple[str, ...] | None = None
    requires_python: str | None = None


def text_of(path: Path) -> str:
    """Return a build file's text, which is empty if there is no such file."""
    return read_text(path, limit=_SIZE_LIMIT) if path.is_file() and path.stat().st_size else ""


def pyproject_of(folder: Path) -> dict[str, Any]:
    try:
        return parse_toml(text_of(folder / "pyproject.toml"))
    except ValueError as error:
        raise Refusal(Cause.BAD_INPUT, f"{folder / 'pyproject.toml'} is not valid TOML: {error}.") from None


def of_folder(folder: Path) -> Metadata:
    """Take each part from the first of a project's files that states it."""
    found = []
    for read in (_from_pkg_info, _from_pyproject, _from_setuptools):
        # The build reports a malformed file better than we could.
        with suppress(ValueError, TypeError, AttributeError, SyntaxError, RecursionError, configparser.Error):
            found.append(read(folder))

    def first(part: str) -> Any:
        return next((getattr(each, part) for each in found if getattr(each, part) is not None), None)

    return Metadata(first("name"), first("version"), first("requires"), first("requires_python"))


def of_wheel(wheel: Path) -> Metadata:
    """Read a wheel's metadata. Raise ValueError or BadZipFile if it has none that is valid."""
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
        headers = HeaderParser().parsestr(archive.read(names[0]).decode(errors="replace") if names else "")
    found = _checked(headers["Name"], headers["Version"], headers.get_all("Requires-Dist", []))
    if not (found.name and found.version):
        raise ValueError("it does not state its name and version")
    return found


def _from_pkg_info(folder: Path) -> Metadata:
    """Read what a source distribution says of itself."""
    text = text_of(folder / "PKG-INFO")
    if not text:
        return Metadata()
    headers = HeaderParser().parsestr(text)
    requires: list[str] | None = headers.get_all("Requires-Dist")
    if requires is None:
        # Before 2023, setuptools wrote them only into its own folder.
        infos = [*folder.glob("*.egg-info"), *folder.glob("*/*.egg-info")]
        requires = _from_requires_txt(text_of(infos[0] / "requires.txt")) if infos else None
    return _checked(headers["Name"], headers["Version"], requires, headers["Requires-Python"])


def _from_requires_txt(text: str) -> list[str]:
    requires = []
    extra = marker = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
        else:
            requires.append(_limited(line, extra, marker))
    return requires


def _from_pyproject(folder: Path) -> Metadata:
    document = pyproject_of(folder)
    project = document.get("project")
    if project is None:
        poetry = document.get("tool", {}).get("poetry", {})
        return _checked(poetry.get("name"), poetry.get("version"), None)
    requires = None
    if "dependencies" not in project.get("dynamic", ()):
        requires = _with_extras(project.get("dependencies", ()), project.get("optional-dependencies", {}))
    return _checked(project.get("name"), project.get("version"), requires, project.get("requires-python"))


def _from_setuptools(folder: Path) -> Metadata:
    """Read setup.cfg, and the arguments of `setup()` that are written out."""
    config = configparser.ConfigParser(interpolation=None)
    config.read_string(text_of(folder / "setup.cfg"))
    stated: dict[str, Any] = {}
    for section in filter(config.has_section, ("metadata", "options")):
        stated |= {
            key: _COMPUTED if value.startswith(("file:", "attr:")) else value for key, value in config[section].items()
        }
    if config.has_section("options.extras_require"):
        stated["extras_require"] = dict(config["options.extras_require"])
    stated |= _arguments_of_setup(text_of(folder / "setup.py"))
    plain = {key: value for key, value in stated.items() if value is not _COMPUTED}
    requires = None
    if "install_requires" in plain or ("name" in plain and not {"install_requires", "**"} & stated.keys()):
        requires = _with_extras(plain.get("install_requires", ()), plain.get("extras_require", {}))
    return _checked(plain.get("name"), plain.get("version"), requires, plain.get("python_requires"))


def _arguments_of_setup(text: str) -> dict[str, Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(text)
    arguments = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("setup", "setuptools.setup"):
            for keyword in node.keywords:
                try:
                    arguments[keyword.arg or "**"] = ast.literal_eval(keyword.value)
                except ValueError:
                    arguments[keyword.arg or "**"] = _COMPUTED
    return arguments


def _with_extras(requires: Iterable[str], extras: Mapping[str, Iterable[str]]) -> list[str]:
    found = []
    for key, texts in {"": requires, **extras}.items():
        extra, _, marker = key.partition(":")
        lines = texts.splitlines() if isinstance(texts, str) else texts
        lines = [re.sub(r"(^|\s)#.*", "", line).strip() for line in lines]
        found += [_limited(line, extra, marker) for line in lines if line]
    return found


def _limited(text: str, extra: str, marker: str) -> str:
    """Return a requirement that holds only for an extra, and only where a marker does. Either may be empty."""
    requirement = parse_requirement(text)
    parts = [str(requirement.marker or ""), marker, f"extra == '{extra}'" if extra else ""]
    if any(parts):
        requirement.marker = Marker(" and ".join(f"({part})" for part in parts if part))
    return str(requirement)


def _checked(
    name: str | None, version: str | None, requires: Iterable[str] | None, requires_python: str | None = None
) -> Metadata:
    """Put each part in its normal form. Raise ValueError for one that is not valid."""
    return Metadata(
        canonicalize_name(name.strip(), validate=True) if name else None,
        str(Version(version)) if version else None,
        None if requires is None else tuple(str(parse_requirement(" ".join(text.split()))) for text in requires),
        " ".join(requires_python.split()) if requires_python else None,
    )
