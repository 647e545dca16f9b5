"""One conda spec, or one of pip's requirements, as an entry."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from conda import CondaError
from conda.models.match_spec import MatchSpec
from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from ...catalogue import exports
from ...catalogue.frameworks import framework_of
from ...scrubbing import without_credentials
from .project import MAX_ENTRY_LENGTH, Entry, Place, Project

#: A list is a tool's if it pins nearly all of its packages, and so many of them are ones that few people ask for.
_INDIRECT = 3
_ADDRESS = re.compile(r"((git|hg|svn|bzr)\+\w+|https?|git)://|file:", re.IGNORECASE)
_PATH = re.compile(r"[.~/\\]|[A-Za-z]:[/\\]|[^\s<>=!;]+([/\\]|\.(whl|zip|tar\.gz|tgz|tar\.bz2)$)")
_CONDA_ARCHIVE = re.compile(r"\.(conda|tar\.bz2)(#\S*)?$")
_VERSIONS = re.compile(r"[\w.*+!<>=~,|()-]+", re.ASCII)
_NAMED = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(\[[^\]]*\])?\s*@\s*(?![\w.-]+:[^/\\])(.+)")
# `pip freeze` shows a conda package as the folder that it was built in.
_BUILD_FOLDER = re.compile(r"/work(/|$)|conda-bld|/croot/|feedstock_root|/tmp/build/|/ci(_\w+)?/|/bld/|/wheelhouse/")


def dependency_entry(text: str, place: Place) -> Entry:
    """Read a line under `dependencies:`, which is a conda spec or a package's address."""
    if _CONDA_ARCHIVE.search(text) and "::" not in text:
        return _conda_archive(text, place)
    if "::" not in text and (_ADDRESS.match(text) or _NAMED.fullmatch(text) or text.endswith(".whl")):
        return pip_entry(text, place)
    return conda_entry(text, place)


def _conda_archive(text: str, place: Place) -> Entry:
    _check_length(text, place)
    location, _, fragment = text.partition("#")
    if "://" not in location or location.startswith("file:"):
        location = absolute_path(location, place).as_uri()
    elif not re.fullmatch(r"https?://[^\s?]+", location):
        raise place.wrong("a conda package's address starts with https://, and has no space and no query.")
    filename = unquote(location.rpartition("/")[2])
    parts = re.fullmatch(r"([\w.-]+)-([\w.+!]+)-([\w.+]+)\.(conda|tar\.bz2)", filename, re.ASCII)
    if not parts:
        raise place.wrong(f"'{filename}' is not the name of a conda package, which is NAME-VERSION-BUILD.conda.")
    if digest := re.sub(r"^(sha256|md5)[:=]", "", fragment).lower():
        if not re.fullmatch(r"[0-9a-f]{32}|[0-9a-f]{64}", digest):
            raise place.wrong(f"what follows the # after {filename} is no md5 and no sha256.")
        location += f"#{digest}"
    return replace(conda_entry(f"{parts[1]}=={parts[2]}={parts[3]}", place), archive=location)


def conda_entry(text: str, place: Place) -> Entry:
    _check_length(text, place)
    try:
        spec = MatchSpec(text)
    except (CondaError, ValueError, TypeError, re.error) as error:
        raise place.wrong(f"cannot read '{text}': {str(error).strip().splitlines()[0]}") from None
    name = spec.name.lower()
    if not re.fullmatch(r"[a-z0-9_][a-z0-9_.+-]*", name) or "url" in spec or "fn" in spec:
        raise place.wrong(f"cannot read '{text}': it does not start with a package's name.")
    if not _VERSIONS.fullmatch(str(spec.version or "*")):
        raise place.wrong(f"cannot read '{text}': '{spec.version}' is no range of versions.")
    if spec.get_raw_value("build") == "pypi_0":
        return pip_entry(f"{name}=={spec.version}", place)
    return Entry("conda", name, str(MatchSpec(spec, name=name)), place)


def pip_entry(text: str, place: Place, *, editable: bool = False) -> Entry:
    _check_length(text, place)
    # An address may hold a semicolon, so there a marker needs a space beside its own.
    target, *marker = re.split(r"\s+;|;\s+" if "://" in text else ";", text, maxsplit=1)
    target = target.strip()
    named = _NAMED.fullmatch(target)
    if named or editable or _ADDRESS.match(target) or _PATH.match(target):
        entry = _located(*(named.groups("") if named else ("", "", target)), place=place, editable=editable)
    else:
        try:
            requirement = Requirement(target.lower())
        except InvalidRequirement as error:
            raise place.wrong(f"cannot read '{text}': {str(error).splitlines()[0]}.") from None
        if not all(_VERSIONS.fullmatch(clause.version) for clause in requirement.specifier):
            raise place.wrong(f"cannot read '{text}': '{requirement.specifier}' is no range of versions.")
        requirement.name = canonicalize_name(requirement.name)
        entry = Entry("pip", requirement.name, str(requirement), place)
    return marked(entry, "".join(marker).strip())


def marked(entry: Entry, *markers: str) -> Entry:
    """Held to these markers too."""
    parts = list(filter(None, (entry.marker, *markers)))
    try:
        return replace(entry, marker=str(Marker(" and ".join(f"({part})" for part in parts)))) if parts else entry
    except (InvalidMarker, RecursionError):
        raise entry.place.wrong(f"cannot read the marker '{parts[-1]}'.") from None


def find_path(text: str, place: Place) -> Path:
    """Return the path that a path or a file: address names.

    A relative path starts at the project file's folder. If nothing is there, it starts at the current one, as in pip.
    """
    if text.startswith("file:"):
        text = url2pathname(re.sub(r"^file:(//(localhost)?)?", "", text))
    text = os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111 - Path's raises for an unknown user.
    candidates = [place.file.parent / text, Path(text)]
    return next(filter(os.path.exists, candidates), candidates[0])


def absolute_path(text: str, place: Place) -> Path:
    """Return what `find_path` does, made absolute and with no `..`. Symbolic links are kept."""
    return Path(os.path.normpath(find_path(text, place).absolute()))


def mark_exported(project: Project, start: int, file: Path, *, known: bool = False) -> None:
    """Marks a file's entries, from `start` on, where it is a tool's list of a whole environment."""
    own = [entry for entry in project.entries[start:] if entry.place.file == file and entry.kind in ("conda", "pip")]
    if known or _is_export(own):
        project.entries[start:] = [
            replace(entry, exported=True) if entry.place.file == file else entry for entry in project.entries[start:]
        ]


def _is_export(entries: Sequence[Entry]) -> bool:
    specs = [MatchSpec(entry.text) for entry in entries if entry.kind == "conda" and not entry.archive]
    builds = sum(bool(spec.get_exact_value("build")) for spec in specs)
    pinned = sum(bool(re.search(r"[\w\]]==?\d", entry.text)) for entry in entries)
    traced = any(entry.exported for entry in entries)
    indirect = sum(exports.is_a("indirect", entry.name) for entry in entries)
    return traced or builds > max(2, len(specs) / 2) or (pinned >= 0.9 * len(entries) and indirect >= _INDIRECT)


def _located(name: str, extras: str, target: str, *, place: Place, editable: bool) -> Entry:
    if trailing := re.fullmatch(r"(.+?)(\[[\w, .-]*\])", target):
        target, extras = trailing.groups()
    target = re.sub(r"^git\+([\w.-]+@[\w.-]+):", r"git+ssh://\1/", target)
    egg = re.search(r"[#&]egg=([A-Za-z0-9][A-Za-z0-9_.-]*)", target)
    name = canonicalize_name(name or (egg[1] if egg else ""))
    remote = bool(_ADDRESS.match(target)) and not target.startswith("file:")
    try:
        parts = urlsplit(target)
        if remote and (re.search(r"\s", target) or not (parts.hostname or "+file" in parts.scheme)):
            raise ValueError
    except ValueError:
        raise place.wrong(f"'{target}' is not an address.") from None
    path = None if remote else absolute_path(target.partition("#")[0], place)
    there = path is None or os.path.exists(path)  # noqa: PTH110 - Path's raises for a name that is too long.
    traced = bool(name and not there and _BUILD_FOLDER.search(target))
    filename = path.name if path else unquote(parts.path.rpartition("/")[2])
    digest = re.search(r"[#&]sha256=([0-9a-fA-F]{64})", target)
    with suppress(ValueError):
        project, version, _, _ = parse_wheel_filename(filename)
        # The index's wheel may stand in for a lost one only where that was conda's, or a framework's.
        replaceable = traced or (name and framework_of(name))
        # A lock keeps a wheel's address, so one that needs a secret in it is left to pip.
        if (there or replaceable) and urlsplit(without_credentials(target)).query == parts.query:
            entry = pip_entry(f"{project}{extras}=={version}", place)
            if not there:
                return replace(entry, exported=True)
            if "${" not in parts.path + parts.query:
                address = path.as_uri() if path else target.partition("#")[0]
                return replace(entry, address=address, hashes=(digest[1].lower(),) if digest else ())
    if traced:
        return replace(pip_entry(name + extras, place), exported=True)
    text = str(path) if path else target
    return Entry("source", name, text, place, editable=editable, extras=extras.replace(" ", ""))


def _check_length(text: str, place: Place) -> None:
    if len(text) > MAX_ENTRY_LENGTH:
        raise place.wrong(f"it is longer than the limit of {MAX_ENTRY_LENGTH:,} characters.")
