"""Version ranges in conda's syntax, which the catalogue and the planner use throughout."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cache

from conda.models.version import VersionOrder, VersionSpec
from packaging.specifiers import InvalidSpecifier, Specifier, SpecifierSet

ANY = "*"
#: No version is inside this range, so as a pin it bans a package.
NONE = "<0a0"

order = VersionOrder


@cache
def contains(versions: str, version: str) -> bool:
    return bool(VersionSpec(versions).match(version))


@cache
def lowest_version(*ranges: str) -> str | None:
    """Return the lowest version that is inside all of `ranges`, or None if they have none in common.

    A pre-release is returned only if no plain version fits.
    """
    text = " ".join(ranges)
    # Ranges are unions of intervals, so their overlap starts at, or just above, a version that one of them names.
    bounds = {"0", *re.findall(r"\d+(?:\.\d+)*", text)}
    # The interval after `!=2.8.*` starts at 2.9.
    bounds |= {f"{head}{int(last) + 1}" for head, last in re.findall(r"!=((?:\d+\.)*)(\d+)\.\*", text)}
    probes = sorted({*bounds, *(f"{bound}.0.0.0.1" for bound in bounds)}, key=lambda v: (order(v), len(v)))
    prereleases = re.findall(r"\d[\w.]*[a-z]\w*", text)
    probes += prereleases
    return next((probe for probe in probes if all(contains(versions, probe) for versions in ranges)), None)


def overlap(*ranges: str) -> bool:
    return lowest_version(*ranges) is not None


def intersect(*ranges: str) -> str:
    """Return the range of the versions that are inside all of `ranges`."""
    parts = dict.fromkeys(versions for versions in ranges if versions != ANY)
    if len(parts) == 1:
        return next(iter(parts))
    return ",".join(f"({part})" if "|" in part else part for part in parts) or ANY


def series(version: str) -> str:
    """Return a version's `major.minor`."""
    return ".".join([*version.split("."), "0"][:2])


def without_labels(versions: str) -> str:
    """Remove local version labels, so that `==2.1+cu118` becomes `==2.1`."""
    return re.sub(r"\+[\w.]+", "", versions)


def pythons_in(versions: str) -> tuple[str, ...]:
    """Return each Python `major.minor` from 3.5 on that overlaps a range, newest first."""
    return tuple(f"3.{minor}" for minor in range(30, 4, -1) if overlap(versions, f"3.{minor}.*"))


def from_pep440(specifiers: SpecifierSet) -> str:
    """Convert pip's version specifiers to a range in conda's syntax."""
    parts = []
    for specifier in sorted(specifiers, key=str):
        operator, version = specifier.operator, specifier.version
        if operator == "~=":
            parts += [f">={version}", version.rsplit(".", 1)[0] + ".*"]
        elif operator in ("==", "==="):
            parts.append(version if version.endswith(".*") else f"=={version}")
        else:
            parts.append(operator + version)
    return intersect(*parts)


def to_pep440(versions: str) -> str:
    """Convert a range to pip's syntax, leaving out the clauses that pip cannot read.

    pip has no "or", so a range with `|` becomes "", which allows any version.
    """
    if versions == ANY or "|" in versions:
        return ""
    clauses = []
    for clause in versions.split(","):
        with suppress(InvalidSpecifier):
            clauses.append(str(Specifier(f"=={clause}" if clause[0].isdigit() else clause)))
    return ",".join(clauses)


def has_no_upper_bound(versions: str) -> bool:
    """Return whether a range has no upper bound."""
    return contains(versions, "9999")
