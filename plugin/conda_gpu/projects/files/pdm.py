"""Read PDM's tables."""

from __future__ import annotations

import re

from ...scrubbing import expand_pip_variables
from .manifest import Manifest
from .project import IndexOption
from .tables import Table

#: The options of PDM's command line that do not change which packages are installed.
_HARMLESS = {"--no-self", "--no-editable", "--no-isolation", "--no-cross-platform", "--static-urls", "--prod"}


def read(manifest: Manifest) -> None:
    settings = manifest.document.table("tool", "pdm")
    resolution = settings.table("resolution")
    manifest.refuse(settings, ["allow_prereleases"])
    manifest.refuse(resolution, ["allow-prereleases", "exclude-newer", "no-binary"])
    # These are added to PDM's command line.
    options = settings.table("options")

    manifest.refuse(options, [key for key in ("install", "sync", "lock") if set(options.strings(key)) - _HARMLESS])

    for overrides in (resolution.table("overrides"), settings.table("overrides")):
        for name in overrides:
            manifest.override(overrides.requirement(_override(name, overrides.string(name))))
    manifest.exclude(resolution, "excludes")
    manifest.project.add_wheels_only(resolution.strings("only-binary"))
    _read_sources(manifest, settings.tables("source"), resolution)


def _read_sources(manifest: Manifest, sources: list[Table], resolution: Table) -> None:
    default_at = next((number for number, source in enumerate(sources) if source.string("name") == "pypi"), 0)
    for number, source in enumerate(sources):
        option: IndexOption = "--extra-index-url"
        if source.string("name") == "pypi":
            option = "--index-url"
        elif resolution.flag("respect-source-order"):
            option = "first-choice index" if number < default_at else "fallback index"
        _read_source(manifest, source, option)


def _override(name: str, value: str) -> str:
    """Return the requirement for an override, whose value is an address, a version or a range."""
    if "://" in value:
        return f"{name} @ {value}"
    return f"{name}=={value}" if value[:1].isdigit() else name + value.removeprefix("*")


def _read_source(manifest: Manifest, source: Table, option: IndexOption) -> None:
    address = source.string("url")
    flat = source.string("type") == "find_links"
    if not address:
        raise source.place().wrong("this source has no url.")
    excluded = source.strings("exclude_packages")
    if excluded not in ([], ["*"]):
        manifest.refuse(source, ["exclude_packages"])
    for pattern in source.strings("include_packages"):
        manifest.tie(pattern, address, source.place(pattern), flat=flat)
    if not excluded:
        manifest.add_index(option, address, source, flat=flat)
    host = re.match(r"https://(?:[^/]*@)?([^/]+)", expand_pip_variables(address))
    if host and not source.flag("verify_ssl", default=True):
        manifest.add_index("--trusted-host", host[1], source)
