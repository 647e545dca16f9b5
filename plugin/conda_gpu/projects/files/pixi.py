"""pixi's tables, under [tool.pixi] or in a pixi.toml. Of its environments, the one named default is read."""

from __future__ import annotations

import re
from dataclasses import replace

from packaging.utils import canonicalize_name

from ...model import PLATFORMS
from . import markers
from .entries import conda_entry, dependency_entry, marked, pip_entry
from .manifest import Manifest
from .project import NOWHERE, Entry, IndexOption
from .tables import Table

_CONDA_TABLES = ("build-dependencies", "host-dependencies", "dependencies")
#: The other keys of a feature or a target. A machine's own properties take the place of system-requirements.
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
        names, with_root = environments.strings("default"), True
    else:
        default = environments.table("default")
        manifest.refuse(default, set(default) - {"features", "solve-group", "no-default-feature"})
        names, with_root = default.strings("features"), not default.flag("no-default-feature")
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
    if address := options.string("index-url"):
        manifest.add_index("--index-url", address, options)
    best_match = options.string("index-strategy") == "unsafe-best-match"
    further: IndexOption = "--extra-index-url" if best_match else "first-choice index"
    for address in options.strings("extra-index-urls"):
        manifest.add_index(further, address, options)
    for location in options.tables("find-links"):
        manifest.add_index("--find-links", location.string("url") or location.string("path"), options)
    if isinstance(options.values.get("no-build"), bool):
        manifest.project.add_wheels_only([":all:"] if options.flag("no-build") else [])
    else:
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
    chosen: dict[tuple[bool, str], dict[str, Table]] = {}
    for scope, platforms in scopes:
        if not platforms:
            continue
        manifest.refuse(scope, sorted(set(scope) - {*_CONDA_TABLES, *_OTHER_KEYS.split()}))
        _read_activation(manifest, scope.table("activation"), everywhere=len(platforms) == len(PLATFORMS))
        for key in (*_CONDA_TABLES, "pypi-dependencies"):
            for name in scope.table(key):
                for table in scope.table(key).tables(name, short="version"):
                    by_platform = chosen.setdefault((key in _CONDA_TABLES, name), {})
                    by_platform.update(dict.fromkeys(platforms, table))
    for (from_conda, name), by_platform in chosen.items():
        for table in {each.keys: each for each in by_platform.values()}.values():
            marker = markers.for_platforms({platform for platform, each in by_platform.items() if each is table})
            entry = _conda_entry(name, table) if from_conda else _pypi_entry(manifest, name, table, marker)
            manifest.entries.append(marked(entry, marker))


def _read_activation(manifest: Manifest, activation: Table, *, everywhere: bool) -> None:
    variables = activation.table("env")
    for name in variables:
        value = variables.string(name)
        # pixi has the shell fill in other variables, and conda does not.
        if everywhere and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and not re.search(r"[$%]", value):
            manifest.project.variables[name] = value
        else:
            manifest.project.notes.append(f"{variables.place(name)}: the variable {name[:80]} is not set.")
    if activation.strings("scripts"):
        manifest.project.notes.append(f"{activation.place('scripts')}: activation scripts are not run.")


def _conda_entry(name: str, table: Table) -> Entry:
    if address := table.string("url") or table.string("path"):
        digest = table.string("sha256") or table.string("md5")
        entry = dependency_entry(f"{address}#{digest}" if digest else address, table.place())
        if entry.kind != "conda":
            raise table.unsupported("url" if table.string("url") else "path")
        return entry
    if others := [key for key in table if key not in _SPEC_FIELDS]:
        raise table.unsupported(others[0])
    fields = {key.replace("-", "_"): table.string(key) for key in table if key != "channel"}
    if any(re.search(r"""['"\[\]]""", value) for value in fields.values()):
        raise table.place().wrong(f"cannot read the spec of {name}.")
    spec = f"{table.string('channel')}::{name}" if table.string("channel") else name
    brackets = ",".join(f"{key}='{value}'" for key, value in fields.items())
    return conda_entry(f"{spec}[{brackets}]" if brackets else spec, table.place())


def _pypi_entry(manifest: Manifest, name: str, table: Table, marker: str) -> Entry:
    own_marker = table.string("env-markers")
    if address := table.string("index"):
        both = " and ".join(f"({part})" for part in (marker, own_marker) if part)
        manifest.tie(name, address, table.place(), both)
    versions = table.string("version", "*").removeprefix("*")
    if versions[:1].isdigit():
        versions = f"=={versions}"
    named = table.with_extras(name)
    entry = table.located(named) or pip_entry(named + versions, table.place())
    if entry.kind == "source" or entry.address:
        # It takes the place of the package of that name that [project] lists.
        manifest.entries = [
            _except_where(each, marker) if each.name == entry.name else each for each in manifest.entries
        ]
    return marked(entry, own_marker)


def _except_where(entry: Entry, marker: str) -> Entry:
    if entry.kind != "pip" or entry.address:
        return entry
    if not marker:
        return replace(entry, marker=NOWHERE)
    return marked(entry, markers.negated(marker, entry.place))
