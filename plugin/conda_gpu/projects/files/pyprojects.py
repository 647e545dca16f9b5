"""Read the dependencies in a pyproject.toml: the standard tables first, and then each tool's."""

from __future__ import annotations

from pathlib import Path

from packaging.utils import canonicalize_name

from . import hatch, pdm, pixi, poetry, uv
from .entries import conda_entry, find_path
from .manifest import Manifest
from .project import Place, Project
from .requirements import Include
from .tables import Table, python_entry

#: The tables that name sets of optional dependencies.
_OPTIONAL = {
    "extras": [("project", "optional-dependencies"), ("tool", "poetry", "extras")],
    "dependency groups": [("dependency-groups",), ("tool", "poetry", "group"), ("tool", "pdm", "dev-dependencies")],
    "pixi features": [("tool", "pixi", "feature"), ("feature",)],
}


def read_pyproject(project: Project, path: Path, text: str, include: Include) -> None:
    document = Table.parse(path, text)
    manifest = Manifest(project, document)
    if pixi.is_own_manifest(document):
        pixi.read(manifest, document)
    else:
        _read_standard(manifest, include)
        _read_optional(manifest, include)
        poetry.read(manifest)
        pdm.read(manifest)
        hatch.read(manifest)
        pixi.read(manifest, document.table("tool", "pixi"))
        _read_conda_lock(manifest)
        manifest.refuse(document.table("tool", "rye"), ["sources", "excluded-dependencies"])
        # uv's sources apply to what the other tables ask for.
        uv.read(manifest)
    manifest.finish()
    _note_optional(manifest)


def _read_standard(manifest: Manifest, include: Include) -> None:
    document = manifest.document
    standard = document.table("project")
    tools = document.table("tool")
    requirement_files = [
        *tools.table("setuptools", "dynamic", "dependencies").strings("file"),
        *hatch.requirement_files(document),
    ]
    if not (requirement_files or poetry.main_tables(document)):
        if not (tools.table("pixi") or tools.table("conda-lock") or standard):
            problem = "it lists no dependencies under [project] or [tool.poetry.dependencies]."
            raise Place(document.path, 1).wrong(problem)
        if "dependencies" in standard.strings("dynamic"):
            raise standard.place("dynamic").wrong("it lists no dependencies, since they are computed when it is built.")
    python = standard.string("requires-python")
    if python:
        manifest.entries.append(python_entry([python], standard.place("requires-python")))
    manifest.entries += standard.requirements("dependencies")
    for name in requirement_files:
        place = document.place(name)
        include(find_path(name, place), place, False)


def _read_optional(manifest: Manifest, include: Include) -> None:
    """Add the extras and groups that the command line asks for. Poetry's own are read with its other tables."""
    project, document = manifest.project, manifest.document
    tools = document.table("tool")
    manifest.add_extras(project.extras.choose(document.table("project", "optional-dependencies")))
    manifest.add_groups(project.groups.choose(document.table("dependency-groups")))
    in_files = tools.table("setuptools", "dynamic", "optional-dependencies")
    for extra in project.extras.choose(in_files):
        for name in in_files.table(extra).strings("file"):
            include(find_path(name, in_files.place(name)), in_files.place(name), False)
    of_pdm = tools.table("pdm", "dev-dependencies")
    for group in project.groups.choose(of_pdm):
        manifest.entries += of_pdm.requirements(group)
        manifest.installed_sets.add(canonicalize_name(group))
    if "dev-dependencies" in tools.table("uv").values and project.groups.choose(["dev"]):
        manifest.entries += tools.table("uv").requirements("dev-dependencies")
        manifest.installed_sets.add("dev")


def _read_conda_lock(manifest: Manifest) -> None:
    settings = manifest.document.table("tool", "conda-lock")
    manifest.project.channels += settings.strings("channels")
    for address in settings.strings("pip-repositories"):
        manifest.add_index("first-choice index", address, settings)
    if not settings.flag("allow-pypi-requests", default=True):
        manifest.add_index("--no-index", "", settings)
    dependencies = settings.table("dependencies")
    for name in dependencies:
        for table in dependencies.tables(name, short="version"):
            # `source = "pypi"` only says that a dependency from another table comes from pip, as it does here anyway.
            if table.string("source") != "pypi":
                manifest.entries.append(conda_entry(f"{name} {table.string('version')}", dependencies.place(name)))


def _note_optional(manifest: Manifest) -> None:
    """Add a note that names the extras, groups and features that are not installed."""
    document = manifest.document
    for title, tables in _OPTIONAL.items():
        names = [name for keys in tables for name in document.table(*keys)]
        if title == "dependency groups" and _has_older_dev_group(document):
            names.append("dev")
        left_out = [name for name in dict.fromkeys(names) if canonicalize_name(name) not in manifest.installed_sets]
        if left_out:
            manifest.project.notes.append(f"The {title} of {document.path} are not installed: {', '.join(left_out)}.")


def _has_older_dev_group(document: Table) -> bool:
    return any(document.table("tool", tool).values.get("dev-dependencies") for tool in ("uv", "poetry"))
