"""Parse one conda spec, or one pip requirement, into an Entry."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from conda import CondaError
from conda.models.match_spec import MatchSpec
from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from ...catalogue.frameworks import framework_of
from ...scrubbing import without_credentials
from .project import MAX_ENTRY_LENGTH, Entry, Place

_ADDRESS = re.compile(r"((git|hg|svn|bzr)\+\w+|https?|git)://|file:", re.IGNORECASE)
_PATH = re.compile(r"[.~/\\]|[A-Za-z]:[/\\]|[^\s<>=!;]+([/\\]|\.(whl|zip|tar\.gz|tgz|tar\.bz2)$)")
_CONDA_ARCHIVE = re.compile(r"\.(conda|tar\.bz2)(#\S*)?$")
_VERSIONS = re.compile(r"[\w.*+!<>=~,|()-]+", re.ASCII)
#: `name[extras] @ location`. The form `git@host:path` is not one.
_NAME_AT_LOCATION = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(\[[^\]]*\])?\s*@\s*(?![\w.-]+:[^/\\])(.+)")
# `pip freeze` shows a conda package as the folder that it was built in.
_BUILD_FOLDER = re.compile(r"/work(/|$)|conda-bld|/croot/|feedstock_root|/tmp/build/|/ci(_\w+)?/|/bld/|/wheelhouse/")


def dependency_entry(text: str, place: Place) -> Entry:
    """Parse a line under `dependencies:`, which is a conda spec or a package's address."""
    if _CONDA_ARCHIVE.search(text) and "::" not in text:
        return _conda_archive(text, place)
    if "::" not in text and (_ADDRESS.match(text) or _NAME_AT_LOCATION.fullmatch(text) or text.endswith(".whl")):
        return pip_entry(text, place)
    return conda_entry(text, place)


def _conda_archive(text: str, place: Place) -> Entry:
    """Parse the address or path of a conda package's file, which may end in `#HASH`."""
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
    digest = re.sub(r"^(sha256|md5)[:=]", "", fragment).lower()
    if digest:
        if not re.fullmatch(r"[0-9a-f]{32}|[0-9a-f]{64}", digest):
            raise place.wrong(f"what follows the # after {filename} is not an md5 or sha256 hash.")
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
        raise place.wrong(f"cannot read '{text}': '{spec.version}' is not a range of versions.")
    # conda's exports give this build string to the packages that pip installed.
    if spec.get_raw_value("build") == "pypi_0":
        return pip_entry(f"{name}=={spec.version}", place)
    return Entry("conda", name, str(MatchSpec(spec, name=name)), place)


def pip_entry(text: str, place: Place, *, editable: bool = False) -> Entry:
    """Parse a requirement, an address or a path, with its marker if it has one."""
    _check_length(text, place)
    # An address may hold a semicolon. After one, the semicolon that starts a marker must have a space beside it.
    target, *marker = re.split(r"\s+;|;\s+" if "://" in text else ";", text, maxsplit=1)
    target = target.strip()
    named = _NAME_AT_LOCATION.fullmatch(target)
    if named:
        name, extras, location = named.groups("")
        entry = _direct_entry(name, extras, location, place, editable)
    elif editable or _ADDRESS.match(target) or _PATH.match(target):
        entry = _direct_entry("", "", target, place, editable)
    else:
        try:
            requirement = Requirement(target.lower())
        except InvalidRequirement as error:
            raise place.wrong(f"cannot read '{text}': {str(error).splitlines()[0]}.") from None
        if not all(_VERSIONS.fullmatch(clause.version) for clause in requirement.specifier):
            raise place.wrong(f"cannot read '{text}': '{requirement.specifier}' is not a range of versions.")
        requirement.name = canonicalize_name(requirement.name)
        entry = Entry("pip", requirement.name, str(requirement), place)
    return with_markers(entry, "".join(marker).strip())


def with_markers(entry: Entry, *markers: str) -> Entry:
    """Return the entry, limited to where these markers hold as well as its own."""
    parts = list(filter(None, (entry.marker, *markers)))
    if not parts:
        return entry
    try:
        return replace(entry, marker=str(Marker(" and ".join(f"({part})" for part in parts))))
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


def _direct_entry(name: str, extras: str, target: str, place: Place, editable: bool) -> Entry:
    """Parse a requirement that names an address or a path, and not an index. `name` and `extras` may be empty."""
    trailing_extras = re.fullmatch(r"(.+?)(\[[\w, .-]*\])", target)
    if trailing_extras:
        target, extras = trailing_extras.groups()
    target = re.sub(r"^git\+([\w.-]+@[\w.-]+):", r"git+ssh://\1/", target)
    name = canonicalize_name(name or _egg_name(target))

    path = _local_path(target, place)
    missing = path is not None and not os.path.exists(path)  # noqa: PTH110 - Path's raises for too long a name.
    built_by_conda = bool(name and missing and _BUILD_FOLDER.search(target))
    wheel = _wheel_requirement(target, path, extras)
    if wheel and not missing:
        entry = _wheel_entry(wheel, target, path, place)
        if entry:
            return entry
    elif wheel and (built_by_conda or framework_of(name)):
        # The index's wheel may stand in for a missing file only if that was a conda package or a framework.
        return replace(pip_entry(wheel, place), exported=True)
    if built_by_conda:
        return replace(pip_entry(name + extras, place), exported=True)
    return Entry("source", name, str(path or target), place, editable=editable, extras=extras.replace(" ", ""))


def _egg_name(target: str) -> str:
    egg = re.search(r"[#&]egg=([A-Za-z0-9][A-Za-z0-9_.-]*)", target)
    return egg[1] if egg else ""


def _local_path(target: str, place: Place) -> Path | None:
    """Return the absolute path of a local target, or None for a remote one. Refuse a malformed address."""
    malformed = place.wrong(f"'{target}' is not an address.")
    try:
        parts = urlsplit(target)
    except ValueError:
        raise malformed from None
    if not _ADDRESS.match(target) or target.startswith("file:"):
        return absolute_path(target.partition("#")[0], place)
    if re.search(r"\s", target) or not (parts.hostname or "+file" in parts.scheme):
        raise malformed
    return None


def _wheel_requirement(target: str, path: Path | None, extras: str) -> str | None:
    """Return `name[extras]==version` if the target is a wheel whose address a lock may hold."""
    parts = urlsplit(target)
    filename = path.name if path else unquote(parts.path.rpartition("/")[2])
    try:
        project, version, _, _ = parse_wheel_filename(filename)
        has_secret_in_query = urlsplit(without_credentials(target)).query != parts.query
    except ValueError:
        return None
    # A lock keeps a wheel's address, so a wheel that needs a secret in it is left to pip.
    return None if has_secret_in_query else f"{project}{extras}=={version}"


def _wheel_entry(requirement: str, target: str, path: Path | None, place: Place) -> Entry | None:
    """Return the entry that takes exactly this wheel, or None if its path or query has a `${VARIABLE}`."""
    entry = pip_entry(requirement, place)
    parts = urlsplit(target)
    if "${" in parts.path + parts.query:
        return None
    address = path.as_uri() if path else target.partition("#")[0]
    digest = re.search(r"[#&]sha256=([0-9a-fA-F]{64})", target)
    return replace(entry, address=address, hashes=(digest[1].lower(),) if digest else ())


def _check_length(text: str, place: Place) -> None:
    if len(text) > MAX_ENTRY_LENGTH:
        raise place.wrong(f"it is longer than the limit of {MAX_ENTRY_LENGTH:,} characters.")
