"""What an existing environment holds, from both package managers."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from conda import CondaError
from conda.core.prefix_data import PrefixData
from conda.history import History
from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..errors import Cause, Refusal
from .site_packages import site_packages

#: A `.dist-info` folder with this file is a stub, which conda-gpu wrote for a CPU twin that a GPU wheel replaces.
STUB_MARKER = "conda-gpu-replaced-by"
#: The commands of ours that write a lock. That lock holds all that was asked of conda before.
_OUR_COMMAND = re.compile(r"gpu-(create|install|update|remove|doctor)")


@dataclass(frozen=True)
class Distribution:
    """A Python package that conda does not own."""

    version: str
    requires: frozenset[str]
    #: It came from a folder, a repository or an address, so the index's package of that name is another thing.
    direct: bool
    #: Another version was installed into the same folders, so neither is whole.
    mixed: bool = False
    #: It was named on pip's command line.
    requested: bool = False


@dataclass(frozen=True)
class Installed:
    records: Mapping[str, PackageRecord] = field(default_factory=dict)
    wheels: Mapping[str, Distribution] = field(default_factory=dict)
    #: What the user has asked conda for, by name.
    history: Mapping[str, MatchSpec] = field(default_factory=dict)
    #: The part of `history` that is newer than our last command. None if the history has no command of ours.
    recent: Mapping[str, MatchSpec] | None = None
    #: The conda packages that pip has uninstalled, or has replaced with a wheel. conda still has their records.
    hollow: frozenset[str] = frozenset()


def read_installed(prefix: Path) -> Installed:
    PrefixData._cache_.clear()
    try:
        records = {record.name: record for record in PrefixData(prefix, interoperability=False).iter_records()}
        history = History(str(prefix)).get_requested_specs_map()
        recent = _recent_specs(prefix, records)
    except (CondaError, OSError, ValueError) as error:
        raise Refusal(Cause.BAD_INPUT, f"conda cannot read {prefix}: {str(error).strip()}") from None
    wheels = {}
    hollow: frozenset[str] = frozenset()
    if python := records.get("python"):
        owned = owned_entries(records.values())
        folder = site_packages(prefix, python.version, windows=python.subdir.startswith("win-"))
        copies = Counter(map(project_of, folder.glob("*.dist-info")))
        for path, from_source in _metadata_folders(folder):
            found = metadata.PathDistribution(path)
            if path.name not in owned and found.read_text("METADATA" if path.suffix == ".dist-info" else "PKG-INFO"):
                direct = from_source or found.read_text("direct_url.json") is not None
                name = canonicalize_name(found.name)
                wheels[str(name)] = Distribution(
                    found.version, _requires(found), direct, mixed=copies[name] > 1, requested=_is_requested(found)
                )
        hollow = frozenset(name for name, record in records.items() if _is_hollow(record, folder))
    return Installed(records, wheels, {name: spec for name, spec in history.items() if name in records}, recent, hollow)


def forget_specs(prefix: Path, wanted: Collection[str]) -> None:
    """Withdraw each spec in conda's history whose name is not `wanted`. This adds a line to the last revision."""
    PrefixData._cache_.clear()
    history = History(str(prefix))
    asked: set[str] = set()
    for request in history.get_user_requests():
        asked -= {MatchSpec(spec).name for spec in request.get("remove_specs", ())}
        asked |= {MatchSpec(spec).name for spec in request.get("update_specs", ())}
    history.write_specs(remove_specs=sorted(asked.difference(wanted)))


def _recent_specs(prefix: Path, installed: Collection[str]) -> dict[str, MatchSpec] | None:
    specs: dict[str, MatchSpec] | None = None
    for request in History(str(prefix)).get_user_requests():
        if any(map(_OUR_COMMAND.fullmatch, request["cmd"])):
            if specs is None or "--lift-guard" not in request["cmd"]:
                specs = {}
        elif specs is not None:
            for spec in map(MatchSpec, request.get("remove_specs", ())):
                specs.pop(spec.name, None)
            specs |= {spec.name: spec for spec in map(MatchSpec, request.get("update_specs", ()))}
    return None if specs is None else {name: spec for name, spec in specs.items() if name in installed}


def _is_requested(distribution: metadata.Distribution) -> bool:
    # uv marks every package as requested.
    by_pip = (distribution.read_text("INSTALLER") or "").strip() == "pip"
    return by_pip and distribution.read_text("REQUESTED") is not None


def _is_hollow(record: PackageRecord, site: Path) -> bool:
    """Tell whether a conda package has lost the metadata by which pip knows it."""
    infos = [name for name in owned_entries([record]) if name.endswith((".dist-info", ".egg-info"))]
    return bool(infos) and not any((site / name).exists() for name in infos)


def _metadata_folders(site: Path) -> Iterator[tuple[Path, bool]]:
    """Yield each metadata folder, and whether `setup.py install` or `setup.py develop` made it."""
    for path in sorted([*site.glob("*.dist-info"), *site.glob("*.egg-info")]):
        if not is_stub(path):
            yield path, False
    for path in sorted(site.glob("*.egg/EGG-INFO")):
        yield path, True
    for link in sorted(site.glob("*.egg-link")):
        with suppress(OSError, ValueError, IndexError):
            project = site / os.fsdecode(link.read_bytes().splitlines()[0])
            for path in project.glob("*.egg-info"):
                if canonicalize_name(path.stem) == canonicalize_name(link.stem):
                    yield path, True


def is_stub(info: Path) -> bool:
    """Tell whether a metadata folder only stands for a wheel that a GPU wheel replaces."""
    return (info / STUB_MARKER).is_file()


def project_of(info: Path) -> str:
    """Return the name of the package that a `.dist-info` folder describes."""
    return canonicalize_name(info.stem.partition("-")[0])


def owned_entries(records: Iterable[PackageRecord]) -> set[str]:
    """Return the names in site-packages that belong to conda's packages."""
    return {path.partition("site-packages/")[2].partition("/")[0] for record in records for path in record.files}


def _requires(distribution: metadata.Distribution) -> frozenset[str]:
    names = set()
    for text in distribution.requires or ():
        with suppress(InvalidRequirement):
            if "extra" not in str((requirement := Requirement(text)).marker):
                names.add(canonicalize_name(requirement.name))
    return frozenset(names)
