"""Read our own locks, conda-lock's, and explicit lists. All of it may come from a stranger."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urldefrag

from conda import CondaError
from conda.models.match_spec import MatchSpec
from msgspec import MsgspecError, convert
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from ruamel.yaml import YAML, YAMLError

from ..catalogue.frameworks import frameworks
from ..errors import Cause, Refusal
from ..model import Deferred, Lock, Package
from ..scrubbing import expand_scrubbed_variables, without_credentials
from . import foreign
from .record import with_record
from .schema import FORMAT, Record, ToolRecord

_WORD = r"[A-Za-z0-9_][\w.+!-]*"
_ADDRESS = r"(https?|file)://[^\s\x00-\x1f][^\x00-\x1f]*"
#: How conda-lock adds a pip package to an explicit list. A comment in prose has no such sign after its second word.
_PIP_LINE = re.compile(r"#\s*pip\s+(?P<name>[^\s@=<>~!]+)\s*(?P<sign>[@=<>~!]+)\s*(?P<rest>.*)")
_DAMAGE = (YAMLError, MsgspecError, CondaError, LookupError, TypeError, ValueError, AttributeError, RecursionError)


class NewerFormat(Refusal):
    """Unlike a damaged lock, this one must not be written over."""


def loads(text: str, source: str) -> tuple[Lock, ...]:
    """Return one lock for each platform. `source` is the file's path.

    Another tool's lock has no machines, no stacks and no request.
    """
    try:
        explicit = re.search(r"^\s*@EXPLICIT\s*$", text, re.MULTILINE)
        locks = tuple(_explicit(text, Path(source).parent) if explicit else _conda_lock(text, source))
        for lock in locks:
            _check_complete(lock)
        return locks
    except Refusal:
        raise
    except _DAMAGE as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())[:300]
        raise Refusal(Cause.BAD_INPUT, f"{source} is damaged, or is not a lock: {problem}.") from None


def _conda_lock(text: str, source: str) -> Iterator[Lock]:
    # Every scalar stays text, so that a version such as 2.10 survives a hand that left it unquoted.
    document = YAML(typ="base").load(text)
    if not isinstance(document, dict) or "package" not in document:
        raise ValueError("it has no list of packages")
    metadata = document["metadata"]
    record = _record(document, source)
    channels = tuple(_usable(each if isinstance(each, str) else each["url"]) for each in metadata["channels"])
    # conda-lock repeats a package for each of its categories, and installs these two unasked.
    entries = [entry for entry in document["package"] if entry.get("category", "main") in ("main", "dev")]
    if record and any(entry.get("optional", "").lower() != "false" for entry in entries):
        raise ValueError("it ends in the middle of a package")
    folder = Path(source).parent
    for platform in dict.fromkeys(metadata["platforms"]):
        own = [entry for entry in entries if entry["platform"] == platform]
        items = [_package(entry) if record else _foreign_entry(entry, folder) for entry in own]
        lock = _lock(_matching(_WORD, platform, "platform"), channels, items)
        if record:
            toolchain = tuple(map(_tool, record.platforms[platform].toolchain))
            lock = replace(with_record(lock, record, source), toolchain=toolchain)
        yield lock


def _tool(record: ToolRecord) -> Package:
    hashes = {kind: value for kind, value in (("sha256", record.sha256), ("md5", record.md5)) if value}
    return _conda_package(_usable(_matching(_ADDRESS, record.url, "address of a compiler")), hashes)


def _record(document: Mapping[str, Any], source: str) -> Record | None:
    """Return conda-gpu's own record, or None for another tool's lock. Refuse what a newer release wrote."""
    text = (document["metadata"].get("custom_metadata") or {}).get("conda_gpu")
    stored = json.loads(text) if text else {"format": FORMAT}
    if int(document["version"]) > 1 or stored["format"] > FORMAT:
        raise NewerFormat(Cause.BAD_INPUT, f"{source} was written in a newer format. Update conda-gpu.")
    if not text:
        return None
    record = convert(stored, Record)
    for part in record.platforms.values():
        built_against = {build.framework for build in part.builds.values() if build.framework}
        if unknown := ({stack.name for stack in part.frameworks} | built_against) - set(frameworks()):
            raise NewerFormat(Cause.BAD_INPUT, f"{source} holds {min(unknown)}, unknown here. Update conda-gpu.")
    return record


def _lock(platform: str, channels: tuple[str, ...], items: Iterable[Package | Deferred]) -> Lock:
    packages: dict[tuple[str, str], Package] = {}
    deferred: dict[str, Deferred] = {}
    for item in items:
        if isinstance(item, Package):
            packages[item.manager, item.name] = item
        else:
            deferred[item.name] = item
    return Lock(platform, channels, tuple(packages.values()), (), (), deferred=tuple(deferred.values()))


def _foreign_entry(entry: Mapping[str, Any], folder: Path) -> Package | Deferred:
    """Read a package of another tool's lock. One that was named by address has a `source`, and maybe no hash."""
    if entry["manager"] != "pip":
        return _package(entry)
    name = _matching(_WORD, entry["name"], "package name")
    # A YAML null is text here.
    source = entry["source"] if isinstance(entry.get("source"), dict) else None
    address = foreign.normalised(_text((source or entry)["url"]), folder)
    stated = {kind: _text(digest) for kind, digest in (entry["hash"] or {}).items() if digest not in ("", "null")}
    hashes = foreign.hashes_in(address) | stated
    if not foreign.version_in_filename(name, address):
        return foreign.built_by_pip(name, address, hashes)
    return _package({**entry, "url": address, "hash": hashes}, needs_hash=source is None)


def _pip_line(line: re.Match[str], folder: Path) -> Package | Deferred:
    name = _matching(_WORD, line["name"], "package name")
    if line["sign"] != "@":
        raise ValueError(f"{name} has no address. Write it as '# pip NAME @ URL'")
    address = foreign.normalised(line["rest"], folder)
    hashes = foreign.hashes_in(address)
    version = foreign.version_in_filename(name, address)
    if not version:
        return foreign.built_by_pip(name, address, hashes)
    entry = {"name": name, "version": version, "manager": "pip", "url": address, "hash": hashes, "dependencies": {}}
    return _package(entry, needs_hash=False)


def _package(entry: Mapping[str, Any], *, needs_hash: bool = True) -> Package:
    name = _matching(_WORD, entry["name"], "package name")
    url = _usable(urldefrag(_matching(_ADDRESS, entry["url"], f"address for {name}")).url)
    dependencies = {_matching(_WORD, key, "package name"): limit for key, limit in entry["dependencies"].items()}
    hashes = _hashes(entry["hash"], name)
    if needs_hash and not hashes:
        raise ValueError(f"{name} has no hash")
    if entry["manager"] == "conda":
        for other, limit in dependencies.items():
            MatchSpec(f"{other} {_text(limit)}")
        return replace(_conda_package(url, hashes), dependencies=dependencies)
    if entry["manager"] != "pip":
        raise ValueError(f"{name} has an unknown manager")
    limits = {str(canonicalize_name(other)): _pip_range(_text(limit)) for other, limit in dependencies.items()}
    version = _matching(_WORD, entry["version"], f"version of {name}")
    return Package(
        canonicalize_name(name),
        version,
        "pip",
        url,
        dependencies=limits,
        sha256=hashes.get("sha256"),
        md5=hashes.get("md5"),
    )


def _pip_range(limit: str) -> str:
    """Return a range that pip can read. conda-lock writes Poetry's, and only the guard uses them."""
    try:
        SpecifierSet(limit)
    except ValueError:
        return "*"
    return limit or "*"


def _explicit(text: str, folder: Path) -> Iterator[Lock]:
    packages, by_pip = [], []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        try:
            if pip_line := _PIP_LINE.fullmatch(line):
                by_pip.append(_pip_line(pip_line, folder))
            elif line and not line.startswith(("#", "@EXPLICIT")):
                url, digest = urldefrag(_matching(_ADDRESS, line, "address"))
                digest = digest.removeprefix("sha256:")
                hashes = _hashes({"md5" if len(digest) == 32 else "sha256": digest}, url)
                packages.append(_conda_package(_usable(url), hashes))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    stated = re.search(r"^#\s*platform:\s*(\S+)", text, re.MULTILINE)
    subdirs = {package.url.rsplit("/", 2)[-2] for package in packages} - {"noarch"}
    if not stated and len(subdirs) != 1:
        raise ValueError("its packages are not of one platform")
    channels = tuple(dict.fromkeys(package.url.rsplit("/", 2)[0] for package in packages))
    yield _lock(stated[1] if stated else subdirs.pop(), channels, [*packages, *by_pip])


def _conda_package(url: str, hashes: Mapping[str, str]) -> Package:
    filename = unquote(url.rpartition("/")[2])
    if not (parts := re.fullmatch(rf"({_WORD})-([\w.+!]+)-([\w.+]+)\.(conda|tar\.bz2)", filename, re.ASCII)):
        raise ValueError(f"{filename!r} is not the name of a conda package")
    return Package(parts[1], parts[2], "conda", url, hashes.get("sha256"), hashes.get("md5"), parts[3])


def _hashes(stated: Mapping[str, Any], name: str) -> dict[str, str]:
    patterns = {"md5": "[0-9a-fA-F]{32}", "sha256": "[0-9a-fA-F]{64}"}
    return {
        kind: _matching(patterns[kind], stated[kind], f"{kind} for {name}").lower()
        for kind in patterns
        if stated.get(kind)
    }


def _check_complete(lock: Lock) -> None:
    names = {package.name for package in lock.managed_by("conda")}
    needed = ("python", "pip") if lock.managed_by("pip") or lock.deferred else ("python",)
    if missing := [name for name in needed if name not in names]:
        raise ValueError(f"it has no {missing[0]} for {lock.platform}")
    for package in lock.managed_by("conda"):
        # conda adds pip to Python's needs by itself, and `__` starts the name of a part of the system.
        if absent := [n for n in package.dependencies if n not in names and n != "pip" and not n.startswith("__")]:
            raise ValueError(f"{package.name} needs {absent[0]}, which it lacks")


def _usable(address: str) -> str:
    """Fill in an address's variables. Passwords come from this machine's own settings, and never from a lock."""
    return without_credentials(expand_scrubbed_variables(address))


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("it has a list or a table where text belongs")
    return value


def _matching(pattern: str, value: object, what: str) -> str:
    if not re.fullmatch(pattern, text := _text(value), re.ASCII if pattern == _WORD else 0):
        raise ValueError(f"{text[:200]!r} is no {what}")
    return text
