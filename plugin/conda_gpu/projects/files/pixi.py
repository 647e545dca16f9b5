"""Read pixi's tables, under [tool.pixi] or in a pixi.toml. Only its environment named default is read."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.utils import canonicalize_name

from ...model import PLATFORMS
from . import markers
from .entries import conda_entry, dependency_entry, pip_entry, with_markers
from .manifest import Manifest
from .project import NOWHERE, Entry, IndexOption
from .tables import Table

_CONDA_TABLES = ("build-dependencies", "host-dependencies", "dependencies")
#: The other keys of a feature or a target. system-requirements is ignored, since the real machine is known.
_OTHER_KEYS = """
    $schema activation channel-priority channels environments feature package platforms project pypi-dependencies
    pypi-options solve-strategy system-requirements target tasks tool workspace
"""
_PYPI_OPTIONS = """
    dependency-overrides extra-index-urls find-links index-strategy index-url no-build no-build-isolation
    skip-wheel-filename-check
"""
_SPEC_FIELDS = ("version", "build", "build-number", "channel", "subdir", "md5", "sha256", "license")


def is_own_manifest(document: Table) -> bool:
    """Return whether the file is a pixi.toml, which has pixi's tables at its top."""
    return "workspace" in document.values or "channels" in document.table("project").values


def read(manifest: Manifest, root: Table) -> None:
    if not root:
        return
    workspace = root.table("workspace") or root.table("project")
    manifest.refuse(workspace, ["exclude-newer"])
    features = _features(manifest, root)
    _read_channels(manifest, [*(each for each in features if each is not root), workspace])
    _read_pypi_options(manifest, workspace.table("pypi-options"))
    for table in (workspace, *features):
        if table.string("solve-strategy", "highest") != "highest":
            manifest.refuse(table, ["solve-strategy"])
    for feature in features:
        _read_pypi_options(manifest, feature.table("pypi-options"))
        _read_feature(manifest, feature)


def _features(manifest: Manifest, root: Table) -> list[Table]:
    """Return the features of the default environment. The top of the manifest is one too."""
    environments = root.table("environments")
    if isinstance(environments.values.get("default"), list):
        names = environments.strings("default")
        with_root = True
    else:
        default = environments.table("default")
        manifest.refuse(default, set(default) - {"features", "solve-group", "no-default-feature"})
        names = default.strings("features")
        with_root = not default.flag("no-default-feature")
    for name in names:
        # An extra or a dependency group is a feature of the same name.
        if name in manifest.document.table("project", "optional-dependencies").values:
            manifest.add_extras([name])
        if name in manifest.document.table("dependency-groups").values:
            manifest.add_groups([name])
        manifest.installed_sets.add(canonicalize_name(name))
    features = [root.table("feature", name) for name in names]
    return [*features, root] if with_root else features


def _read_channels(manifest: Manifest, tables: list[Table]) -> None:
    channels = [channel for table in tables for channel in table.tables("channels", short="channel")]
    for channel in channels:
        manifest.refuse(channel, set(channel) - {"channel", "priority"})
        if not isinstance(channel.values.get("priority", 0), int):
            raise channel.place("priority").wrong("a channel's priority is a whole number.")
    channels.sort(key=lambda channel: -channel.values.get("priority", 0))
    if channels:
        # pixi uses no channel but the manifest's.
        manifest.project.channels += [*dict.fromkeys(each.string("channel") for each in channels), "nodefaults"]


def _read_pypi_options(manifest: Manifest, options: Table) -> None:
    others = set(options) - set(_PYPI_OPTIONS.split())
    if options.string("prerelease-mode") != "allow":
        others.discard("prerelease-mode")
    manifest.refuse(options, sorted(others))
    if options.string("index-url"):
        manifest.add_index("--index-url", options.string("index-url"), options)
    best_match = options.string("index-strategy") == "unsafe-best-match"
    extra_option: IndexOption = "--extra-index-url" if best_match else "first-choice index"
    for address in options.strings("extra-index-urls"):
        manifest.add_index(extra_option, address, options)
    for location in options.tables("find-links"):
        manifest.add_index("--find-links", location.string("url") or location.string("path"), options)
    no_build = options.values.get("no-build")
    if no_build is True:
        manifest.project.add_wheels_only([":all:"])
    elif no_build is not False:
        manifest.project.add_wheels_only(options.strings("no-build"))
    overrides = options.table("dependency-overrides")
    for name in overrides:
        for table in overrides.tables(name, short="version"):
            manifest.override(_pypi_entry(manifest, name, table, ""))


def _read_feature(manifest: Manifest, feature: Table) -> None:
    """Read a feature's packages. A target's line for a package replaces the general one on its platforms."""
    targets = feature.table("target")
    scopes = [(feature, frozenset(PLATFORMS))]
    scopes += [(targets.table(name), markers.platforms_of(name, targets.place(name))) for name in targets]
    # For each package, as (from conda, name), the table that describes it on each platform.
    chosen: dict[tuple[bool, str], dict[str, Table]] = {}
    for scope, platforms in scopes:
        if not platforms:
            continue
        manifest.refuse(scope, sorted(set(scope) - {*_CONDA_TABLES, *_OTHER_KEYS.split()}))
        _read_activation(manifest, scope.table("activation"), everywhere=len(platforms) == len(PLATFORMS))
        for from_conda, name, table in _dependencies(scope):
            chosen.setdefault((from_conda, name), {}).update(dict.fromkeys(platforms, table))
    for (from_conda, name), by_platform in chosen.items():
        _add_package(manifest, name, by_platform, from_conda=from_conda)


def _dependencies(scope: Table) -> Iterator[tuple[bool, str, Table]]:
    """Yield each dependency of a feature or a target: whether it is conda's, its name and its table."""
    for key in (*_CONDA_TABLES, "pypi-dependencies"):
        for name in scope.table(key):
            for table in scope.table(key).tables(name, short="version"):
                yield key in _CONDA_TABLES, name, table


def _add_package(manifest: Manifest, name: str, by_platform: dict[str, Table], *, from_conda: bool) -> None:
    """Add one entry for each table of a package, marked with the platforms on which that table applies."""
    distinct = {table.keys: table for table in by_platform.values()}
    for table in distinct.values():
        marker = markers.for_platforms({platform for platform, each in by_platform.items() if each is table})
        entry = _conda_entry(name, table) if from_conda else _pypi_entry(manifest, name, table, marker)
        manifest.entries.append(with_markers(entry, marker))


def _read_activation(manifest: Manifest, activation: Table, *, everywhere: bool) -> None:
    variables = activation.table("env")
    for name in variables:
        value = variables.string(name)
        # pixi lets the shell expand $NAME and %NAME% in a value. conda does not.
        if everywhere and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and not re.search(r"[$%]", value):
            manifest.project.variables[name] = value
        else:
            manifest.project.notes.append(f"{variables.place(name)}: the variable {name[:80]} is not set.")
    if activation.strings("scripts"):
        manifest.project.notes.append(f"{activation.place('scripts')}: activation scripts are not run.")


def _conda_entry(name: str, table: Table) -> Entry:
    if table.string("url"):
        return _conda_archive_entry(table, "url")
    if table.string("path"):
        return _conda_archive_entry(table, "path")
    for key in table:
        if key not in _SPEC_FIELDS:
            raise table.unsupported(key)
    fields = {key.replace("-", "_"): table.string(key) for key in table if key != "channel"}
    if any(re.search(r"""['"\[\]]""", value) for value in fields.values()):
        raise table.place().wrong(f"cannot read the spec of {name}.")
    spec = f"{table.string('channel')}::{name}" if table.string("channel") else name
    brackets = ",".join(f"{key}='{value}'" for key, value in fields.items())
    return conda_entry(f"{spec}[{brackets}]" if brackets else spec, table.place())


def _conda_archive_entry(table: Table, key: str) -> Entry:
    """Return the conda package whose file the table's `url` or `path` names. Refuse anything that must be built."""
    address = table.string(key)
    digest = table.string("sha256") or table.string("md5")
    entry = dependency_entry(f"{address}#{digest}" if digest else address, table.place())
    if entry.kind != "conda":
        raise table.unsupported(key)
    return entry


def _pypi_entry(manifest: Manifest, name: str, table: Table, marker: str) -> Entry:
    own_marker = table.string("env-markers")
    address = table.string("index")
    if address:
        both = " and ".join(f"({part})" for part in (marker, own_marker) if part)
        manifest.tie(name, address, table.place(), both)
    versions = table.string("version", "*").removeprefix("*")
    if versions[:1].isdigit():
        versions = f"=={versions}"
    named = table.with_extras(name)
    entry = table.located(named) or pip_entry(named + versions, table.place())
    if entry.kind == "source" or entry.address:
        # A source or a wheel's address replaces the package of that name that [project] lists.
        manifest.entries = [
            _except_where(each, marker) if each.name == entry.name else each for each in manifest.entries
        ]
    return with_markers(entry, own_marker)


def _except_where(entry: Entry, marker: str) -> Entry:
    """Return an index requirement limited to where `marker` does not hold. An empty marker always holds."""
    if entry.kind != "pip" or entry.address:
        return entry
    if not marker:
        return replace(entry, marker=NOWHERE)
    return with_markers(entry, markers.negated(marker, entry.place))
