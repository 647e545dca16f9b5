"""Read Hatch's tables. Only its environment named default is read."""

from __future__ import annotations

import re

from .entries import conda_entry
from .manifest import Manifest
from .project import IndexOption
from .tables import Table

_INDEX_VARIABLES: dict[str, IndexOption] = {
    "PIP_INDEX_URL": "--index-url",
    "PIP_EXTRA_INDEX_URL": "--extra-index-url",
    "PIP_FIND_LINKS": "--find-links",
    "PIP_TRUSTED_HOST": "--trusted-host",
    "UV_DEFAULT_INDEX": "--index-url",
    "UV_INDEX_URL": "--index-url",
    "UV_EXTRA_INDEX_URL": "first-choice index",
    "UV_FIND_LINKS": "--find-links",
}
_HARMLESS_VARIABLES = re.compile(r".*(CACHE|VERBOSE|QUIET|TIMEOUT|RETRIES|VERSION_CHECK|LINK_MODE|PROGRESS|COLOR).*")


def requirement_files(document: Table) -> list[str]:
    """Return the files that the hatch-requirements-txt plugin takes the dependencies from."""
    hook = document.table("tool", "hatch", "metadata", "hooks", "requirements_txt")
    return [*hook.strings("files"), *hook.strings("filename")]


def read(manifest: Manifest) -> None:
    default = manifest.document.table("tool", "hatch", "envs", "default")
    commands = ["pre-install-commands", "post-install-commands"]
    manifest.refuse(default, [*commands, "overrides", "template", "workspace", "sources", "environment-file"])
    if default.string("type", "virtual") != "virtual":
        manifest.refuse(default, ["type"])
    manifest.entries += [*default.requirements("dependencies"), *default.requirements("extra-dependencies")]
    manifest.add_extras(default.strings("features"))
    manifest.add_groups(default.strings("dependency-groups"))
    python = default.string("python")
    if re.fullmatch(r"3\.\d+(\.\d+)?", python):
        manifest.entries.append(conda_entry(f"python={python}", default.place("python")))
    else:
        manifest.refuse(default, ["python"])
    _read_variables(manifest, default.table("env-vars"))


def _read_variables(manifest: Manifest, variables: Table) -> None:
    """Read the settings of Hatch's installer. Its other variables are for the commands that it runs."""
    for name in variables:
        if name in _INDEX_VARIABLES:
            for address in re.sub(r"\{env:(\w+)\}", r"${\1}", variables.string(name)).split():
                manifest.add_index(_INDEX_VARIABLES[name], address, variables)
        elif name.startswith(("PIP_", "UV_")) and not _HARMLESS_VARIABLES.fullmatch(name):
            manifest.refuse(variables, [name])
