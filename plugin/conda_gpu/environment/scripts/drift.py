"""Written by conda-gpu, and run as a framework or a GPU wheel is imported. It runs on Python 3.5 and up.

It warns if a tool has got past the guard and changed the GPU stack. It reads only the file names in two folders.
"""

import operator
import os
import re
import sys

if False:  # For the type checker only.
    from typing import Any

SHOWN = 3
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def installed(prefix: str, site_packages: str) -> "dict[str, dict[str, list[str]]]":
    """List each manager's packages with their versions. conda's have the build string after a space."""
    found = {"pip": {}, "conda": {}}  # type: dict[str, dict[str, list[str]]]
    for entry in sorted(os.listdir(site_packages)):
        match = re.match(r"([^-]+)-([^-]+).*\.(dist|egg)-info$", entry)
        if match:
            found["pip"].setdefault(re.sub(r"[_.]+", "-", match.group(1).lower()), []).append(match.group(2))
    for entry in sorted(os.listdir(os.path.join(prefix, "conda-meta"))):
        match = re.match(r"(.+)-([^-]+)-([^-]+)\.json$", entry)
        if match:
            found["conda"].setdefault(match.group(1), []).append(" ".join(match.group(2, 3)))
    return found


def report(prefix: str, site_packages: str, guarded: "list[dict[str, Any]]") -> None:
    # Lifting the guard deletes its record.
    if not os.path.exists(os.path.join(prefix, "etc", "conda-gpu", "record.json")) or not sys.stderr:
        return
    present = installed(prefix, site_packages)
    changes = []
    for package in guarded:
        change = describe(package, present[package["manager"]].get(package["name"], []))
        if change:
            changes.append(change)
    if not changes:
        return
    if len(changes) > SHOWN:
        changes[SHOWN:] = ["and {} more".format(len(changes) - SHOWN)]
    sys.stderr.write(
        "conda-gpu: another tool changed the GPU stack, which may no longer work ({}). To mend it, run: {}\n".format(
            ", ".join(changes), "conda gpu-install -p " + as_typed(prefix)
        )
    )


def describe(package: "dict[str, Any]", versions: "list[str]") -> "str | None":
    """Say what has happened to a guarded package, unless the guard would have allowed it."""
    name = package["name"]
    before = package["versions"]
    if before and not versions:
        return "{} {} was removed".format(name, before[0]) if package["required"] else None
    for version in versions:
        if version in before or allowed(version, package["limits"]):
            continue
        if before:
            return "{} {} was replaced by {}".format(name, before[0], version)
        return "{} {} was added".format(name, version)
    return None


def allowed(version: str, limits: "list[list[str]] | None") -> bool:
    """Compare the leading numbers of a version with each operator and bound. None allows no version."""
    if limits is None:
        return False
    for sign, bound in limits:
        ours, theirs = numbers(version), numbers(bound)
        length = len(theirs) if bound.endswith(".*") else max(len(ours), len(theirs))
        zeros = [0] * length
        if sign in COMPARISONS and not COMPARISONS[sign]((ours + zeros)[:length], (theirs + zeros)[:length]):
            return False
    return True


def numbers(version: str) -> "list[int]":
    match = re.match(r"\d+(\.\d+)*", version)
    return [int(part) for part in match.group(0).split(".")] if match else []


def as_typed(path: str) -> str:
    if sys.platform == "win32":
        return '"{}"'.format(path)
    import shlex

    return shlex.quote(path)
