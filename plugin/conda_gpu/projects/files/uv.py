"""Read uv's settings: in [tool.uv], in a uv.toml beside the file, and at the root of its workspace."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ...catalogue.frameworks import frameworks
from ...inputs.text import read_text
from .entries import pip_entry, with_markers
from .manifest import Manifest
from .markers import negated
from .project import SIZE_LIMIT, Entry, IndexOption
from .tables import Table

_FOLLOWED = """
    allow-insecure-host constraint-dependencies default-groups dev-dependencies exclude-dependencies extra-index-url
    find-links index index-strategy index-url no-build no-build-package no-index no-sources no-sources-package
    only-binary override-dependencies pip sources torch-backend workspace
"""
#: These settings say how uv itself works, or whether to isolate a build, which conda-gpu decides itself.
_HARMLESS = """
    add-bounds allow-empty-requirements annotation-style audit break-system-packages build-backend cache-dir cache-keys
    check-url compile-bytecode concurrent-builds concurrent-downloads concurrent-installs conflicts
    custom-compile-command dependency-groups emit-build-options emit-find-links emit-index-annotation emit-index-url
    emit-marker-expression environments extra-build-dependencies fork-strategy generate-hashes http-proxy https-proxy
    keyring-provider link-mode managed native-tls no-annotate no-build-isolation no-build-isolation-package no-cache
    no-emit-package no-header no-proxy no-strip-extras no-strip-markers offline output-file package preview
    preview-features publish-url pypy-install-mirror python-downloads python-downloads-json-url python-install-mirror
    python-preference reinstall reinstall-package required-environments required-version strict system system-certs
    trusted-publishing universal upgrade upgrade-package verify-hashes
"""
#: These values of a setting ask for what conda-gpu does anyway.
_MATCHING_VALUES = {
    "resolution": ["highest"],
    "prerelease": ["disallow", "if-necessary", "explicit", "if-necessary-or-explicit"],
}


def read(manifest: Manifest) -> None:
    root = _workspace_root(manifest.document)
    documents = [manifest.document]
    if root and root is not manifest.document:
        documents.append(root)
    settings = [table for document in documents for table in _settings_of(document)]
    for table in settings:
        _refuse_others(manifest, table)
        _read_limits(manifest, table)
    _read_indexes(manifest, settings)
    _read_groups(manifest)
    _read_sources(manifest, settings, root)


def _settings_of(document: Table) -> list[Table]:
    """Return a project's tables of settings, highest precedence first."""
    tables = [document.table("tool", "uv")]
    beside = document.path.with_name("uv.toml")
    if document.path.name.lower() == "pyproject.toml" and beside.is_file():
        tables.insert(0, _read_toml(beside))
    return [*tables, *(table.table("pip") for table in tables)]


def _read_toml(path: Path) -> Table:
    return Table.parse(path, read_text(path, limit=SIZE_LIMIT))


def _refuse_others(manifest: Manifest, table: Table) -> None:
    """Refuse every setting that is not known to be followed or harmless, since uv gains settings often."""
    known = {*_FOLLOWED.split(), *_HARMLESS.split()}
    others = [key for key in table if key not in known and table.values[key] not in _MATCHING_VALUES.get(key, ())]
    manifest.refuse(table, others)


def _read_limits(manifest: Manifest, table: Table) -> None:
    for entry in table.requirements("constraint-dependencies"):
        manifest.constrain(entry)
    for key in ("override-dependencies", "exclude-dependencies"):
        # A table there limits the rule to the dependencies of one package.
        if any(each.values.keys() != {"text"} for each in table.tables(key, short="text")):
            manifest.refuse(table, [key])
        elif key == "exclude-dependencies":
            manifest.exclude(table, key)
        else:
            for entry in table.requirements(key):
                manifest.override(entry)
    if table.flag("no-build"):
        manifest.project.add_wheels_only([":all:"])
    manifest.project.add_wheels_only([*table.strings("no-build-package"), *table.strings("only-binary")])


def _read_indexes(manifest: Manifest, settings: list[Table]) -> None:
    # Unless it is told otherwise, uv takes a package from the first index that has it.
    best_match = any(table.string("index-strategy") == "unsafe-best-match" for table in settings)
    extra_option: IndexOption = "--extra-index-url" if best_match else "first-choice index"
    defaults = []
    for table in settings:
        for index in table.tables("index"):
            manifest.refuse(index, ["exclude-newer"])
            if index.flag("default"):
                defaults.append(index)
            elif not index.flag("explicit"):
                manifest.add_index(extra_option, index.string("url"), index, flat=_is_flat(index))
        for address in table.strings("extra-index-url"):
            manifest.add_index(extra_option, address, table)
        if table.string("index-url"):
            defaults.append(replace(table, values={"url": table.string("index-url")}))
        _read_other_locations(manifest, table)
    if not defaults:
        return
    default = defaults[0]
    if default.flag("explicit"):
        manifest.add_index("--no-index", "", default)
    else:
        manifest.add_index("--index-url", default.string("url"), default, flat=_is_flat(default))


def _read_other_locations(manifest: Manifest, table: Table) -> None:
    for address in table.strings("find-links"):
        manifest.add_index("--find-links", address, table)
    for host in table.strings("allow-insecure-host"):
        manifest.add_index("--trusted-host", host.rpartition("://")[2].rstrip("/"), table)
    if table.flag("no-index"):
        manifest.add_index("--no-index", "", table)
    backend = table.string("torch-backend", "auto")
    if re.fullmatch(r"cu\d+|cpu", backend):
        manifest.add_index("--extra-index-url", f"{frameworks()['pytorch'].vendor_index}/{backend}", table)
    elif backend != "auto":
        manifest.refuse(table, ["torch-backend"])


def _is_flat(index: Table) -> bool:
    return index.string("format") == "flat"


def _read_groups(manifest: Manifest) -> None:
    table = manifest.document.table("tool", "uv")
    defined = list(manifest.document.table("dependency-groups"))
    names = table.strings("default-groups")
    if table.values.get("default-groups") == "all":
        names = [*defined, "dev"]
    if "dev" in names:
        manifest.entries += table.requirements("dev-dependencies")
        manifest.installed_sets.add("dev")
    manifest.add_groups([name for name in names if name != "dev" or name in defined])


def _read_sources(manifest: Manifest, settings: list[Table], root: Table | None) -> None:
    if any(table.flag("no-sources") for table in settings):
        return
    done = {canonicalize_name(name) for table in settings for name in table.strings("no-sources-package")}
    for table in settings:
        sources = table.table("sources")
        for key in sources:
            name = canonicalize_name(key)
            if name in done:
                continue
            done.add(name)
            for source in sources.tables(key):
                _read_source(manifest, name, source, settings, root)


def _read_source(manifest: Manifest, name: str, source: Table, settings: list[Table], root: Table | None) -> None:
    if not _applies(manifest, source):
        return
    index_name = source.string("index")
    if index_name:
        _tie(manifest, name, source, index_name, settings)
    else:
        _relocate(manifest, name, _as_path(name, source, root))


def _applies(manifest: Manifest, source: Table) -> bool:
    """Return whether a source is for all dependencies, or for an extra or a group that is installed."""
    within = source.string("extra") or source.string("group")
    return not within or canonicalize_name(within) in manifest.installed_sets


def _tie(manifest: Manifest, name: str, source: Table, index_name: str, settings: list[Table]) -> None:
    for index in (each for table in settings for each in table.tables("index")):
        if index.string("name") == index_name:
            if not index.string("url"):
                raise index.place(index_name).wrong(f"the index '{index_name}' has no url.")
            manifest.tie(name, index.string("url"), source.place(), source.string("marker"), flat=_is_flat(index))
            return
    raise source.place().wrong(f"{name} comes from the index '{index_name}', which no [[tool.uv.index]] defines.")


def _relocate(manifest: Manifest, name: str, source: Table) -> None:
    """Take a dependency from its source where the source's marker holds, and as before elsewhere."""
    if any(each.name == name for each in manifest.project.overrides):
        manifest.project.unsupported.append(source.place().wrong(f"{name} has both a source and an override."))
    marker = source.string("marker")
    entries = []
    for entry in manifest.entries:
        if entry.name != name or entry.kind != "pip" or entry.address:
            entries.append(entry)
            continue
        located = source.located(_with_extras(entry))
        if located is None:
            raise source.place().wrong(f"the source of {name} names no index, repository, address or path.")
        entries.append(with_markers(located, entry.marker, marker))
        if marker:
            entries.append(with_markers(entry, negated(marker, source.place())))
    manifest.entries = entries


def _with_extras(entry: Entry) -> str:
    extras = sorted(Requirement(entry.text).extras)
    return pip_entry(f"{entry.name}[{','.join(extras)}]", entry.place).text


def _as_path(name: str, source: Table, root: Table | None) -> Table:
    """Return the source with `workspace = true` replaced by the path of that member of the workspace."""
    if not source.values.get("workspace"):
        return source
    members = _members(root) if root else []
    for folder in members:
        if canonicalize_name(_read_toml(folder / "pyproject.toml").table("project").string("name")) == name:
            return replace(source, values={"editable": True, **source.values, "path": str(folder)})
    raise source.place().wrong(f"{name} is not a member of the workspace. Give it a path.")


def _workspace_root(document: Table) -> Table | None:
    """Return the pyproject.toml at the root of the workspace that this project belongs to, if any."""
    if "workspace" in document.table("tool", "uv").values:
        return document
    folder = document.path.resolve().parent
    nearest = next((each for each in folder.parents if (each / "pyproject.toml").is_file()), None)
    if nearest is None or document.path.name.lower() != "pyproject.toml":
        return None
    root = _read_toml(nearest / "pyproject.toml")
    return root if folder in _members(root) else None


def _members(root: Table) -> list[Path]:
    """Return the folders of a workspace's projects, with the root first."""
    workspace = root.table("tool", "uv", "workspace")
    folder = root.path.resolve().parent

    def matching(key: str) -> Iterator[Path]:
        for pattern in workspace.strings(key):
            if Path(pattern).anchor:
                raise workspace.place(pattern).wrong("a workspace names its members by their paths from its root.")
            if Path(pattern).parts:
                yield from (path.resolve() for path in folder.glob(pattern))

    found = set(matching("members")) - set(matching("exclude"))
    return [folder, *sorted(path for path in found if (path / "pyproject.toml").is_file())]
