"""Read Poetry's tables."""

from __future__ import annotations

from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from . import poetry_ranges
from .entries import pip_entry, with_markers
from .manifest import Manifest
from .markers import negated
from .project import Entry
from .tables import Table, python_entry

#: Poetry's name for the public index. Here that is the index that pip is configured with.
_DEFAULT = "pypi"
_LAST_RESORT = ("secondary", "supplemental")


def main_tables(document: Table) -> list[Table]:
    settings = document.table("tool", "poetry")
    return [each for each in (settings.table("dependencies"), settings.table("group", "main", "dependencies")) if each]


def read(manifest: Manifest) -> None:
    sources = manifest.document.table("tool", "poetry").tables("source")
    _read_indexes(manifest, sources)
    manifest.installed_sets.add("main")
    in_extras = _packages_of_extras(manifest)
    main = main_tables(manifest.document)
    for dependencies in (*main, *_group_tables(manifest)):
        for name in dependencies:
            for table in dependencies.tables(name, short="version"):
                try:
                    if not table.flag("optional") or canonicalize_name(name) in in_extras:
                        _read_dependency(manifest, name, table, is_main=dependencies in main)
                    _read_source(manifest, name, table, sources)
                except ValueError as error:
                    raise table.place().wrong(f"{error}.") from None


def _packages_of_extras(manifest: Manifest) -> set[str]:
    """Return the optional packages of the extras that the command line asks for."""
    extras = manifest.document.table("tool", "poetry", "extras")
    chosen = manifest.project.extras.choose(extras)
    manifest.installed_sets.update(map(canonicalize_name, chosen))
    return {canonicalize_name(name) for extra in chosen for name in extras.strings(extra)}


def _group_tables(manifest: Manifest) -> list[Table]:
    """Return the dependencies of the groups that the command line asks for."""
    settings = manifest.document.table("tool", "poetry")
    groups = manifest.project.groups
    chosen = groups.choose(name for name in settings.table("group") if name != "main")
    tables = [settings.table("group", name, "dependencies") for name in chosen]
    if settings.table("dev-dependencies") and groups.choose(["dev"]):
        chosen.append("dev")
        tables.append(settings.table("dev-dependencies"))
    manifest.installed_sets.update(map(canonicalize_name, chosen))
    return tables


def _read_source(manifest: Manifest, name: str, table: Table, sources: list[Table]) -> None:
    source = table.string("source")
    if source:
        manifest.tie(name, _address_of(source, sources, table), table.place(), _marker(table))


def _read_dependency(manifest: Manifest, name: str, table: Table, *, is_main: bool) -> None:
    if name.lower() == "python":
        manifest.entries.append(python_entry(poetry_ranges.alternatives(table.string("version", "*")), table.place()))
        return
    marker = _marker(table)
    entry = table.located(table.with_extras(name)) or _from_an_index(manifest, name, table)
    if is_main and manifest.document.table("project").strings("dependencies"):
        _refine(manifest, with_markers(entry, marker))
    else:
        manifest.entries.append(with_markers(entry, marker))


def _marker(table: Table) -> str:
    parts = [table.string("markers"), poetry_ranges.python_marker(table.string("python", "*"))]
    platform = table.string("platform")
    if platform:
        parts.append(f"sys_platform == '{platform}'")
    return " and ".join(f"({part})" for part in parts if part)


def _from_an_index(manifest: Manifest, name: str, table: Table) -> Entry:
    *others, versions = poetry_ranges.alternatives(table.string("version", "*"))
    if others:
        manifest.project.notes.append(f"{table.place()}: {name} has several version ranges, and only the last is used.")
    if table.flag("allow-prereleases"):
        # A range that names a pre-release admits them.
        versions = ",".join(filter(None, [versions, ">=0.dev0"]))
    return pip_entry(table.with_extras(name) + versions, table.place())


def _refine(manifest: Manifest, detail: Entry) -> None:
    """Add Poetry's details to a dependency of [project]. If that table lists any, Poetry installs no others."""
    if not any(entry.name == detail.name for entry in manifest.entries):
        manifest.project.notes.append(f"{detail.place}: {detail.name} is left out, since [project] does not list it.")
    entries = []
    for entry in manifest.entries:
        if entry.name != detail.name or entry.kind != "pip" or entry.address:
            entries.append(entry)
            continue
        refined = _merge(detail, Requirement(entry.text))
        if refined.text == entry.text and not refined.address:
            entries.append(entry)
            continue
        entries.append(with_markers(refined, entry.marker))
        if detail.marker:
            entries.append(with_markers(entry, negated(detail.marker, detail.place)))
    manifest.entries = entries


def _merge(detail: Entry, standard: Requirement) -> Entry:
    """Return Poetry's entry with the extras and the range of versions that [project] gives the package."""
    if detail.kind == "pip":
        requirement = Requirement(detail.text)
        requirement.extras |= standard.extras
        requirement.specifier &= standard.specifier
        return replace(detail, text=str(requirement))
    if standard.extras:
        return replace(detail, extras=f"[{','.join(sorted(standard.extras))}]")
    return detail


def _address_of(name: str, sources: list[Table], dependency: Table) -> str:
    for source in sources:
        if source.string("name").lower() == name.lower() and source.string("url"):
            return source.string("url")
    if name.lower() == _DEFAULT:
        return ""
    raise dependency.place().wrong(f"no [[tool.poetry.source]] gives the address of '{name[:80]}'.")


def _read_indexes(manifest: Manifest, sources: list[Table]) -> None:
    """Add the sources that any package may come from. A primary one replaces the public index unless that is listed."""
    # The source with no url is the public index.
    public_priority = next((_priority(source) for source in sources if not source.string("url")), "explicit")
    for source in sources:
        address = source.string("url")
        priority = _priority(source)
        if not address or priority == "explicit":
            continue
        if priority in _LAST_RESORT:
            manifest.add_index("fallback index", address, source)
        elif public_priority == "explicit":
            manifest.add_index("primary index", address, source)
        elif public_priority in _LAST_RESORT:
            manifest.add_index("first-choice index", address, source)
        else:
            manifest.add_index("--extra-index-url", address, source)


def _priority(source: Table) -> str:
    priority = source.string("priority", "secondary" if source.flag("secondary") else "primary")
    if priority not in ("default", "primary", "explicit", *_LAST_RESORT):
        raise source.place(priority).wrong(f"'{priority[:80]}' is not one of Poetry's source priorities.")
    return priority
